// One run: its heading, the conversation on one side and the project on the other.

import { follow, getBlob, post } from './api.js'
import { askingCard } from './asking.js'
import { createComposer } from './composer.js'
import { createConversation } from './conversation.js'
import { action, confirm } from './dialogs.js'
import { fill, h, whenChanged } from './dom.js'
import { changesPanel, checksPanel, requirementsPanel } from './evidence.js'
import { filesPanel } from './files.js'
import { button, icon } from './icons.js'
import { t } from './language.js'
import { runParts } from './parts.js'
import { previewPanel } from './preview.js'
import { createTabs } from './tabs.js'
import { versionsPanel } from './versions.js'

const RESUMABLE = ['interrupted', 'limit', 'error']
const isBusy = (run) => run.status === 'working' || run.status === 'queued'
const canChange = (run) => !isBusy(run) && run.owner !== 'other'

function costOf({ input, output, cost }) {
  if (cost != null) return `$${cost.toFixed(cost > 0 && cost < 0.01 ? 4 : 2)}`
  return input ? t.unknownCost((input + output).toLocaleString(t.locale, { notation: 'compact' })) : ''
}

export function createRun({ id, listButton, maxBody, onStatus, signal }) {
  const api = `runs/${encodeURIComponent(id)}`
  const parts = runParts(api, signal)
  const conversation = createConversation({ parts, discard, signal })
  const answer = (body) => post(`${api}/answers`, body)
  let run
  let undone = false

  async function send(message) {
    const answers = ['question', 'plan'].includes(run?.pending?.kind) && !message.attachments.length
    await (answers ? answer({ id: run.pending.id, text: message.text }) : post(`${api}/messages`, message))
    conversation.toEnd()
  }

  async function undo(step) {
    const [title, text] = step === undefined ? [t.undoTitle, t.undoText] : [t.goBackTo(step), t.goBackText]
    if (!(await confirm(title, text, step === undefined ? t.undo : t.goBack))) return
    const { conflicts } = (await post(`${api}/undo`, { step })).undone
    if (conflicts.length) conversation.aside('warning', t.conflicts(conflicts.join(', ')), 'warning')
    conversation.toEnd()
  }

  async function discard() {
    const { discarded } = await post(`${api}/discard`)
    composer.prepend(discarded)
  }

  async function download() {
    const href = URL.createObjectURL(await getBlob(`${api}/download`))
    h('a', { href, download: `${id}.zip` }).click()
    signal.addEventListener('abort', () => URL.revokeObjectURL(href))
  }

  const stop = button('stop', t.stop, action(() => post(`${api}/stop`).then(composer.focus)))
  const resume = button('play', t.resume, action(() => post(`${api}/resume`).then(composer.focus)))
  const undoLast = button('undo', t.undo, action(() => undo()))
  const save = button('download', t.download, action(download))
  stop.hidden = resume.hidden = undoLast.disabled = save.disabled = true
  const composer = createComposer({ key: id, label: t.message, send, maxBody, signal, tools: [resume, stop] })

  function onPick(chip) {
    composer.addElement(chip)
    showSide('chat')
    composer.focus()
  }

  const tabs = createTabs(
    {
      preview: previewPanel({ serve: () => post(`${api}/serve`), close: () => post(`${api}/close`), isBusy, onPick, signal }),
      requirements: requirementsPanel(parts),
      checks: checksPanel(parts),
      files: filesPanel(api),
      changes: changesPanel(parts),
      versions: versionsPanel({ goBack: undo, canChange }),
    },
    `tab:${id}`,
  )

  const title = h('h1.one-line', {}, id)
  const state = h('span.pill', { role: 'status' })
  const scripted = h('span.pill', { 'data-tone': 'none', title: t.demoText, hidden: true }, t.scripted)
  const cost = h('span.cost')
  const elsewhere = h('.banner', { 'data-tone': 'warning', hidden: true }, icon('info'), t.elsewhere)
  const dock = h('.dock', {}, conversation.latest, composer.element)
  const sides = h('.sides', {}, h('section.chat', { 'aria-label': t.conversation }, conversation.element, dock), tabs.element)
  const switches = { chat: button('chat', t.conversation, () => showSide('chat'), 'quiet'), app: button('desktop', t.project, () => showSide('app'), 'quiet') }
  const top = h('header.top', {}, listButton, title, state, scripted, h('.grow'), cost, undoLast, save)
  const element = h('.panel', {}, top, elsewhere, sides, h('.side-switch', {}, switches.chat, switches.app))

  function showSide(name) {
    sides.dataset.side = name
    for (const [side, it] of Object.entries(switches)) it.ariaPressed = String(side === name)
  }

  const drawPending = whenChanged((pending) => {
    dock.querySelector('.asking')?.remove()
    if (pending) composer.element.before(askingCard(pending, (body) => answer(body).then(composer.focus)))
  })

  const drawState = whenChanged((tone, name) => {
    state.dataset.tone = tone
    fill(state, h('span.dot'), t.status[tone])
    title.textContent = title.title = name
    document.title = `${t.status[tone]} · ${name} · Hutch`
    onStatus()
  })

  function update(latest) {
    run = latest
    drawState(run.pending ? 'asking' : undone && !isBusy(run) ? 'undone' : run.status, run.title)
    drawPending(run.pending)
    scripted.hidden = !run.scripted
    cost.textContent = costOf(run.usage)
    cost.title = `${run.model} · ${t.tokens(run.usage)}`
    elsewhere.hidden = run.owner !== 'other'
    stop.hidden = !isBusy(run) || run.owner === 'other'
    resume.hidden = !canChange(run) || !RESUMABLE.includes(run.status) || undone
    undoLast.disabled = !canChange(run) || run.requests.every((it) => it.undone)
    save.disabled = !run.versions.length
    composer.setHint(run.pending?.kind === 'question' ? t.answerHint : isBusy(run) ? t.steerHint : t.followUpHint)
    conversation.update(run)
    tabs.update(run)
  }

  showSide('chat')
  follow(api, signal, ({ connected, event, position, live, run: latest }) => {
    if (connected) conversation.clearLive() // A new stream repeats the output since the last event.
    if (event?.type === 'finished') undone = event.undo_to != null || Boolean(event.undo_request)
    if (event) conversation.addEvent(event, position)
    if (live) conversation.addLive(live)
    if (latest) update(latest)
  }).catch((error) => {
    const problem = h('.empty', { role: 'alert' }, icon('warning'), h('h2', {}, t.cantOpen), h('p', {}, error.message))
    fill(element, h('header.top', {}, listButton), problem)
  })
  return { element, focus: composer.focus }
}
