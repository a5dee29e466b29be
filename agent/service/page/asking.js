// The approval, question or plan that the run waits for.

import { action } from './dialogs.js'
import { h, withControlsShown } from './dom.js'
import { button, icon } from './icons.js'
import { t } from './language.js'

/** It never takes the focus: a key that was meant for the message must not approve a command. */
export function askingCard({ id, kind, subject, text, reasons, options }, answer) {
  const reply = (body) => action(() => answer({ id, ...body() }))
  if (kind === 'question') {
    const choices = options.map((option) => button(null, option, reply(() => ({ text: option }))))
    return card('working', 'question', t.question, h('p', {}, text), h('.buttons', {}, choices), h('small.muted', {}, t.answerBelow))
  }
  if (kind === 'plan') {
    const accept = button(null, t.acceptPlan, reply(() => ({ choice: 'yes' })), 'primary')
    return card('asking', 'question', t.plan, h('pre', {}, text), h('.buttons', {}, accept), h('small.muted', {}, t.changeBelow))
  }
  const reason = h('input.field', { 'aria-label': t.reason, placeholder: t.reason })
  return card(
    'asking',
    'warning',
    subject === 'removal' ? t.removal : t.approval,
    h('pre', {}, withControlsShown(text)),
    h('ul', {}, reasons.map((it) => h('li', {}, withControlsShown(it)))),
    reason,
    h(
      '.buttons',
      {},
      button(null, t.allow, reply(() => ({ choice: 'yes' })), 'primary'),
      button(null, t.refuse, reply(() => ({ choice: 'no', text: reason.value }))),
      subject === 'command' && button(null, t.allowAlways, reply(() => ({ choice: 'always' })), 'quiet'),
    ),
  )
}

function card(tone, mark, title, ...content) {
  return h('section.asking', { 'data-tone': tone, 'aria-label': title }, h('h2', { role: 'alert' }, icon(mark), title), content)
}
