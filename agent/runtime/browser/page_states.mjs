// Runs in the page: reads values and styles, and tells what the browser did by itself from what the app did.
export function readStates(hutch) {
  const { lineage, holds, plain, textPattern } = hutch
  const isBox = (element) => element.matches('input:is([type=checkbox], [type=radio])')
  const isField = (element) => element.matches('input, textarea, select')

  // The ways to write what an element holds. The first is the one that a message shows.
  function valuesOf(element) {
    const ticked = isBox(element) ? String(element.checked) : (element.ariaChecked ?? element.ariaPressed)
    const text = () => plain(hutch.textOf(element))
    if (ticked) return [ticked === 'true' ? 'checked' : 'unchecked', ...(isBox(element) ? [] : [text()])]
    if (element.matches('select')) return element.selectedOptions.length ? [...element.selectedOptions].flatMap((option) => [option.label, option.value]) : ['']
    if (element.type === 'file') return [[...element.files].map((file) => file.name).join(', ')]
    if (hutch.widgetOf(element) !== element && !element.value) {
      // A library's list shows what was chosen beside its input. Each choice of several is a line.
      const widget = hutch.widgetOf(element)
      const lines = hutch.textOf(widget).split('\0').map(plain).filter(Boolean)
      const hint = [...widget.querySelectorAll('[class*=placeholder]')].some((part) => plain(hutch.textOf(part)) && part.matches(':not([class*=selected]), [class*=transparent]'))
      return [lines.join(', '), ...lines, ...(hint ? [''] : [])]
    }
    if (element.matches('[role=slider]')) return [element.ariaValueNow ?? element.value, element.ariaValueText].filter((value) => value != null)
    if (element.matches('input, textarea, progress, meter')) return [String(element.value)]
    return [text(), element.ariaValueNow].filter((value) => value !== null)
  }

  // Each field that the visitor changed, with what the browser left in it before any handler ran.
  const entered = new Map()
  const note = (field) => entered.set(field, valuesOf(field)[0])
  const onInput = (event) => {
    const field = event.composedPath()[0]
    if (!(field instanceof Element)) return
    const group = field.type === 'radio' ? [...field.getRootNode().querySelectorAll('input[type=radio]')] : []
    for (const changed of [field, ...group.filter((other) => other.name === field.name)]) note(changed)
  }
  const onClick = (event) => {
    const button = event.composedPath().find((node) => node.type === 'reset' && node.form)
    for (const field of [...(button?.form.elements ?? [])].filter(isField)) {
      const options = [...(field.options ?? [])]
      const initial = (options.find((option) => option.defaultSelected) ?? options[0])?.label ?? field.defaultValue
      entered.set(field, isBox(field) ? (field.defaultChecked ? 'checked' : 'unchecked') : initial)
    }
  }
  addEventListener('input', onInput, true)
  addEventListener('click', onClick, true)

  // Whether the element meets or misses the step only through what the visitor entered.
  function isEcho(element, step) {
    const wanted = step.value ?? step.name
    return [...entered].some(([field, left]) => {
      if (!field.isConnected || valuesOf(field)[0] !== left) return false
      if (field === element ? step.value != null : holds(field, element)) return true
      // A row's text leaves out its fields, but its accessible name has them.
      const included = field.isContentEditable || (step.role && step.value == null && field !== element)
      return Boolean(included && wanted && holds(element, field) && left && (textPattern(wanted, 'word').test(left) || textPattern(left, 'word').test(wanted)))
    })
  }

  function hasValue(element, wanted) {
    // A field holds one value, so "milk" is not met by "oat milk".
    const fit = isField(element) || /^(un)?checked$/i.test(wanted) ? 'exact' : 'word'
    return valuesOf(element).some((value) => textPattern(wanted, fit).test(value))
  }

  // What the element looks like. A line through text and a background come from other elements without inheritance.
  function styleOf(element, property) {
    const read = (one, name = property) => getComputedStyle(one).getPropertyValue(name)
    if (property.startsWith('text-decoration')) {
      return read([...lineage(element), ...hutch.descendants(element)].find((one) => read(one, 'text-decoration-line') !== 'none') ?? element)
    }
    if (property !== 'background-color') return read(element)
    return read(lineage(element).find((one) => read(one) !== 'rgba(0, 0, 0, 0)') ?? element)
  }

  function asComputed(wanted) {
    if (!CSS.supports('color', wanted)) return wanted
    const pen = Object.assign(new OffscreenCanvas(1, 1).getContext('2d'), { fillStyle: wanted })
    const hex = pen.fillStyle.match(/^#(..)(..)(..)$/)
    return hex ? `rgb(${hex.slice(1).map((part) => parseInt(part, 16)).join(', ')})` : pen.fillStyle
  }

  function readStyle(element, step) {
    const [, property, wanted] = step.value.match(/^\s*([^:]*?)\s*:\s*(.*?)[\s;]*$/s)
    const actual = styleOf(element, property)
    const met = [wanted, asComputed(wanted)].some((text) => textPattern(text, 'word').test(actual))
    // The focus ring and the window's size are the browser's own.
    const ring = property.startsWith('outline') && styleOf(element, 'outline-style') === 'auto'
    const size = /^(width|height|inline-size|block-size)$/.test(property) && !step.role && !step.name
    return { met, echo: ring || size, actual: `${property}: ${actual}` }
  }

  hutch.isDisabled = (element) => {
    const control = element.closest('label')?.control ?? element
    if (lineage(control).some((one) => one.matches(':disabled:not(fieldset), [aria-disabled=true]:not([aria-roledescription])'))) return true
    if (control.matches('input, textarea') && control.readOnly && !control.matches('[role=combobox], [aria-haspopup]')) return true
    // An open dialog may take the pointer from the whole page.
    const [style, page] = [control, document.body].map((one) => getComputedStyle(one))
    return style.cursor === 'not-allowed' || (style.pointerEvents === 'none' && page.pointerEvents !== 'none' && getComputedStyle(control.closest('a, button') ?? control).pointerEvents === 'none')
  }

  const FORMS = { date: 'YYYY-MM-DD', time: 'HH:MM, in 24 hours', 'datetime-local': 'YYYY-MM-DDTHH:MM', month: 'YYYY-MM', week: 'YYYY-Www', color: '#rrggbb', number: 'a number', range: 'a number' }

  // What a field's markup says that it takes.
  hutch.takes = (field) => {
    const limits = { from: field.min || field.ariaValueMin, 'up to': field.max || field.ariaValueMax, 'in steps of': field.step, matching: field.pattern }
    const digits = ['numeric', 'decimal'].includes(field.inputMode) && 'digits'
    const form = FORMS[field.role === 'slider' ? 'range' : field.type] ?? digits
    return [form, ...Object.entries(limits).map(([word, limit]) => limit && `${word} ${limit}`), field.maxLength >= 0 && `at most ${field.maxLength} characters`].filter(Boolean).join(' ')
  }

  // What a visitor sees of an element, and its line in the accessibility tree does not say.
  hutch.noteOn = (element) => {
    if (element.matches('canvas')) return hutch.isBlank(element) ? 'is blank' : 'is drawn on'
    if (element.matches('[role=slider], [type=range]')) return `is at ${valuesOf(element)[0]}, and takes ${hutch.takes(element)}`
    if (element.matches('[role=progressbar]')) return element.ariaValueNow && `is at ${element.ariaValueNow}`
    return element.type !== 'number' && FORMS[element.type] && `takes ${hutch.takes(element)}`
  }

  // How each element stands to an expectation.
  hutch.examine = (elements, step) => {
    hutch.reportToasts()
    return elements.slice(0, 500).map((element) => {
      if (step.action === 'expect_style') return readStyle(element, step)
      if (/^expect_(en|dis)abled$/.test(step.action)) {
        const actual = hutch.isDisabled(element) ? 'disabled' : 'enabled'
        return { met: step.action === `expect_${actual}`, actual }
      }
      if (step.action !== 'expect_count' && hutch.isBlank(element)) return { met: false, actual: 'a blank canvas' }
      const met = step.value == null || hasValue(element, step.value)
      const editable = element.isContentEditable && (!step.role || hutch.parentOf(element).isContentEditable)
      return { met, editable, inToast: hutch.inToast(element), echo: isEcho(element, step), actual: valuesOf(element)[0].slice(0, 200) }
    })
  }

  hutch.pageElements = () => [document.documentElement, ...document.querySelectorAll('body, :is(#root, #app, #__next, #__nuxt, app-root), :is(#root, #app, #__next, #__nuxt, app-root) > :only-child')]

  // The lines of the page, or of a row, that are most like a text that was not found.
  hutch.linesLike = ({ name, within }) => {
    const anchor = within && hutch.anchors(within)[0]
    if (within && !anchor) return null
    const root = anchor ? (anchor.closest('li, tr, article, section') ?? hutch.parentOf(anchor)) : document.body
    const lines = [...new Set(hutch.textOf(root).split('\0').map(plain).filter(Boolean))]
    const wanted = (name ?? '').toLowerCase()
    const pairs = [...wanted].map((_, index) => wanted.slice(index, index + 2))
    const likeness = (line) => pairs.filter((pair) => line.toLowerCase().includes(pair)).length
    return lines.slice(0, 2000).sort((one, other) => likeness(other) - likeness(one)).slice(0, 5).map((line) => line.slice(0, 80))
  }
}
