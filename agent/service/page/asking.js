// The approval, question or plan that the run waits for.

import { action } from './dialogs.js'
import { h, withControlsShown } from './dom.js'
import { button, icon } from './icons.js'
import { t } from './language.js'

/**
 * It has its own field, and never takes the focus: what was meant for the message must not become the answer.
 * @param {{ id: number, kind: string, subject: string, text: string, reasons: string[], options: string[] }} pending
 * @param {(body: object) => Promise<unknown>} answer
 */
export function askingCard({ id, kind, subject, text, reasons, options }, answer) {
  /** @param {() => object} body */
  const reply = (body) => action(() => answer({ id, ...body() }))

  /** @type {(label: string, submit: string) => HTMLElement} */
  function written(label, submit) {
    const field = h('input.field.grow', { 'aria-label': label, placeholder: label, required: true })
    return h('form.inline', { onsubmit: reply(() => ({ text: field.value })) }, field, h('button.button', {}, submit))
  }

  if (kind === 'question') {
    const choices = options.map((option) => button(null, option, reply(() => ({ text: option }))))
    return card('question', t('The model asks'), [h('p', {}, text), h('.buttons', {}, choices)], written(t('Your answer'), t('Answer')))
  }
  if (kind === 'plan') {
    const accept = button('check', t('Go ahead'), reply(() => ({ choice: 'yes' })), 'primary')
    const change = written(t('What should be different?'), t('Change the plan'))
    // Going ahead would drop a change that was typed and not sent.
    change.addEventListener('input', () => accept.toggleAttribute('disabled', change.matches(':valid')))
    return card('list', t('Is this what you want?'), h('p', {}, text), [change, accept])
  }
  const reason = h('input.field', { 'aria-label': t('If you refuse, say why (optional)'), placeholder: t('If you refuse, say why (optional)') })
  const choices = [
    button(null, t('Allow'), reply(() => ({ choice: 'yes' })), 'primary'),
    button(null, t('Refuse'), reply(() => ({ choice: 'no', text: reason.value }))),
    subject === 'command' && button(null, t('Always allow this kind'), reply(() => ({ choice: 'always' })), 'quiet'),
  ]
  const title = { command: t('May this command run?'), data: t('May this data of yours be lost?') }[subject] ?? t('May this check be removed?')
  const why = h('ul', {}, reasons.map((it) => h('li', {}, withControlsShown(it))))
  return card('warning', title, [why, h(subject === 'data' ? 'p' : 'pre', {}, withControlsShown(text))], [reason, h('.buttons', {}, choices)])
}

/**
 * Only the `subject` scrolls, so the `controls` are always in sight.
 * @type {(mark: string, title: string, subject: unknown, controls: unknown) => HTMLElement}
 */
function card(mark, title, subject, controls) {
  const heading = h('h2', { role: 'alert' }, icon(mark), title)
  // A phone shows no scroll bar, and nobody should approve a command in the belief that they have seen its end.
  const drawMore = () => (more.hidden = box.scrollHeight - box.scrollTop - box.clientHeight < 4)
  const more = h('small.more', { hidden: true }, icon('down'), t('There is more below. Scroll to read it.'))
  const box = h('.subject', { tabindex: 0, onscroll: drawMore }, subject)
  new ResizeObserver(drawMore).observe(box)
  return h('section.asking', { 'data-tone': 'asking', 'aria-label': title }, heading, box, h('.edge', {}, more), controls)
}
