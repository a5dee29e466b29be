// One run: its heading, the conversation on one side and the project on the other.

import { follow, getJson, post } from './api.js'
import { askingCard } from './asking.js'
import { createComposer } from './composer.js'
import { createConversation } from './conversation.js'
import { dataPanel } from './data.js'
import { action, ask } from './dialogs.js'
import { fill, h, whenChanged } from './dom.js'
import { download } from './download.js'
import { flushDrafts } from './drafts.js'
import { changesPanel, checksPanel, requirementsPanel } from './evidence.js'
import { filesPanel } from './files.js'
import { button, icon } from './icons.js'
import { language, t } from './language.js'
import { connectModel } from './model.js'
import { nextSteps } from './next.js'
import { runParts } from './parts.js'
import { previewPanel } from './preview.js'
import { canChange, isBusy, statusLabel, toneOf } from './status.js'
import { createTabs } from './tabs.js'
import { quotation, undo, versionsPanel } from './versions.js'

function costOf({ input, output, cost }) {
  if (cost != null) return `$${cost.toFixed(cost > 0 && cost < 0.01 ? 4 : 2)}`
  return input ? t('{tokens} tokens, cost unknown', { tokens: (input + output).toLocaleString(language, { notation: 'compact' }) }) : ''
}

export function createRun({ id, listButton, limits, onStatus, open, signal }) {
  const api = `runs/${encodeURIComponent(id)}`
  const parts = runParts(api, signal)
  const conversation = createConversation({ parts, discard, signal })
  let run

  async function send(message) {
    // After the demo, a request needs a real model.
    if (run && !isBusy(run) && !(await getJson('model')).name) await connectModel()
    await post(`${api}/messages`, message)
    conversation.toEnd()
  }

  async function goBack(version) {
    const last = run.waiting.at(-1)
    if (!version && last?.in_queue) {
      const content = [quotation(last.text), h('p', {}, t('No file of the code changes.'))]
      return ask({ title: t('Undo this request?'), content, yes: t('Undo'), submit: discard })
    }
    const conflicts = (await undo(api, version))?.conflicts ?? []
    if (conflicts.length) conversation.aside('warning', t("Later edits overlap the request's, and were kept in: {paths}", { paths: conflicts.join(', ') }), 'warning')
    conversation.toEnd()
  }

  async function discard() {
    await flushDrafts()
    const hasStarted = run.position > 0
    await post(`${api}/discard`, { to_draft: true })
    if (hasStarted) await composer.reload()
    else open(null)
  }

  const stop = button('stop', t('Stop'), action(() => post(`${api}/stop`)))
  const undoLast = button('undo', t('Undo'), action(() => goBack()))
  const save = button('download', t('Download'), action(() => download(api, id, signal)))
  stop.hidden = undoLast.disabled = save.disabled = true
  const composer = createComposer({ name: id, label: t('Message'), send, limits, signal, tools: [stop] })

  function onPick(chip) {
    composer.addElement(chip)
    showSide('chat')
    composer.focus()
  }

  const preview = previewPanel({ serve: () => post(`${api}/serve`), close: () => post(`${api}/close`), isBusy, onPick, signal })
  const tabs = createTabs(
    {
      preview: { ...preview, label: t('Preview') },
      requirements: requirementsPanel(parts),
      checks: checksPanel(parts),
      files: filesPanel(api),
      data: dataPanel(api, signal),
      changes: changesPanel(parts),
      versions: versionsPanel(goBack),
    },
    `tab:${id}`,
  )

  const title = h('h1.one-line', {}, id)
  const state = h('span.pill', { role: 'status' })
  const scripted = h('span.pill', { 'data-tone': 'none', hidden: true }, t('Scripted'))
  const cost = h('span.cost.one-line')
  const elsewhere = h('.banner', { 'data-tone': 'warning', hidden: true }, icon('info'), t('Another Hutch process has this run. You can watch it here, but not change it.'))
  const next = h('.buttons.next', { role: 'group', 'aria-label': t('Next step') })
  const dock = h('.dock', {}, conversation.latest, next, composer.element)
  const sides = h('.sides', {}, h('section.chat', { 'aria-label': t('Conversation') }, conversation.element, dock), tabs.element)
  const switches = { chat: button('chat', t('Conversation'), () => showSide('chat'), 'quiet'), app: button('desktop', t('Project'), () => showSide('app'), 'quiet') }
  const top = h('header.top', {}, listButton, title, state, scripted, h('.grow'), cost, undoLast, save)
  const element = h('.panel', {}, top, elsewhere, sides, h('.side-switch', {}, switches.chat, switches.app))

  function showSide(name) {
    sides.dataset.side = name
    for (const [side, it] of Object.entries(switches)) it.ariaPressed = String(side === name)
  }

  const drawPending = whenChanged((pending) => {
    dock.querySelector('.asking')?.remove()
    switches.chat.classList.toggle('calling', Boolean(pending))
    if (pending) composer.element.before(askingCard(pending, (body) => post(`${api}/answers`, body)))
  })

  const steps = {
    resume: (changes) => post(`${api}/resume`, changes).then(conversation.toEnd),
    check: () => post(`${api}/check`).then(conversation.toEnd),
    tryApp() {
      tabs.choose('preview')
      showSide('app')
    },
  }
  const drawNext = whenChanged((ending) => fill(next, ending && nextSteps(ending, steps)))

  const drawState = whenChanged((tone, name) => {
    state.dataset.tone = tone
    fill(state, h('span.dot'), statusLabel(tone))
    title.textContent = title.title = name
    document.title = `${statusLabel(tone)} · ${name} · Hutch`
    onStatus()
  })

  function update(latest) {
    run = latest
    const hasFiles = run.versions.some((it) => it.changed)
    const unproven = run.requirements.some((it) => it.state === 'unproven')
    const hasRequest = run.waiting.length > 0 || run.requests.some((it) => !it.undone)
    drawState(toneOf(run), run.title)
    drawPending(run.pending)
    drawNext(canChange(run) && (hasRequest || hasFiles) && { tone: toneOf(run), limit: run.limit, unproven, hasFiles })
    scripted.hidden = !run.scripted
    cost.textContent = costOf(run.usage)
    cost.title = `${run.model} · ${t('{input} tokens in ({cached} cached), {output} out', run.usage)}`
    elsewhere.hidden = run.owner !== 'other'
    stop.hidden = !isBusy(run) || run.owner === 'other'
    undoLast.disabled = !canChange(run) || !hasRequest
    save.disabled = !hasFiles
    composer.setHint(isBusy(run) ? t('Steer it while it works…') : t('Ask for a change…'))
    conversation.update(run)
    tabs.update(run)
  }

  showSide('chat')
  follow(api, signal, ({ connected, event, position, live, run: latest }) => {
    if (connected) conversation.clearLive() // A new stream repeats the output since the last event.
    if (event) conversation.addEvent(event, position)
    if (live) conversation.addLive(live)
    if (latest) update(latest)
  }).catch((error) => {
    const problem = h('.empty', { role: 'alert' }, icon('warning'), h('h2', {}, t("This run can't be opened")), h('p', {}, error.message))
    problem.append(button('plus', t('New app'), () => open(null), 'primary'))
    fill(element, h('header.top', {}, listButton), problem)
  })
  return { element, focus: composer.focus }
}
