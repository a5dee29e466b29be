// The start screen.

import { getJson, post } from './api.js'
import { createComposer } from './composer.js'
import { action, checkbox } from './dialogs.js'
import { fill, h, whenChanged } from './dom.js'
import { NEW_RUN } from './drafts.js'
import { button, icon } from './icons.js'
import { N_, t } from './language.js'
import { connectModel } from './model.js'

const EXAMPLES = [
  { icon: 'board', name: N_('Kanban board'), prompt: N_('Build a kanban board with the columns To do, Doing and Done. I can add, edit and delete cards, and drag them between columns. They survive a reload.') },
  { icon: 'chart', name: N_('Expense tracker'), prompt: N_('Build an expense tracker. I enter an amount, a category and a date. It shows the total for this month and a chart by category, and exports a CSV file.') },
  { icon: 'clock', name: N_('Focus timer'), prompt: N_('Build a focus timer with 25 minutes of work and 5 of rest. It has start, pause and reset, counts the rounds of today, and fits a phone.') },
  { icon: 'globe', name: N_('Café website'), prompt: N_('Build a warm one-page site for a small café, with a menu, opening hours and a booking form that checks what is entered.') },
]

/** @param {{ listButton: HTMLElement, open(id: string): void, limits(): object, signal: AbortSignal }} page */
export function createStart({ listButton, open, limits, signal }) {
  const model = h('button.button.quiet.model', { type: 'button', title: t('Connect a model'), onclick: action(connectModel) })
  const plan = checkbox(t('Show me the plan first'))
  plan.input.checked = Boolean(localStorage.getItem('plan'))
  plan.input.onchange = () => localStorage.setItem('plan', plan.input.checked ? 'yes' : '')

  /** @param {{ text: string, attachments: object[], key: string }} message */
  async function send({ text, attachments, key }) {
    if (!(await getJson('model')).name && !(await connectModel())) throw new Error(t('Connect a model first. Your message is kept.'))
    const { id } = await post('runs', { prompt: text, attachments, key, plan: plan.input.checked })
    return () => open(id)
  }

  const composer = createComposer({ name: NEW_RUN, label: t('Describe your app'), send, limits, signal, tools: [plan.element, model] })
  const examples = EXAMPLES.map((it) => button(it.icon, t(it.name), () => composer.write(t(it.prompt))))
  const offers = h('div')
  const runDemo = action(async () => open((await post('runs', { demo: true, key: crypto.randomUUID() })).id))

  const drawOffers = whenChanged((/** @type {string | null} */ name, /** @type {string | null} */ dockerProblem) => {
    fill(model, icon('key'), h('span.one-line', {}, name ?? t('No model is set')))
    const docker = dockerProblem && h('.offer', { role: 'alert' }, h('h2', {}, icon('warning'), t('No sandbox can start')), h('p', {}, dockerProblem))
    const demo = button('play', t('Run the scripted demo'), runDemo, name ? 'quiet' : 'plain')
    const keyText = t('Hutch builds with a model of your choice, such as Qwen or DeepSeek. Choose the provider and paste your key.')
    const demoText = t('It builds a to-do app and needs no key. The replies are scripted, but every command and check really runs.')
    const withNoKey = !name && [
      h('.offer', {}, h('h2', {}, t('Build your own app')), h('p', {}, keyText), button('key', t('Connect a model'), action(connectModel), 'primary')),
      h('.offer', {}, h('h2', {}, t('Watch the demo')), h('p', {}, demoText), demo),
    ]
    fill(offers, name && h('.buttons.examples', {}, demo), h('.offers', {}, docker, withNoKey))
  })

  const tagline = t('Describe an app, or paste a mock-up. Hutch builds it in a sandbox and shows you the proof that it works.')
  const welcome = h('.welcome', {}, h('h1', {}, t('What shall we build?')), h('p', {}, tagline), composer.element)
  welcome.append(h('.buttons.examples', { role: 'group', 'aria-label': t('Examples') }, examples), offers)
  document.title = 'Hutch'
  return {
    element: h('.start', {}, h('header.top', {}, listButton), welcome),
    focus: composer.focus,
    /** @param {{ model: string | null, docker_problem: string | null }} status */
    setStatus: (status) => drawOffers(status.model, status.docker_problem),
  }
}
