// Runs in the page. Lists what a visitor could use; given a `wanted` control, makes its `element` ready for use.
export function controls(wanted) {
  const { listeners } = window.__hutchEffects
  const TOOLING = 'nextjs-portal, vite-error-overlay, astro-dev-toolbar, [data-testid=stToolbar], [id^=djDebug], [id*=devtools], [class*=devtools], [class*=tsqd-], script, style'
  const BUTTON = 'button, summary, input:is([type=submit], [type=button], [type=reset], [type=image]), [role=button], [role=tab], [role^=menuitem], [role=option], [role=combobox]:not(input, select)'
  const PICKER = '[role=combobox]:not(select, input:read-write), [aria-haspopup=listbox]:not(input:read-write)'
  const OPTION = '[role=option], [role=gridcell]'
  const TOGGLE = 'input:is([type=checkbox], [type=radio]), [role=checkbox], [role=radio], [role=switch]'
  const tidy = (text, size = 80) => String(text ?? '').replace(/\s+/g, ' ').trim().slice(0, size).toWellFormed()
  const once = (ask, answers = new Map()) => (element) => (answers.has(element) ? answers : answers.set(element, ask(element))).get(element)
  const parent = (element) => element.assignedSlot ?? element.parentElement ?? element.getRootNode().host
  const ancestors = once((element) => (element ? [element, ...ancestors(parent(element))] : []))
  // Not `children`: on a booking form, that is the field of this name.
  const children = (element) => {
    const all = element.shadowRoot ? children(element.shadowRoot) : []
    for (let child = element.firstElementChild; child; child = child.nextElementSibling) all.push(child)
    return all
  }
  const shown = (element) => {
    const box = element.getBoundingClientRect()
    return box.width > 1 && box.height > 1 && box.right > 0 && element.checkVisibility({ visibilityProperty: true })
  }

  // Toasts go with time, so only their named buttons count, and they cover nothing.
  const toasts = [...document.querySelectorAll('[aria-live] > ol, ol:has(> [role=status])')].filter((list) => getComputedStyle(list).position === 'fixed')
  const toastOf = (element) => toasts.find((list) => list.contains(element))

  // React, Svelte and Solid listen once at the root, and keep each handler on its element.
  const keysOf = once((element) => {
    const names = Object.getOwnPropertyNames(element)
    return { isRoot: names.some((name) => name.startsWith('_reactListening')), props: names.find((name) => name.startsWith('__reactProps')), symbols: Object.getOwnPropertySymbols(element) }
  })
  const listens = (element, type, reactName) => {
    const { isRoot, props, symbols } = keysOf(element)
    if (isRoot) return undefined
    const bySymbol = symbols.map((key) => element[key]?.[type]).find(Boolean)
    return (props && element[props]?.[reactName]) || bySymbol || listeners.get(element)?.get(type) || (!props && element[`on${type}`]) || element[`__${type}`] || element[`$$${type}`]
  }
  // A label listens for the mouse only to keep its text from being selected.
  const clicks = once((element) => listens(element, 'click', 'onClick') || (element.localName !== 'label' && (listens(element, 'mousedown', 'onMouseDown') || listens(element, 'pointerdown', 'onPointerDown'))))
  // The instances of a component share their handler's code, but for the values in it. With no handler, they share their classes.
  const componentOf = (element) => {
    const handler = [clicks(element)].flat()[0]
    const code = [handler?.value, handler].find((one) => typeof one === 'function')
    const text = code ? String(code).replace(/'[^']*'|"[^"]*"|\d+/g, '') : (element.getAttribute('class') ?? '')
    return [...text].reduce((hash, letter) => (Math.imul(hash, 31) + letter.codePointAt(0)) | 0, 0)
  }
  const doubleClicks = once((element) => listens(element, 'dblclick', 'onDoubleClick'))
  const points = once((element) => getComputedStyle(element).cursor === 'pointer')

  const rules = (owner) => {
    try {
      return [...(owner.cssRules ?? [])].flatMap((rule) => [rule, ...rules(rule.styleSheet ?? rule)])
    } catch {
      return [] // A sheet from another origin can't be read.
    }
  }
  const hoverRules = new Map()
  const appearsOnHover = (element) => {
    const root = element.getRootNode()
    if (!hoverRules.has(root)) {
      const all = [...root.styleSheets, ...root.adoptedStyleSheets].flatMap(rules)
      const revealing = all.filter((rule) => rule.selectorText?.includes(':hover') && (rule.style.display || rule.style.visibility))
      hoverRules.set(root, revealing.map((rule) => rule.selectorText.replace(/(?<!\\):hover/g, ':is(*)')))
    }
    const hidden = ancestors(element).findLast((one) => !one.checkVisibility({ visibilityProperty: true }) && getComputedStyle(one).display !== 'contents')
    return Boolean(hidden) && hoverRules.get(root).some((selector) => hidden.matches(selector))
  }

  const kindOf = (element, inControl) => {
    if (element.matches(TOGGLE)) return 'toggle'
    if (element.matches(PICKER)) return inControl ? null : 'picker'
    if (element.matches(BUTTON)) return element.closest('a[href]:not([role])') && !clicks(element) ? null : 'button'
    if (element.matches('a[href]')) return 'link'
    if (element.matches('select')) return 'select'
    if (element.matches('input, textarea, [contenteditable]:not([contenteditable=false])')) return element.readOnly ? null : 'field'
    if (inControl || !(clicks(element) || points(element))) return null
    if (element.matches('html, body, form, label:has(input), [role=menu], [role=listbox], [role=tablist], [role=radiogroup]') || element.control) return null
    // What holds other controls, or much of the page, listens on behalf of its children.
    const isLeaf = !element.querySelector(`a[href], input, select, textarea, ${BUTTON}`)
    const isSmall = element.querySelectorAll('*').length < 12
    if (element.querySelector('li, tr') && !points(element)) return null
    if ((clicks(element) && (isLeaf || isSmall || points(element))) || (points(element) && !points(parent(element)) && isLeaf)) return 'clickable'
    return null
  }
  const otherKinds = (element, kind, above) => {
    const isText = !kind && !above.control && !children(element).length
    const inRow = isText && element.closest('li, td, [data-id], [data-index]')
    return [
      (doubleClicks(element) ? !element.querySelector('li, tr') && !element.shadowRoot : inRow && above.doubleClicks) && 'double',
      inRow && above.clicks && 'delegated',
      !kind && listens(element, 'mouseenter', 'onMouseEnter') && 'hover',
    ]
  }

  const found = []
  const walk = (element, place, above) => {
    if (wanted && !wanted.place.includes(` ${place}`)) return
    if (element.matches(TOOLING) || element.matches('[inert]')) return
    const kind = kindOf(element, above.control)
    if (element.matches('[aria-disabled=true], :disabled')) return void (kind === 'button' && !element.closest(OPTION) && found.push({ element, kind, place: `${kind} ${place}`, disabled: true }))
    for (const one of [kind, ...otherKinds(element, kind, above)]) if (one) found.push({ element, kind: one, place: `${one} ${place}` })
    const below = {
      control: above.control || Boolean(kind),
      clicks: above.clicks || clicks(element),
      doubleClicks: above.doubleClicks || doubleClicks(element),
    }
    if (element.matches('select')) return
    for (const child of children(element)) walk(child, `${place}>${child.localName}${child.matches('input') ? `.${child.type}` : ''}`, below)
  }
  if (document.body) walk(document.body, '', { clicks: clicks(document), doubleClicks: doubleClicks(document) })

  const nameOf = (element) => {
    const labelledBy = element.getRootNode().getElementById(element.getAttribute('aria-labelledby'))
    const label = element.labels?.[0]
    const labelText = label && [...label.childNodes].filter((node) => !node.contains(element)).map((node) => node.textContent).join(' ')
    const own = element.matches('input, select, textarea, [contenteditable]') ? element.matches(BUTTON) && element.value : element.textContent
    const names = [labelledBy?.textContent, element.ariaLabel, labelText, own, element.placeholder, element.title, element.querySelector('[alt]')?.alt]
    return names.map((name) => tidy(name || '')).find(Boolean) ?? ''
  }
  const coverOf = (element) => {
    const box = element.getClientRects()[0] ?? element.getBoundingClientRect()
    const top = element.getRootNode().elementFromPoint(box.x + box.width / 2, box.y + box.height / 2)
    return ancestors(top).some((one) => one === element || one.control === element) || ancestors(element).includes(top) ? null : top
  }
  const reaches = (element) => !coverOf(element)
  // What is under a bar that stays in view can be scrolled out from under it.
  const isBar = (one) => ['fixed', 'sticky'].includes(getComputedStyle(one).position) && one.offsetHeight < innerHeight / 4
  const canReach = (element) => {
    const cover = coverOf(element)
    return !cover || toastOf(cover) || ancestors(cover).some((one) => isBar(one) && !one.contains(element))
  }
  // A styled checkbox hides its input, and is used through its label.
  const surface = (element) => [element, ...(element.labels ?? [])].find((one, index) => shown(one) && (!index || element.matches(TOGGLE)))
  const modal = document.querySelector(':modal') ?? [...document.querySelectorAll('[aria-modal=true]')].findLast((one) => shown(one) && reaches(one) && one.checkVisibility({ opacityProperty: true }))
  // An open menu or list may turn the pointer off for the rest of the page.
  const isOff = (element) => getComputedStyle(element).pointerEvents === 'none'
  const isBlocked = Boolean(document.body) && isOff(document.body)
  const counts = new Map()
  const usable = found.filter((control) => {
    const { element, kind, place } = control
    if (toastOf(element) && !(['button', 'link'].includes(kind) && element.textContent.trim())) return false
    counts.set(place, (control.index = counts.get(place) ?? 0) + 1)
    if (control.index > 60 || (modal && !ancestors(element).includes(modal) && !element.closest('[role=listbox], [role=menu]'))) return false
    if (isBlocked && isOff(control.disabled ? parent(element) : element)) return false
    return element.type === 'file' || surface(element) || appearsOnHover(element)
  })

  if (wanted) {
    const alike = usable.filter(({ place, disabled }) => place === wanted.place && !disabled)
    const named = alike.filter(({ element }) => nameOf(element) === wanted.name)
    const blur = (name) => name.replace(/\d+/g, '')
    const match = named.find(({ index }) => index === wanted.index) ?? named[0] ?? alike.find(({ element, index }) => index === wanted.index && (element.matches('[aria-haspopup], [role=combobox]') || blur(nameOf(element)) === blur(wanted.name)))
    if (!match) return null
    const { element, kind } = match
    const visible = surface(element) ?? ancestors(element).find(shown) ?? element
    visible.scrollIntoViewIfNeeded()
    if (!reaches(visible)) visible.scrollIntoView({ block: 'center', behavior: 'instant' })
    toastOf(coverOf(visible))?.setAttribute('inert', '')
    Object.assign(window.__hutchEffects, { element, noRoute: false })
    if (kind === 'link') element.removeAttribute('target')
    const box = visible.getClientRects()[0] ?? visible.getBoundingClientRect()
    const point = { x: box.x + box.width / 2, y: box.y + box.height / 2 }
    return { point, file: element.type === 'file', hidden: !surface(element), covered: !reaches(visible) }
  }

  // A button outside a form belongs with the nearest fields around it.
  const fields = usable.filter(({ kind, element }) => ['field', 'select', 'picker'].includes(kind) && !element.form).map(({ element }) => element)
  const buttons = usable.filter(({ kind }) => ['button', 'clickable'].includes(kind)).map(({ element }) => element)
  const holders = (element) => {
    const all = ancestors(element).slice(1)
    return all.slice(0, all.findIndex((one) => one.matches('dialog, [role=dialog], body') || (one.matches('li, tr') && (one.querySelector(BUTTON) || element.value))) + 1)
  }
  const holdsAny = (elements) => new Set(elements.flatMap(holders))
  const [holdsField, holdsButton] = [holdsAny(fields), holdsAny(buttons)]
  const groups = []
  const groupOf = (element) => {
    const around = holders(element).find((one, index, all) => one.matches('form') || (holdsField.has(one) && (holdsButton.has(one) || index === all.length - 1)))
    const group = element.form ?? around
    if (group && !groups.includes(group)) groups.push(group)
    return group ? groups.indexOf(group) : null
  }
  // The first text of a row is its title, and the rest is mostly its buttons.
  const rowOf = (element) => {
    const row = element.closest('li, tr, article')
    const texts = row && document.createTreeWalker(row, NodeFilter.SHOW_TEXT)
    while (texts?.nextNode()) if (texts.currentNode.data.trim()) return tidy(texts.currentNode.data, 40)
    return ''
  }
  const length = (number) => (Number.isInteger(number) && number > 0 ? number : null)
  // What is behind an open menu or calendar is listed once that is closed.
  const opener = [...document.querySelectorAll('[aria-haspopup][aria-expanded=true][aria-controls]:not(input)')].findLast((one) => document.getElementById(one.getAttribute('aria-controls'))?.checkVisibility())
  const popup = opener && document.getElementById(opener.getAttribute('aria-controls'))
  const inPopup = usable.filter(({ element }) => popup?.contains(element))
  const listed = (inPopup.length ? inPopup : usable)
    .filter(({ element, disabled }) => disabled || element.type === 'file' || !surface(element) || canReach(surface(element)))
    .slice(0, 300)
    .map(({ element, kind, place, index, disabled }) => ({
      target: { place: place.slice(0, 1000), name: nameOf(element), index },
      kind,
      component: componentOf(element),
      disabled: Boolean(disabled),
      is_option: Boolean(element.closest(OPTION)),
      opens: tidy(element.getAttribute('aria-haspopup')),
      searches: Boolean(element.matches('[type=search], [role=searchbox]') || element.closest('search, [role=search]')),
      type: tidy(element.getAttribute('role') ?? (element.matches('input, button') ? element.type : element.localName)),
      hint: tidy(['name', 'id', 'autocomplete', 'inputmode', ...(kind === 'field' ? [] : ['class'])].map((name) => element.getAttribute(name)).join(' '), 200),
      placeholder: tidy(element.placeholder),
      row: rowOf(element),
      shared: Boolean((inPopup.length ? opener : element).closest('nav, header, footer, aside')),
      group: groupOf(element),
      in_form: Boolean(element.form ?? (kind === 'picker' && element.closest('form'))),
      href: kind === 'link' ? tidy(URL.parse(element.getAttribute('href'), document.baseURI)?.href, 1000) : '',
      download: element.hasAttribute('download'),
      value: tidy(kind === 'toggle' ? element.checked || element.ariaChecked === 'true' || '' : element.isContentEditable ? element.textContent : element.value),
      min: tidy(element.min),
      max: tidy(element.max),
      min_length: length(element.minLength),
      max_length: length(element.maxLength),
      accept: tidy(element.accept),
      options: [...(kind === 'select' ? element.options : [])].filter((option) => option.value && !option.disabled && !option.selected).slice(0, 3).map((option) => tidy(option.label, 200)),
    }))
  const titles = [...document.querySelectorAll('h1, h2, h3, legend')].filter(shown).slice(0, 20).map((title) => tidy(title.textContent))
  return { controls: listed, titles, is_modal: Boolean(modal || inPopup.length) || isBlocked }
}
