// Runs in the page: decides which elements a step means. Playwright finds roles; the rest is done here.
export function findTargets(hutch) {
  const { lineage, holds, textPattern } = hutch
  const CONTROL = 'a[href], button, input, select, textarea, summary, label, [onclick], [role=button], [role=link], [role=tab], [role=menuitem], [role=option]'
  const ROW = 'li, tr, article, section, fieldset, dialog, [role=row], [role=listitem], [role=dialog], [role=region]'
  const BOX = 'input:is([type=checkbox], [type=radio]), [aria-checked]'
  const FIELDS = {
    type: 'input:not([type=checkbox], [type=radio], [type=button], [type=submit], [type=file]), textarea, [contenteditable], [role=slider]',
    select: 'select, [role=combobox], [role=listbox], [aria-haspopup]',
    check: BOX,
    uncheck: BOX,
  }
  const everything = () => hutch.descendants(document.documentElement)
  const labelled = (pattern) => everything().filter((element) => hutch.labelsOf(element).some((label) => pattern.test(label)))
  const looks = (step) => step.action.startsWith('expect')

  const LAYER = 'dialog, [role=dialog], [role=alertdialog], [role=menu], [role=listbox]'

  // What is hidden from screen readers has its role only while an open layer is the reason.
  hutch.hasRole = (element) => {
    if (!element.closest('[aria-hidden=true]') || element.matches('canvas')) return true
    const layers = [...document.querySelectorAll(LAYER)].filter((layer) => !layer.closest('[aria-hidden=true]') && hutch.hasBox(layer))
    return layers.length > 0 && !layers.some((layer) => holds(layer, element)) && !element.matches('[aria-hidden=true]:is(svg, img, [tabindex="-1"])')
  }

  function isThere(element, step) {
    if (step.unrevealed) return hutch.awaitsScroll(element)
    if (looks(step)) return hutch.isShown(element)
    return hutch.hasBox(element) || hutch.isShown(element) || (step.action === 'upload' && element.type === 'file')
  }

  // Whether `row` is one of several that are built alike, such as the cards of a list made of <div>s.
  function repeats(row, anchor) {
    const alike = (one, other) => one.localName === other.localName && one.classList[0] === other.classList[0]
    const path = lineage(anchor).slice(0, lineage(anchor).indexOf(row)).reverse()
    const follows = (element, [next, ...rest]) => !next || hutch.childrenOf(element).some((child) => alike(child, next) && follows(child, rest))
    // What holds only the text is a cell. A card has more, though perhaps inside a wrapper.
    const hasMore = [row, ...path.slice(0, -1)].some((one) => hutch.childrenOf(one).length >= (row === anchor ? 1 : 2))
    if (row.matches('td, th') || !hasMore) return false
    return (row.parentNode ? hutch.childrenOf(row.parentNode) : []).some((other) => other !== row && alike(other, row) && hutch.childrenOf(other).length && follows(other, path))
  }

  hutch.anchors = (text) => {
    for (const fit of ['exact', 'word']) {
      const pattern = textPattern(text, fit)
      const groups = labelled(pattern).filter((element) => !element.matches(CONTROL) && hutch.isShown(element))
      const found = [...hutch.withText(pattern), ...groups]
      if (found.length) return found
    }
    // The rows of an editable table hold their text in fields.
    return everything().filter((field) => field.matches(`:is(${ROW}) input`) && textPattern(text, 'exact').test(field.value))
  }

  // The elements that share a row with the text, nearest first. The search never goes on into the next row.
  function near(elements, text, reach = Infinity) {
    const found = []
    for (const anchor of hutch.anchors(text)) {
      for (const [distance, holder] of lineage(anchor).entries()) {
        let inside = elements.filter((element) => holds(holder, element))
        // A heading is about what comes after it.
        const after = inside.filter((element) => !(anchor.compareDocumentPosition(element) & Node.DOCUMENT_POSITION_PRECEDING))
        if (anchor.closest('h1, h2, h3, h4, h5, h6') && after.length) inside = after
        found.push(...inside.map((element) => ({ element, distance })))
        if (inside.length || distance >= reach || holder.matches(ROW) || repeats(holder, anchor)) break
      }
    }
    return [...new Set(found.sort((one, other) => one.distance - other.distance).map(({ element }) => element))]
  }

  // When a dialog covers some of the matches, the ones on top of it are meant.
  function uncoveredFirst(elements) {
    const reachable = elements.slice(0, 200).map((element) => {
      const box = element.getBoundingClientRect()
      const top = element.getRootNode().elementFromPoint(box.x + box.width / 2, box.y + box.height / 2)
      return top ? holds(element, top) || [...(element.labels ?? [])].some((label) => holds(label, top)) : null
    })
    return reachable.includes(false) && reachable.includes(true) ? elements.filter((_, index) => reachable[index]) : elements
  }

  // Narrows down the elements that have the step's role or name.
  hutch.choose = (elements, step) => {
    let found = elements.filter((element) => isThere(element, step))
    if (step.within) found = near(found, step.within)
    if (step.place) return found.slice(step.place - 1, step.place)
    if (looks(step) || found.length < 2) return found
    // A calendar shows days of the next and the last month too.
    const open = found.filter((element) => !element.closest('[role=grid]') || !hutch.isDisabled(element))
    return uncoveredFirst(open.length ? open : found)
  }

  hutch.saying = (elements, name, fit) => {
    const pattern = textPattern(name, fit)
    const namesOf = (element) => [hutch.impliedName(element), ...(element.matches('canvas') ? hutch.labelsOf(element) : [])]
    // In the tree, a row's name ends in the names of its icon buttons.
    const withIcons = (row) => name.endsWith(' icon') && pattern.test([hutch.textOf(row), ...hutch.descendants(row).map(hutch.impliedName)].join(' '))
    return elements.filter((element) => pattern.test(hutch.textOf(element)) || namesOf(element).some((one) => pattern.test(one)) || withIcons(element))
  }

  // The elements that a name with no role means.
  hutch.named = (step, fit) => {
    const pattern = textPattern(step.name, fit)
    const [labels, texts] = [labelled(pattern), hutch.withText(pattern, !looks(step) || step.unrevealed)]
    const implied = () => everything().filter((element) => pattern.test(hutch.impliedName(element)))
    const kind = FIELDS[step.action]
    if (kind && fit === 'beside') {
      return hutch.choose(near(everything().filter((field) => field.matches(kind) && isThere(field, step)), step.name, 2), step)
    }
    const inControl = (element) => lineage(element).some((one) => one.matches(CONTROL))
    let groups = [texts.filter(inControl), labels.filter(inControl), texts, labels]
    if (kind) groups = [[...labels, ...texts].filter((field) => field.matches(kind) || (step.action === 'type' && field.isContentEditable))]
    else if (['press', 'upload'].includes(step.action)) groups = [labels, texts]
    else if (step.action === 'drag') groups = [texts.filter((element) => !inControl(element)), labels, texts]
    else if (step.action === 'expect_count') groups = [texts.filter((element) => !hutch.inToast(element)), labels]
    else if (/^expect_(en|dis)abled$/.test(step.action)) groups = [labels.filter(inControl), implied(), texts.filter(inControl), texts, labels]
    else if (looks(step)) {
      // A value is expected of the field, and not of its label.
      const valued = step.value != null && step.action !== 'expect_style'
      groups = [labels.filter((field) => valued && field.labels), [...new Set([...labels, ...texts, ...(valued && fit === 'exact' ? implied() : [])])]]
    }
    const found = groups.map((group) => hutch.choose(group, step)).find((group) => group.length)
    // The word "star" is not shown by a star's icon.
    if (found || (looks(step) && fit !== 'exact')) return found ?? []
    return hutch.choose(implied().filter((element) => !kind || element.matches(kind)), step)
  }

  // What a step finds by its name with that `fit`, or else among `all` that have its role. `index` is the first one's.
  hutch.narrow = (all, { step, fit, text }) => {
    const found = fit ? [...new Set(hutch.named(step, fit))] : hutch.choose((text ? hutch.saying(all, step.name, text) : all).filter(hutch.hasRole), step)
    if (!found.length) return { count: 0 }
    const [first] = found
    const states = looks(step) ? hutch.examine(found, step) : []
    return { count: found.length, index: fit ? 0 : all.indexOf(first), isInner: hutch.widgetOf(first) !== first, states, order: step.texts && hutch.orderOf(step.texts, found) }
  }

  // Where to let go. A column is named by its heading, but it is often only the list below that takes a drop.
  hutch.dropPoint = (element) => {
    const HEADING = 'h1, h2, h3, h4, h5, h6, header'
    let zone = element
    const heading = lineage(element).slice(0, 3).findLast((one) => one.matches(HEADING))
    let height = 0
    for (let next = heading?.nextElementSibling; next && !next.matches(HEADING); next = next.nextElementSibling) {
      if (next.offsetHeight > height) [zone, height] = [next, next.offsetHeight]
    }
    zone.scrollIntoView({ block: 'nearest', inline: 'nearest', behavior: 'instant' })
    const box = zone.getBoundingClientRect()
    return { x: box.x + box.width / 2, y: box.y + box.height / 2, width: box.width, height: box.height }
  }
}
