// Runs in the page: finds an option in a list that is not a <select>. Some lists give their options no role, so the
// options are known as the texts in the field's popup, or else as what appeared when the list was opened.
/** @param {Record<string, any>} hutch */
export function findOptions(hutch) {
  const OPTION = '[role=option], [role^=menuitem], [role=treeitem]'
  /** @type {(root?: Element) => Element[]} */
  const shown = (root = document.documentElement) => hutch.descendants(root).filter(hutch.isShown)
  /** @type {Element} */
  let opened
  /** @type {Set<Element>} */
  let before = new Set()

  /** Says whether the list must be opened. @type {(field: Element) => boolean} */
  hutch.beforeOpening = (field) => {
    const open = field.ariaExpanded === 'true' || field.role === 'listbox'
    opened = field
    before = new Set(open ? [] : shown())
    return !open
  }

  /** @type {() => Element | undefined} */
  const popup = () => {
    const list = opened.role === 'listbox' ? opened : /** @type {Document | ShadowRoot} */ (opened.getRootNode()).getElementById(/** @type {string} */ (opened.getAttribute('aria-controls')))
    const holders = hutch.lineage(list).filter((/** @type {Element} */ one) => one === opened || !hutch.holds(one, opened))
    return holders.find((/** @type {Element} */ one) => shown(one).length)
  }

  /** @type {() => Element[]} */
  const options = () => {
    const list = popup()
    const fresh = list ? shown(list) : shown().filter((element) => !before.has(element))
    const marked = fresh.filter((element) => element.matches(OPTION))
    return marked.length ? marked : fresh.filter((element) => [...element.childNodes].some((node) => node instanceof Text && node.data.trim()))
  }

  hutch.optionLabels = () => options().map((option) => hutch.plain(hutch.textOf(option)))
  /** @type {(label: string, fit: string) => Element | undefined} */
  hutch.option = (label, fit) => options().find((option) => hutch.textPattern(label, fit).test(hutch.textOf(option)))

  /** A long list renders only the options in view. Says whether it moved. @type {(toTop: boolean) => boolean} */
  hutch.scrollOptions = (toTop) => {
    const holders = hutch.lineage(options()[0]).filter((/** @type {Element} */ one) => !hutch.holds(one, opened) && getComputedStyle(one).overflowY !== 'visible')
    const list = holders.find((/** @type {Element} */ one) => one.scrollHeight > one.clientHeight + 20)
    const from = list?.scrollTop
    list?.scrollTo({ top: toTop ? 0 : from + list.clientHeight * 0.8, behavior: 'instant' })
    return list?.scrollTop !== from
  }
}
