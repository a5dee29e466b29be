// The conversation, built from a run's events, with the live output at its end.

import { action } from './dialogs.js'
import { fill, h, whenChanged } from './dom.js'
import { button, icon, iconButton, spinner } from './icons.js'
import { N_, t, tn } from './language.js'
import { elementChip, splitElements } from './picked.js'
import { isBusy, statusLabel, toneOf } from './status.js'
import { createStep, pictureButton } from './steps.js'

const LIVE_OUTPUT_CHARACTERS = 4000
const NEAR_END_PX = 48
const ENDING_ICONS = { passed: 'check', interrupted: 'stop', failed: 'close' }
const ROLES = { 'product-manager': N_('Product manager'), architect: N_('Architect'), engineer: N_('Engineer'), tester: N_('Tester'), reviewer: N_('Reviewer') }
const ANSWERS = { yes: N_('You allowed it.'), always: N_('You allowed all of this kind.'), no: N_('You refused it.') }

function endingCard(tone, reason) {
  const title = h('b', {}, icon(ENDING_ICONS[tone] ?? 'warning'), statusLabel(tone))
  return h('.ending-card', { 'data-tone': tone }, title, reason && h('p', {}, reason))
}

export function createConversation({ parts, discard, signal }) {
  const log = h('.log', { role: 'log', 'aria-label': t('Conversation') })
  const streamed = h('.streamed', { hidden: true })
  const output = h('pre')
  const outputBox = h('.live-output', { hidden: true }, output)
  const doing = h('span.one-line')
  const activity = h('.activity', { hidden: true }, spinner(), doing)
  const waiting = h('.thread')
  const ending = h('.thread')
  const content = h('div', {}, log, h('.thread', {}, streamed, outputBox, activity), waiting, ending)
  const scroller = h('.scroller', { tabindex: 0, onscroll }, content)
  const latest = Object.assign(iconButton('down', t('Go to the latest'), () => setFollowing(true)), { hidden: true })
  latest.classList.add('latest')

  const calls = new Map()
  const steps = new Map()
  const notes = []
  const refusedHosts = new Set()
  /** For each message that the model has not been given: is it in the log already? Steering enters it on delivery. */
  const undelivered = []
  let working = false
  let following = true
  let lastTop = 0
  let setup = ''
  let run, asked, lastEnding

  function setFollowing(on) {
    following = latest.hidden = on
    if (on) scroller.scrollTop = scroller.scrollHeight
  }

  function onscroll() {
    const { scrollTop, scrollHeight, clientHeight } = scroller
    if (scrollHeight - scrollTop - clientHeight < NEAR_END_PX) following = latest.hidden = true
    else if (scrollTop < lastTop) setFollowing(false)
    lastTop = scrollTop
  }

  const growth = new ResizeObserver(() => setFollowing(following))
  for (const it of [content, scroller]) growth.observe(it)
  log.addEventListener('click', ({ target }) => target.closest('summary') && (following = false))

  // Markdown costs a call for each reply, so a reply is plain text until it comes near the screen.
  const nearScreen = new IntersectionObserver(
    (entries) => {
      for (const { target } of entries.filter((it) => it.isIntersecting)) {
        const done = () => nearScreen.unobserve(target)
        parts.show(target, 'text', { position: target.dataset.position }).then(done, () => {})
      }
    },
    { root: scroller, rootMargin: '800px' },
  )
  signal.addEventListener('abort', () => [growth, nearScreen].forEach((it) => it.disconnect()))

  function message({ text, attachments = [] }, note) {
    const attached = attachments.map(({ name, pictures }) =>
      pictures?.length ? pictureButton(parts.picture(pictures[0].path, name)) : h('.chip', {}, icon('file'), h('span.one-line', {}, name)),
    )
    const { words, descriptions } = splitElements(text)
    const chips = h('.chips', {}, attached, descriptions.map((it) => elementChip(it)))
    return h('.from-user', {}, chips, words && h('.bubble', {}, words), note && h('small', {}, icon('clock'), note))
  }

  const aside = (mark, text, tone = 'none') => log.append(h('.aside', { 'data-tone': tone }, icon(mark), h('span.grow', {}, text)))

  const folded = (mark, title, text) => h('details.folded', {}, h('summary.aside', {}, icon(mark), title), h('p', {}, text))

  function accept(sent, atOnce) {
    undelivered.push(atOnce)
    if (atOnce) log.append(message(sent))
  }

  function addStep(step) {
    if (!log.lastChild?.matches('.tool-steps')) log.append(h('.tool-steps'))
    log.lastChild.append(step.element)
  }

  function clearLive() {
    streamed.textContent = output.textContent = setup = ''
    streamed.hidden = outputBox.hidden = true
  }

  function endSteps() {
    for (const step of steps.values()) step.finish({ interrupted: true })
    steps.clear()
    clearLive()
  }

  const handlers = {
    started(event) {
      endSteps()
      working = true
      if (event.request) accept({ text: event.request, attachments: event.attachments }, !undelivered.includes(false))
    },
    sent: (event) => accept(event, !working && !undelivered.includes(false)),
    prompted(event) {
      if (event.by === 'user' && !undelivered.shift()) log.append(message(event))
      if (event.briefs_tester) aside('shield', t('A tester who has not seen the code now tries the app.'), 'working')
      if (event.by === 'hutch') notes.push(event.text)
    },
    withdrawn() {
      undelivered.pop()
      aside('undo', t('The last request was withdrawn before any work on it.'), 'working')
    },
    replied({ conversation, reply }, position) {
      clearLive()
      for (const call of reply.calls) calls.set(`${conversation} ${call.id}`, call.arguments)
      if (!reply.text.trim()) return
      const text = h('div', { 'data-position': position }, h('.streamed', {}, reply.text))
      log.append(h('.from-model', {}, conversation !== 'main' && h('small', {}, t(ROLES[conversation] ?? conversation)), text))
      nearScreen.observe(text)
    },
    discarded: clearLive,
    call_started(event) {
      const key = `${event.conversation} ${event.call_id}`
      steps.set(key, createStep(event, calls.get(key) ?? {}, notes.splice(0), parts))
      addStep(steps.get(key))
    },
    call_finished({ conversation, outcome }) {
      const key = `${conversation} ${outcome.call_id}`
      steps.get(key)?.finish(outcome)
      steps.delete(key)
      clearLive()
    },
    asked: (event) => (asked = event),
    answered({ choice, text }) {
      if (asked.kind === 'approval') return aside('shield', `${t(ANSWERS[choice])} ${text}`)
      if (asked.kind === 'question') aside('question', asked.text, 'working')
      else log.append(folded('list', choice ? t('You accepted the plan.') : t('You asked for another plan.'), asked.text))
      if (text) log.append(message({ text }))
      if (asked.kind === 'plan' && !choice) endSteps() // A plan that the user sends back has not failed.
    },
    noticed({ text, kind }) {
      if (kind !== 'retry') return aside('info', text)
      const earlier = log.lastChild?.matches('.retries') ? log.removeChild(log.lastChild).dataset.count : 0
      const count = Number(earlier) + 1
      const notice = folded('reload', tn('The model did not answer. Hutch tried again.', 'The model did not answer. Hutch tried again {count} times.', count), text)
      notice.classList.add('retries')
      log.appendChild(notice).dataset.count = count
    },
    egress({ allowed, host, rule }) {
      if (allowed || !rule || refusedHosts.has(host)) return
      refusedHosts.add(host)
      aside('globe', t('The sandbox was not allowed to reach {host}.', { host }), 'warning')
    },
    checked({ checks, proofs }) {
      clearLive()
      const count = checks.filter((it) => it.status === 'failed').length + proofs.filter((it) => it.state === 'failed').length
      if (count) aside('warning', tn('{count} check failed.', '{count} checks failed.', count), 'failed')
    },
    checkpointed({ cause, undone_request: request, undone_to: step, code_paths: edited }) {
      if (cause === 'outside' && edited?.length) aside('edit', `${t('Edited by hand')} · ${edited.join(', ')}`)
      if (cause === 'undo') aside('undo', request ? t('Request {number} was undone.', { number: request }) : t('The files are back at step {step}.', { step }), 'working')
    },
    finished({ status, reason, changed_since: changed, undo_to: step, undo_request: request }) {
      endSteps()
      working = false
      if (request || step != null) return // Its checkpoint tells of an undo.
      lastEnding = log.appendChild(endingCard(toneOf({ status, changed_since: changed }), reason))
    },
  }

  const drawWaiting = whenChanged((messages, note, canDiscard) => {
    fill(waiting, messages.map((it) => message(it, note)))
    for (const it of waiting.children) it.classList.add('waiting')
    if (canDiscard) waiting.lastChild.append(button('close', t('Take out of the queue'), action(discard), 'quiet'))
  })

  // The journal has no ending for a run that was killed or could not start, nor for the files after an undo.
  const drawEnding = whenChanged((tone, reason) => fill(ending, tone && endingCard(tone, reason)))

  function drawEnd() {
    if (!run) return
    const queued = run.status === 'queued'
    activity.hidden = !queued && (run.status !== 'working' || Boolean(run.pending) || !streamed.hidden || (steps.size > 0 && !setup))
    doing.textContent = queued ? t('Waiting for another run to end. Place in the queue: {place}', { place: run.queue_position ?? 1 }) : setup || t('Working…')
    const isWorking = run.status === 'working'
    const onlyQueued = !isWorking && run.waiting.some((it) => it.in_queue) // What the journal has can't be taken out.
    drawWaiting(run.waiting.slice(undelivered.filter(Boolean).length), isWorking ? t('The model reads this before its next step') : t('Waits until the work goes on'), onlyQueued)
    const isTold = log.lastChild === lastEnding && lastEnding.dataset.tone === toneOf(run) && lastEnding.lastChild.textContent === run.reason
    drawEnding(!isBusy(run) && !isTold && toneOf(run), run.reason)
  }

  return {
    element: scroller,
    latest,
    toEnd: () => setFollowing(true),
    addEvent(event, position) {
      handlers[event.type]?.(event, position)
      drawEnd()
    },
    addLive({ kind, text }) {
      if (kind === 'setup') setup = text
      if (kind === 'check') setup = t('Checking: {name}', { name: text })
      if (kind === 'text') streamed.append(text)
      // A server writes at any time. Its output belongs to the step in hand only while there is one.
      if (kind === 'output' && steps.size) output.textContent = (output.textContent + text).slice(-LIVE_OUTPUT_CHARACTERS)
      streamed.hidden = !streamed.textContent
      outputBox.hidden = !output.textContent.trim()
      drawEnd()
    },
    update(latestRun) {
      run = latestRun
      if (run.status !== 'working') endSteps() // A killed run has no event that ends it.
      drawEnd()
    },
    aside,
    clearLive,
  }
}
