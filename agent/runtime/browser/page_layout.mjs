// Runs in the page: where things are. What a pointer reaches, what scrolls, and in which order texts stand.
/** @param {Record<string, any>} hutch */
export function readLayout(hutch) {
  const { lineage, holds, textPattern } = hutch
  /** @type {(element: Element) => DOMRect} */
  const boxOf = (element) => element.getBoundingClientRect()
  /** @type {(element: Element) => boolean} */
  const isInView = (element) => boxOf(element).bottom > 0 && boxOf(element).top < innerHeight * 0.75

  /**
   * What a visitor takes for the field. A library's list has an input beside the parts that show its value.
   * @type {(field: Element) => Element}
   */
  hutch.widgetOf = (field) => {
    if (!field.matches('input[role=combobox]')) return field
    const holders = lineage(field).slice(0, 5)
    /** @type {(holder: Element) => boolean} */
    const isMore = (holder) => holder.matches('body, form, label, td, li') || holder.querySelectorAll('input, label, select, textarea').length > 1
    const end = holders.findIndex(isMore)
    const inside = end < 0 ? holders : holders.slice(0, end)
    const isFramed = (/** @type {CSSStyleDeclaration} */ style) => parseFloat(style.borderBottomWidth) > 0 || style.boxShadow !== 'none'
    return inside.find((/** @type {Element} */ holder) => isFramed(getComputedStyle(holder))) ?? field
  }

  /**
   * Where a visitor would click, from the element's corner, and what lies on top there: 'nothing', a 'part' of the same
   * control, a 'neighbour' such as a card's link, a 'toast', or a 'layer' such as a dialog.
   * @type {(element: Element) => { position: { x: number, y: number }, cover: string }}
   */
  hutch.aim = (element) => {
    const widget = hutch.widgetOf(element)
    /** @param {number[]} fractions */
    const look = ([across, down]) => {
      const box = boxOf(element)
      const position = { x: box.width * across, y: box.height * down }
      const top = /** @type {Document | ShadowRoot} */ (element.getRootNode()).elementFromPoint(box.x + position.x, box.y + position.y)
      if (!top) return { position, cover: 'layer' }
      if (holds(element, top)) return { position, cover: 'nothing' }
      if (hutch.inToast(top)) return { position, cover: 'toast' }
      const above = lineage(top)
      if (holds(widget, top) || above.some((/** @type {any} */ one) => one.control === element)) return { position, cover: 'part' }
      const shared = above.findIndex((/** @type {Element} */ one) => holds(one, element))
      const floats = above.slice(0, shared).some((/** @type {Element} */ one) => getComputedStyle(one).position === 'fixed' || one.matches('dialog, [role$=dialog]'))
      return { position, cover: floats || above[shared].matches('html, body') ? 'layer' : 'neighbour' }
    }
    if (look([0.5, 0.5]).cover !== 'nothing') element.scrollIntoView({ block: 'center', inline: 'nearest', behavior: 'instant' })
    const points = [0.5, 0.15, 0.85].flatMap((across) => [0.5, 0.15, 0.85].map((down) => look([across, down])))
    return points.find(({ cover }) => cover === 'nothing') ?? points[0]
  }

  /** @type {(element: Element) => boolean} */
  const scrolls = (element) => element.scrollHeight > element.clientHeight + 1 && /auto|scroll/.test(getComputedStyle(element).overflowY)

  /** Scrolls what holds the element, or else the open dialog or the page. @type {(element: Element | null, place: string) => void} */
  hutch.scroll = (element, place) => {
    const page = /** @type {Element} */ (document.scrollingElement)
    const largestIn = (/** @type {Element} */ root) => [root, ...hutch.descendants(root)].filter(scrolls).sort((one, other) => other.clientHeight * other.clientWidth - one.clientHeight * one.clientWidth)[0]
    const dialog = [...document.querySelectorAll('dialog, [role$=dialog]')].findLast(hutch.isShown)
    const chosen = element ? lineage(element).find(scrolls) : (dialog && largestIn(dialog)) || (page.scrollHeight <= page.clientHeight + 1 && largestIn(page))
    const scroller = chosen || page
    const top = { top: 0, bottom: scroller.scrollHeight }[place] ?? Number(place) + (/^[+-]/.test(place) ? scroller.scrollTop : 0)
    scroller.scrollTo({ top, behavior: 'instant' })
  }

  const scrolledTo = new WeakSet()
  /** @param {Element} element */
  hutch.scrollTo = (element) => {
    scrolledTo.add(element)
    element.scrollIntoView({ block: 'center', behavior: 'instant' })
  }

  /** Whether it may fade in once it is scrolled to. @type {(element: Element) => boolean} */
  hutch.awaitsScroll = (element) => {
    if (scrolledTo.has(element) || isInView(element) || !hutch.hasBox(element)) return false
    /** @type {CSSStyleDeclaration[]} */
    const styles = lineage(element).map((/** @type {Element} */ one) => getComputedStyle(one))
    // A faded control waits for the pointer, and what floats over the page waits for something else.
    const faded = styles.findLastIndex((style) => style.opacity === '0')
    return faded >= 0 && !lineage(element)[faded].matches('button, input') && styles[faded].position !== 'absolute' && styles.every((style) => style.position !== 'fixed')
  }

  /** Reading order. Styles can turn the document's order round. @type {(one: Element, other: Element) => number} */
  function compare(one, other) {
    const [a, b] = [boxOf(one), boxOf(other)]
    const [sameColumn, sameLine] = [a.left < b.right - 1 && b.left < a.right - 1, a.top < b.bottom - 1 && b.top < a.bottom - 1]
    if (sameColumn && !sameLine) return a.top - b.top
    if (sameLine && !sameColumn) return (a.left - b.left) * (getComputedStyle(one).direction === 'rtl' ? -1 : 1)
    return one === other ? 0 : one.compareDocumentPosition(other) & Node.DOCUMENT_POSITION_FOLLOWING ? -1 : 1
  }

  /**
   * The texts that are shown, in the order in which they stand. A text that is given twice is looked for twice.
   * @type {(texts: string[], roots: Element[] | null, within?: string) => string[]}
   */
  hutch.orderOf = (texts, roots, within) => {
    const distinct = [...new Set(texts)]
    /** @type {(fit: string) => { text: string, element: Element, offset: number }[]} */
    const placesOf = (fit) =>
      distinct.flatMap((text) => {
        const pattern = textPattern(text, fit)
        // "tea" does not mean the "green tea" that is asked for as well.
        const longer = distinct.filter((other) => other.length > text.length && pattern.test(other)).map((other) => textPattern(other, 'whole'))
        const shown = hutch.withText(pattern).filter((/** @type {Element} */ element) => !hutch.inToast(element) && (!roots || roots.some((root) => holds(root, element))))
        return shown.flatMap((/** @type {Element} */ element) => {
          const offset = longer.reduce((rest, other) => rest.replace(other, (/** @type {string} */ found) => '#'.repeat(found.length)), hutch.textOf(element)).search(pattern)
          return offset < 0 ? [] : [{ text, element, offset }]
        })
      })
    /** @type {(places: { text: string }[]) => boolean} */
    const hasAll = (places) => distinct.every((text) => places.filter((place) => place.text === text).length >= texts.filter((one) => one === text).length)
    const [exact, loose] = ['exact', 'whole'].map(placesOf).map((places) => {
      const near = within && !roots && hutch.choose(places.map(({ element }) => element), { action: 'expect', within })
      return near ? places.filter(({ element }) => near.includes(element)) : places
    })
    const places = hasAll(exact) ? exact : loose
    // The list is the innermost element that has them all: a text may be featured elsewhere too.
    /** @type {(holder: Element) => typeof places} */
    const inside = (holder) => places.filter(({ element }) => holds(holder, element))
    const lists = places.filter(({ text }) => text === texts[0]).slice(0, 20).map(({ element }) => lineage(element).find((/** @type {Element} */ one) => hasAll(inside(one))))
    const list = lists.find((one) => one && !lists.some((other) => other !== one && holds(one, other)))
    const wanted = [...texts]
    const sorted = (list ? inside(list) : places).sort((one, other) => compare(one.element, other.element) || one.offset - other.offset)
    return sorted.flatMap(({ text }) => (wanted.includes(text) ? wanted.splice(wanted.indexOf(text), 1) : []))
  }
}
