// Runs in the page: its text and heading, and whether its style framework made any styles.
export async function summarise() {
  const tidy = (text, size) => String(text ?? '').replace(/\s+/g, ' ').trim().slice(0, size).toWellFormed()
  const TOOLING = 'nextjs-portal, next-route-announcer, astro-dev-toolbar, [id*=devtools], #svelte-announcer, script, style, noscript, svg'
  const textOf = (node) => {
    if (node.nodeType === Node.TEXT_NODE) return node.data
    if (node.nodeType !== Node.ELEMENT_NODE || node.matches(TOOLING)) return ''
    if (!node.checkVisibility() && getComputedStyle(node).display !== 'contents') return ''
    const inside = node.assignedNodes?.({ flatten: true }) ?? (node.shadowRoot ?? node).childNodes
    return ` ${[...inside].map(textOf).join('')} `
  }
  const headings = [...document.querySelectorAll('h1, h2')].filter((one) => one.checkVisibility() && !one.closest('header, nav, aside, footer'))
  const { listeners, noRoute } = window.__hutchEffects
  const takesKeys = (target) => target && (target.onkeydown || listeners?.get(target)?.has('keydown'))

  // Tailwind makes these classes from its theme, so they have no rule if the theme was not loaded.
  const THEMED = /^((bg|text|border)-(white|black|[a-z]+-[1-9]00)|([pm][xytblr]?|gap)-[1-9]\d?|text-(sm|lg|\d?xl)|font-(semi)?bold|rounded-(md|lg|xl))$/
  const classes = new Set([...document.querySelectorAll('[class]')].flatMap((element) => [...element.classList]))
  const themed = [...classes].filter((name) => THEMED.test(name))
  const unstyled = async () => {
    if (themed.length < 2) return false
    const sheets = [...document.styleSheets, ...document.adoptedStyleSheets]
    const styles = (owner, names) =>
      [].some.call(owner.cssRules ?? [], (rule) => rule.selectorText?.match(/(?<=\.)[\w-]+/g)?.some((name) => names.has(name)) || styles(rule.styleSheet ?? rule, names))
    const hasRule = (names) => sheets.some((sheet) => styles(sheet, names))
    if (hasRule(new Set(themed))) return false
    if (themed.length >= 6 && !hasRule(classes)) return true
    // The browser drops comments and unknown directives from the rules, so read the sources.
    const sources = await Promise.all(sheets.map((sheet) => (sheet.href ? fetch(sheet.href, { headers: { accept: 'text/css' } }).then((answer) => answer.text()) : sheet.ownerNode?.textContent)))
    return /@tailwind\b|tailwindcss v\d|@import ["']tailwindcss|--tw-/.test(sources.join('\n'))
  }
  return {
    text: document.body ? tidy(textOf(document.body), 1900) : '',
    heading: tidy(headings[0]?.innerText, 200),
    no_route: Boolean(noRoute),
    takes_keys: Boolean(document.querySelector('canvas') || [window, document, document.body].some(takesKeys)),
    // A sheet that can't be read may hold the rules.
    unstyled: (await unstyled().catch(() => false)) ? themed.slice(0, 5) : [],
  }
}
