// The tabs whose content the service renders: the requirements, the checks and the changes.

import { showError } from './dialogs.js'
import { fill, h, whenChanged } from './dom.js'
import { t } from './language.js'

function partPanel(parts, name) {
  const element = h('.sheet', { tabindex: 0 })
  return { element, draw: whenChanged((_shown, query) => parts.show(element, name, query), showError) }
}

export function requirementsPanel(parts) {
  const { element, draw } = partPanel(parts, 'requirements')
  const count = ({ requirements }) => {
    const having = (state) => requirements.filter((it) => it.state === state).length
    return { good: having('proven'), bad: having('failed'), all: requirements.length - having('skipped') }
  }
  return { icon: 'list', label: t('Requirements'), element, count, update: (run) => draw([run.requirements, run.tester]) }
}

export function checksPanel(parts) {
  const { element, draw } = partPanel(parts, 'checks')
  const count = ({ checks }) => ({
    good: checks.filter((it) => it.status === 'passed').length,
    bad: checks.filter((it) => it.status === 'failed').length,
    all: checks.length,
  })
  return { icon: 'shield', label: t('Checks'), element, count, update: (run) => draw(run.checks) }
}

export function changesPanel(parts) {
  const diff = partPanel(parts, 'diff')
  let run
  const choice = h('select.field.grow', { 'aria-label': t('Show the changes of'), onchange: drawDiff })
  const drawChoices = whenChanged((requests) => {
    const chosen = choice.value
    const option = ({ number, text, undone }) => h('option', { value: number }, `${t('Request {number}', { number })}${undone ? ` (${t('undone')})` : ''}: ${text.slice(0, 80)}`)
    fill(choice, h('option', { value: '' }, t('The whole run')), requests.map(option)).value = chosen
  })

  function drawDiff() {
    if (run.versions.length) diff.draw(run.versions.at(-1), choice.value ? { request: choice.value } : {})
    else fill(diff.element, h('p.muted', {}, t('There are no files yet.')))
  }

  return {
    icon: 'diff',
    label: t('Changes'),
    element: [h('.panel-bar', {}, choice), diff.element],
    update(latest) {
      run = latest
      drawChoices(run.requests.map(({ number, text, undone }) => ({ number, text, undone })))
      drawDiff()
    },
  }
}
