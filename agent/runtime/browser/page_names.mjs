// Runs in the page: names the controls that the app left unnamed, as a visitor would: by their icon or their caption.
/** @param {Record<string, any>} hutch */
export function implyNames(hutch) {
  const { lineage, plain } = hutch
  const TOGGLE = 'input:is([type=checkbox], [type=radio]), [role=checkbox], [role=radio], [role=switch]'
  const FIELD = `input:not([type=hidden], [type=button], [type=submit], [type=reset]), select, textarea, progress, [role=combobox], [role=slider], [role=progressbar], ${TOGGLE}`
  const BUTTON = 'button, a[href], summary, [role=button], [role=tab], [role=menuitem]'
  /** @type {(root: Element) => Element[]} */
  const withDescendants = (root) => [root, ...hutch.descendants(root)]
  /** @type {(element: Element) => boolean} */
  const points = (element) => getComputedStyle(element).cursor === 'pointer'
  /** @type {(element: Element) => boolean} */
  const floats = (element) => getComputedStyle(element).position === 'fixed'

  /** @param {Element} element */
  function iconOf(element) {
    const classes = [...element.classList]
    // Icon sets write "set set-name", or put a prefix before the name. Font Awesome's style comes before its name.
    const own = classes.map((name) => classes.find((other) => other.startsWith(`${name}-`))?.slice(name.length + 1)).find(Boolean)
    const prefixed = classes.map((name) => name.match(/(?:^fa|icon)-+(?!solid|regular|\w\w$)([a-z].*)/)?.[1]).find(Boolean)
    const file = (element.getAttribute('href') ?? element.getAttribute('src'))?.match(/^(?!data:|blob:).*?([\w-]+)(\.\w+)?$/)?.[1]
    return element.getAttribute('data-icon') ?? own ?? prefixed ?? element.getAttribute('data-testid') ?? file
  }

  /** @param {Element} control */
  function iconName(control) {
    const parts = withDescendants(control).filter((part) => part.matches('svg, use, i, img, span:empty') && hutch.hasBox(part))
    const words = (parts.map(iconOf).find(Boolean) ?? '').replace(/([a-z])([A-Z])/g, '$1 $2').toLowerCase().match(/[a-z]+/g) ?? []
    return parts.length ? `${words.filter((word) => word !== 'icon').join(' ') || 'unnamed'} icon` : ''
  }

  /**
   * The first words on one side of an element. Another control ends the search, and gives null.
   * @type {(element: Element, side: 'previousSibling' | 'nextSibling') => string | null}
   */
  function wordsBeside(element, side) {
    for (let node = element[side]; node; node = node[side]) {
      const parts = node instanceof Element ? withDescendants(node) : []
      const text = node instanceof Element ? hutch.textOf(node) : node instanceof Text ? node.data : ''
      const line = text.split('\0').map(plain).find((/** @type {string} */ one) => /\p{L}/u.test(one))
      // A slider's two thumbs share a caption.
      if (parts.some((part) => part.matches(`${FIELD}, ${BUTTON}`) && (line || part.role !== 'slider') && hutch.isShown(part))) return null
      if (line) return line.length > 60 || /** @type {HTMLLabelElement} */ (node).control ? null : line
    }
    return ''
  }

  /** @param {Element} field */
  function caption(field) {
    for (const holder of lineage(field).slice(0, field.matches('[role=slider], [role=combobox]') ? 10 : 3)) {
      // What is drawn over a list's own field is its value.
      if (holder !== hutch.widgetOf(field) && hutch.holds(hutch.widgetOf(field), holder)) continue
      const words = (field.matches(TOGGLE) && wordsBeside(holder, 'nextSibling')) || wordsBeside(holder, 'previousSibling')
      if (words !== '' || holder.matches('li, td, form')) return words ?? ''
    }
    return ''
  }

  /** @type {(element: Element) => boolean} */
  const isLabelled = (element) => hutch.labelsOf(element).some((/** @type {string} */ label) => label !== element.getAttribute('placeholder'))

  /** @type {(element: Element) => string} */
  hutch.impliedName = (element) => {
    if (element.matches('canvas')) return isLabelled(element) ? '' : 'canvas'
    if (element.matches(FIELD) && !(element.matches(TOGGLE) && plain(hutch.textOf(element)))) {
      const byType = element.matches('input:not([placeholder], [role])') && !element.matches(TOGGLE) ? `${/** @type {HTMLInputElement} */ (element).type} field` : ''
      return isLabelled(element) ? '' : caption(element) || byType
    }
    // An icon may take clicks by itself, or be all that a cell says.
    const standsAlone = element.matches('svg') && !element.closest(BUTTON) && ((points(element) && !points(hutch.parentOf(element))) || element.closest('td')?.innerText.trim() === '')
    if (!(standsAlone || element.matches(BUTTON)) || plain(hutch.textOf(element, undefined, true)) || withDescendants(element).some(isLabelled)) return ''
    return element.querySelector('title')?.textContent ? '' : iconName(element)
  }

  /** @type {(() => void)[]} */
  const undo = []
  /** @type {(element: Element, name: string, value: string) => void} */
  const lend = (element, name, value) => {
    const old = element.getAttribute(name)
    element.setAttribute(name, value)
    undo.push(() => (old === null ? element.removeAttribute(name) : element.setAttribute(name, old)))
  }

  // Writes the names into the page while its accessibility tree is read. Gives lines for what that tree can't hold.
  hutch.lendNames = () => {
    const elements = hutch.descendants(document.documentElement)
    const names = elements.map(hutch.impliedName)
    const notes = []
    for (const [index, element] of elements.entries()) {
      if (names[index] && !element.getAttribute('placeholder')) lend(element, 'aria-label', names[index])
      const isOrnament = element.matches('svg') && !names[index] && !isLabelled(element) && !element.textContent && element.getBoundingClientRect().width <= 32
      // Playwright's tree has what is folded away, which no expectation would find.
      const { overflowY, position } = getComputedStyle(element)
      const isFolded = element.offsetHeight === 0 && overflowY === 'hidden' && position !== 'absolute' && !element.matches('body') && !withDescendants(element).some(floats)
      if (isOrnament || isFolded) lend(element, 'aria-hidden', 'true')
      if (element.matches('canvas:not([role])')) lend(element, 'role', 'img')
      const note = element.matches(`${FIELD}, canvas`) && hutch.isShown(element) && !element.closest('[aria-hidden=true]') && hutch.noteOn(element)
      if (note) notes.push(`${JSON.stringify(hutch.labelsOf(element)[0] ?? element.role ?? element.type)} ${note}`)
    }
    return [...new Set(notes)].slice(0, 20)
  }
  hutch.takeNamesBack = () => undo.splice(0).forEach((restore) => restore())
}
