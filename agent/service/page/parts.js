// A run's pictures, and the HTML that the service renders for it. No other file inserts HTML.

import { encodePath, getBlob, getText } from './api.js'
import { h } from './dom.js'

/** A picture needs the token, so it is fetched and not linked. `signal` ends the life of the addresses. */
export function runParts(run, signal) {
  const addresses = new Map()
  const newest = new WeakMap()
  signal.addEventListener('abort', () => addresses.forEach((address) => address.then(URL.revokeObjectURL, () => {})))

  function load(image, path) {
    if (!addresses.has(path)) addresses.set(path, getBlob(`${run}/pictures/${encodePath(path)}`).then(URL.createObjectURL))
    addresses.get(path).then((address) => (image.src = address), () => addresses.delete(path))
    return image
  }

  /** Fills `element` with a part. What the user had opened or focused in it stays so. */
  async function show(element, name, query = {}) {
    const asked = getText(`${run}/parts/${name}?${new URLSearchParams(query)}`)
    newest.set(element, asked)
    const html = await asked
    if (newest.get(element) !== asked) return
    const details = () => [...element.querySelectorAll('details[data-key]')]
    const wasOpen = new Map(details().map((it) => [it.dataset.key, it.open]))
    const focused = details().find((it) => it.firstElementChild === document.activeElement)?.dataset.key
    element.innerHTML = html
    for (const it of details()) {
      it.open = wasOpen.get(it.dataset.key) ?? it.open
      if (it.dataset.key === focused) it.firstElementChild.focus()
    }
    for (const image of element.querySelectorAll('img[data-picture]')) load(image, image.dataset.picture)
    for (const link of element.querySelectorAll('a')) Object.assign(link, { target: '_blank', rel: 'noopener noreferrer' })
  }

  return { show, picture: (path, alt) => load(h('img', { alt }), path) }
}
