// Runs in the page: reads text as a visitor sees it, through shadow roots and without what is hidden.
// Playwright's getByText, getByLabel and hasText can't stand in for this. They read `textContent`, in which a hidden
// error or an option that is not chosen would meet an expectation, and the cells 2 and 3 make 23.

// Matches `wanted` whatever its case and spacing, but never as part of a longer number. `fit` is 'exact' for the
// whole text, 'word' to start where a word starts ("valid" is not in "invalid"), 'whole' to end where one ends as well
// ("Ann" is not in "Anna"), or 'part'.
// In the text, \0 stands for the edge of a block, which may or may not look like a space.
export function textPattern(wanted, fit) {
  const letters = [...wanted.trim().replace(/\s+/g, ' ')]
  const digit = (index) => /\d/.test(letters[index] ?? '')
  // Without its space, "2 3" would be 23, and "Sam Lee" would be found in "@samlee".
  const parts = letters.map((letter, index) => {
    if (letter === ' ') return /^(\d \d|[a-z] [a-z])$/i.test(letters.slice(index - 1, index + 2).join('')) ? '[\\s\\x00]+' : '[\\s\\x00]*'
    const joined = index === letters.length - 1 || letters[index + 1] === ' ' || (digit(index) && digit(index + 1))
    // Quotes and ">" have a meaning in Playwright's selectors.
    const plain = letter.replace(/[ -/:-@[-`{-~]/, (sign) => `\\x${sign.charCodeAt(0).toString(16)}`)
    return plain + (joined ? '' : '\\x00*')
  })
  if (fit === 'exact' || !letters.length) return new RegExp(`^[\\s\\x00]*${parts.join('')}[\\s\\x00]*$`, 'i')
  const word = fit !== 'part' && /[a-z]/i.test(letters[0]) ? '(?<![a-z])' : ''
  const before = digit(0) ? '(?<!\\d|\\d[.,:]|(?:^|\\W)[-\\u2212])' : word
  const end = fit === 'whole' && /[a-z]/i.test(letters.at(-1)) ? '(?![a-z])' : ''
  // A time of day may be shown with its seconds. With no date before it, "00:00" is a stopwatch, and is not "00:00:05".
  const seconds = /(\d\D? ?(?<=[^\d:])|(?<![\d:])(?!0?0:))\d?\d:\d\d$/.test(letters.join('')) ? '(?::\\d\\d)?' : ''
  return new RegExp(before + parts.join('') + seconds + (digit(letters.length - 1) ? '(?!\\d|[.,:]\\d)' : end), 'i')
}

export function readText(hutch) {
  const NO_TEXT = 'script, style, noscript, template, select, textarea, nextjs-portal, next-route-announcer, vite-error-overlay'

  hutch.parentOf = (node) => node.assignedSlot ?? node.parentElement ?? node.parentNode?.host ?? null
  hutch.lineage = (element) => (element ? [element, ...hutch.lineage(hutch.parentOf(element))] : [])
  hutch.holds = (outer, inner) => hutch.lineage(inner).includes(outer)
  const nodesOf = (element) => {
    const assigned = element.localName === 'slot' ? element.assignedNodes() : []
    return assigned.length ? assigned : (element.shadowRoot ?? element).childNodes
  }
  hutch.childrenOf = (element) => [...nodesOf(element)].filter((node) => node.nodeType === Node.ELEMENT_NODE)
  hutch.descendants = (root) => hutch.childrenOf(root).flatMap((child) => [child, ...hutch.descendants(child)])

  // Whether it hides all that is inside it: faded out, folded up, or meant for screen readers only.
  const conceals = (element, style) => {
    if (style.opacity === '0') return true
    if (style.overflow === 'visible' || style.display === 'contents' || element.matches('html, body')) return false
    const box = element.getBoundingClientRect()
    return box.width <= 1 || box.height <= 1
  }

  hutch.hasBox = (element) => {
    if (getComputedStyle(element).display === 'contents') return hutch.lineage(element).find((one) => getComputedStyle(one).display !== 'contents').checkVisibility()
    const box = element.getBoundingClientRect()
    return element.checkVisibility({ visibilityProperty: true }) && ((box.width > 0 && box.height > 0) || hutch.childrenOf(element).some(hutch.hasBox))
  }

  hutch.isShown = (element) => {
    // A styled checkbox is often a transparent or hidden input, and a label that stands for it.
    const styled = element.matches('input:is([type=checkbox], [type=radio], [type=file])')
    if (styled && [...element.labels].some(hutch.isShown)) return true
    if (hutch.widgetOf(element) !== element) return hutch.isShown(hutch.widgetOf(element))
    return hutch.hasBox(element) && !hutch.lineage(element).slice(styled ? 1 : 0).some((one) => conceals(one, getComputedStyle(one)))
  }

  // The text of `root`. `each` hears of every element's text, inner ones first. `faded` includes concealed text.
  hutch.textOf = (root, each = () => {}, faded = false) => {
    const style = getComputedStyle(root)
    if (root.matches(NO_TEXT) || style.display === 'none' || (!faded && conceals(root, style))) return ''
    const folded = root.matches('details:not([open])')
    let text = root.matches('input:is([type=button], [type=submit], [type=reset])') ? root.value : ''
    for (const node of nodesOf(root)) {
      if (folded && node.localName !== 'summary') continue
      if (node.nodeType === Node.ELEMENT_NODE) text += hutch.textOf(node, each, faded)
      else if (node.nodeType === Node.TEXT_NODE && style.visibility === 'visible') text += node.data
    }
    each(root, text)
    return ['inline', 'contents'].includes(style.display) && root.localName !== 'br' ? text : `\0${text}\0`
  }

  hutch.plain = (text) => text.replace(/[\s\0]+/g, ' ').trim()

  // The smallest elements whose text matches.
  hutch.withText = (pattern, faded) => {
    const [found, above] = [[], new Set()]
    const each = (element, text) => {
      if (above.has(element) || !pattern.test(text)) return
      found.push(element)
      for (const outer of hutch.lineage(element)) above.add(outer)
    }
    hutch.textOf(document.body ?? document.documentElement, each, faded)
    return found
  }

  hutch.labelsOf = (element) => {
    const ids = element.getAttribute('aria-labelledby')?.split(/\s+/) ?? []
    const labels = [...(element.labels ?? []), ...ids.map((id) => element.getRootNode().getElementById(id))]
    const attributes = ['aria-label', 'placeholder', 'alt', 'title'].map((name) => element.getAttribute(name))
    return [...labels.map((label) => label && (hutch.plain(hutch.textOf(label, undefined, true)) || label.textContent)), ...attributes].filter(Boolean)
  }
}
