// Runs in the page. Tells the driver what a later look would miss: a toast, the browser's validation bubble, a copy.
/** @param {Record<string, any>} hutch */
export function reportMessages(hutch) {
  const { debug } = console
  const later = setTimeout.bind(window)
  /** @type {(kind: string, text: string, more?: object) => void} */
  const report = (kind, text, more) => debug.call(console, 'hutch-message', JSON.stringify({ kind, text: text.slice(0, 100_000), ...more }))
  /** @type {(owner: any, name: string, apply: ProxyHandler<Function>['apply']) => unknown} */
  const wrap = (owner, name, apply) => owner?.[name] && (owner[name] = new Proxy(owner[name], { apply }))
  /** @type {Set<string>} */
  const running = new Set()
  /** @type {(owner: object, name: string) => unknown} */
  const track = (owner, name) =>
    wrap(owner, name, (native, self, values) => {
      running.add(name)
      try {
        return Reflect.apply(native, self, values)
      } finally {
        running.delete(name)
      }
    })

  const LIVE = '[role=alert], [role=status], [aria-live]'
  /** Whether it is in a live region that floats over the page. @type {(element: Element) => boolean} */
  hutch.inToast = (element) => {
    const holders = hutch.lineage(element)
    const floats = holders.findIndex((/** @type {Element} */ one) => getComputedStyle(one).position === 'fixed')
    // An app's whole frame may be fixed too, and so is a dialog.
    if (floats < 0 || holders[floats].matches('dialog, [role$=dialog]') || holders[floats].querySelector('main, nav, input, [role$=dialog]')) return false
    return holders.slice(0, floats + 3).some((/** @type {Element} */ one) => one.matches(LIVE))
  }

  /** What was added to a live region, and has yet to fade in. @type {Set<Element>} */
  const awaited = new Set()
  /** @param {Element} element */
  function reportIfShown(element) {
    if (!element.isConnected || !hutch.inToast(element)) return void awaited.delete(element)
    const lines = hutch.isShown(element) ? hutch.textOf(element).split('\0').map(hutch.plain).filter(Boolean) : []
    if (!lines.length) return
    awaited.delete(element)
    // A message of progress is meant to go, so it has no title by which to hold it against `expect_gone`.
    const isProgress = /(…|\.\.\.)$/.test(lines[0]) || element.getAnimations({ subtree: true }).some((one) => one.effect?.getTiming().iterations === Infinity)
    report('toast', lines.join(' '), { title: isProgress ? '' : lines[0] })
  }
  /** A toast that a step sees must not be reported after that step. */
  hutch.reportToasts = () => [...awaited].forEach(reportIfShown)
  /** @type {(element: Element, looks?: number) => void} */
  function watch(element, looks = 40) {
    if (awaited.has(element)) reportIfShown(element)
    if (awaited.has(element) && looks) later(watch, 50, element, looks - 1)
    else awaited.delete(element)
  }
  new MutationObserver((changes) => {
    const added = changes.flatMap((change) => [...change.addedNodes].map((node) => (node instanceof Element ? node : change.target)))
    for (const element of new Set(added)) {
      if (!(element instanceof Element)) continue
      for (const one of element.closest(LIVE) ? [element] : element.querySelectorAll(LIVE)) {
        awaited.add(one)
        later(watch, 0, one)
      }
    }
  }).observe(document, { subtree: true, childList: true })

  // `checkValidity` fires the same event, and shows nothing. A bubble is shown for the first field only.
  for (const type of [HTMLFormElement, HTMLInputElement, HTMLSelectElement, HTMLTextAreaElement]) track(type.prototype, 'checkValidity')
  let showing = false
  /** @param {Event & { target: any }} event */
  const onInvalid = (event) => {
    const field = event.target
    if (running.has('checkValidity') || showing) return
    showing = true
    const text = [hutch.labelsOf(field)[0] ?? hutch.impliedName(field), field.validationMessage].filter(Boolean).join(': ')
    later(() => {
      showing = false
      if (!event.defaultPrevented && hutch.hasBox(field)) report('validation', text)
    })
  }
  addEventListener('invalid', onInvalid, true)

  // All of a browser's visitors share its real clipboard, so each one's copies are noted apart.
  wrap(window.Clipboard?.prototype, 'writeText', (write, self, values) => Reflect.apply(write, self, values).then(() => report('copy', String(values[0]))))
  wrap(window.Clipboard?.prototype, 'write', async (write, self, values) => {
    await Reflect.apply(write, self, values)
    const [item] = values[0]
    report('copy', item?.types.includes('text/plain') ? await (await item.getType('text/plain')).text() : String(item?.types ?? ''))
  })
  wrap(DataTransfer.prototype, 'setData', (set, self, values) => {
    if (['copy', 'cut'].includes(window.event?.type ?? '') && /^text(\/plain)?$/i.test(values[0])) report('copy', String(values[1]))
    return Reflect.apply(set, self, values)
  })
  track(Document.prototype, 'execCommand')
  for (const type of ['copy', 'cut']) {
    addEventListener(type, () => String(getSelection()) && report('copy', String(getSelection()), { echo: !running.has('execCommand') }), true)
  }
}
