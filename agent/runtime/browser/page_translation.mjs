// Runs in each page before the app's code. A browser that translates a page swaps each piece of text for an element.
// Code that kept the old node, as React does, then throws when it removes that node or inserts before it.
export function watchText() {
  const state = window.__hutchEffects
  let exposed = new WeakSet()

  /** @returns {Text[]} the text that a browser would translate */
  const translatable = () => {
    if (!document.body || document.querySelector('meta[name=google]:is([content=notranslate], [value=notranslate])')) return []
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT)
    const texts = []
    while (walker.nextNode()) texts.push(/** @type {Text & { parentElement: HTMLElement }} */ (walker.currentNode))
    return texts.filter(({ data, parentElement: holder }) => /\p{L}/u.test(data) && holder.translate && !holder.closest('.notranslate, script, style, textarea, select, code, [contenteditable]'))
  }

  for (const [name, place] of /** @type {const} */ ([['removeChild', 0], ['insertBefore', 1]])) {
    /** @type {Record<typeof name, Function>} */
    const methods = Node.prototype
    methods[name] = new Proxy(methods[name], {
      apply: (real, self, args) => ((state.heldText ||= exposed.has(args[place])), Reflect.apply(real, self, args)),
    })
  }
  state.markText = () => {
    state.heldText = false
    exposed = new WeakSet(translatable())
  }
  state.translate = () => translatable().forEach((text) => text.replaceWith(Object.assign(document.createElement('font'), { textContent: text.data })))
}
