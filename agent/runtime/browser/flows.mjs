// The operations that play a list of steps: in empty browsers, or in those that the model keeps using.
import { existsSync, rmSync } from 'node:fs'
import { setTimeout as pause } from 'node:timers/promises'
import { Evidence } from './evidence.mjs'
import { App, FIRST, Party, needsPage } from './party.mjs'
import { Probe } from './probe.mjs'
import { restoreStart, saveStart } from './starts.mjs'
import { Tabs, withDeadline } from './tabs.mjs'
import { cut } from './watching.mjs'

/** @typedef {import('./party.mjs').Step} Step */

// Cookies and storage are kept in a file as well, so that they outlive this process.
const STORAGE = '/tmp/hutch-browser-storage.json'
const MOST = { console: 20, errors: 20, refusals: 20, dialogs: 20, other_ports: 20, requests: 400 }
/** @type {Party | null} */
let kept = null
/** @type {Map<number, (request: any) => Promise<object>>} How each run goes on once the host has restarted the servers. */
const paused = new Map()

/** One list of steps, and how far it has come. */
class Run {
  /** @type {Record<string, any>} */
  report = { steps: [] }
  /** @type {Evidence | null} */
  evidence = null
  /** @type {Probe | null} */
  probe = null

  /** The first `start` steps are those of a named start. @param {Party} party @param {Step[]} steps */
  constructor(party, steps, start = 0) {
    this.party = party
    this.steps = steps
    this.start = start
    party.expect(steps)
  }

  close() {
    return this.party.close()
  }

  /** Does the steps up to `end`, or until one fails. Gives whether all held. */
  async playUntil(end = this.steps.length) {
    const { party, report, evidence, probe } = this
    for (let index = report.steps.length; index < end; index++) {
      const step = this.steps[index]
      const isOwn = index >= this.start
      if (needsPage(step)) await party.arrive(true) // A page that can't be loaded is no fault of the step.
      const before = () => party.tab?.base && Promise.all([evidence?.beforeAction(index), isOwn && probe?.beforeAction(party.tab, index)])
      try {
        const strict = !this.steps[index + 1]?.action.startsWith('expect') // That is how a field's limit is proven.
        const done = await party.take(step, { before, strict, identifies: Boolean(evidence) })
        if (isOwn) evidence?.held(step, done)
        report.steps.push({ ...done.step, call: undefined })
      } catch (error) {
        party.tab?.requireOpen()
        report.failed_action = { index, problem: cut(error.message, 600) }
        break
      }
    }
    return !report.failed_action
  }

  /** The present visitor's page, with what went wrong for any of them. */
  result() {
    const { party } = this
    const lists = Object.entries(MOST).map(([list, most]) => [list, party.tabs.flatMap((tab) => tab.report[list]).slice(0, most)])
    return {
      ...party.tab?.report,
      url: party.tab?.report.url || cut(party.app.url),
      ...Object.fromEntries(lists),
      ...this.report,
      answers: party.answers.slice(-20),
      visitors: [...new Set([party.name, ...party.visitors.keys()])],
      discriminates: this.evidence?.discriminates ?? false,
    }
  }
}

/** Plays on a tab that the caller has loaded and keeps. Gives whether all held. @param {any} tab @param {Step[]} steps */
export async function playSteps(tab, steps) {
  const others = new Tabs(tab.context.browser(), tab.watcher.onWrite)
  const party = new Party(new App({ url: tab.base }), async ({ clock }) => (party.tabs.length ? others.openForCheck({ clock }) : tab))
  const run = new Run(party, steps)
  try {
    await run.playUntil()
  } finally {
    await Promise.all(party.tabs.filter((other) => other !== tab).map((other) => other.close()))
  }
  await tab.settle()
  Object.assign(tab.report, run.report)
  return !run.report.failed_action
}

/**
 * Plays to the end, or to `request.pause`: the place after a `restart`, from which `resume` goes on.
 * @param {Run} run @param {any} request
 * @param {{ first?: () => Promise<unknown>, alongside?: () => unknown, last?: (result: any) => Promise<unknown> }} hooks
 */
async function visit(run, request, { first, ...hooks } = {}) {
  const { party } = run
  const comeBack = await withDeadline(run, request.seconds, async () => {
    await first?.()
    const held = await run.playUntil(request.pause ?? undefined)
    if (held && request.pause) return party.stepOut()
    const tab = held ? (await party.arrive()).tab : party.tab
    if (!tab?.base) return
    await tab.settle()
    await Promise.all([tab.describe({ pictureLimit: request.picture_limit, screens: request.screens }), hooks.alongside?.()])
  })
  if (comeBack) {
    paused.set(request.run, (next) => visit(run, next, { ...hooks, first: next.abandon ? () => Promise.reject(new Error('')) : comeBack }))
    return { url: '', paused: true }
  }
  const result = run.result()
  await hooks.last?.(result)
  return result
}

/** @param {Tabs} _tabs @param {any} request */
export function resume(_tabs, request) {
  const goOn = paused.get(request.run)
  if (!goOn) throw new Error('It ended while the servers restarted.')
  paused.delete(request.run)
  return goOn(request)
}

/** @param {Tabs} tabs @param {any} request */
export function play(tabs, request) {
  const party = new Party(new App(request), (options) => tabs.openForCheck(options))
  party.quiet = request.quiet
  const run = new Run(party, request.actions, request.start)
  run.evidence = new Evidence(party, request.actions)
  run.probe = request.probe ? new Probe(request.actions) : null
  async function first() {
    if (!request.restore) return
    await restoreStart(request.restore, party)
    run.report.steps = request.actions.slice(0, request.start)
  }
  /** @param {any} result */
  async function last(result) {
    const held = !result.failure && !result.failed_action
    if (held && request.save) await saveStart(request.save, party).catch(() => {})
    if (held && run.probe && party.tab?.base) result.probe = await run.probe.finish(party.tab)
    await party.close()
  }
  return visit(run, request, { first, alongside: () => void tabs.warmUp(), last })
}

/** @param {Tabs} tabs */
function openRemembering(tabs, clock = false) {
  if (!existsSync(STORAGE)) return tabs.open({ clock })
  return tabs.open({ clock, storageState: STORAGE }).catch(() => {
    rmSync(STORAGE, { force: true, recursive: true })
    return tabs.open({ clock })
  })
}

// Whether a page answers at all. An edit may have sent it into an endless loop since the last call.
function responds(/** @type {any} */ tab) {
  const answer = tab.page.evaluate(() => true).catch(() => !tab.page.isClosed())
  return !tab.closed && Promise.race([answer, pause(5000, false)])
}

/** With `empty`, the visitors so far leave, and nothing of theirs is kept. @param {Tabs} tabs @param {any} request */
export async function browse(tabs, request) {
  if (kept && (request.empty || (await Promise.all(kept.tabs.map(responds))).includes(false))) {
    await kept.close()
    kept = null
  }
  if (!kept && !request.url) return { url: '', no_page: true }
  if (request.empty) rmSync(STORAGE, { force: true, recursive: true })
  kept ??= new Party(new App(request), ({ name, clock }) => (name === FIRST ? openRemembering(tabs, clock) : tabs.open({ clock })))
  const party = kept
  Object.assign(party.app, new App({ ...request, url: request.url ?? party.app.url }))
  party.answers = []
  for (const tab of party.tabs) {
    tab.watcher.forget()
    tab.stir()
    if (request.url) tab.base = undefined
  }
  const first = async () => request.url && party.clock.reset(party.tabs.map((tab) => tab.context))
  const alongside = () => party.visitors.get(FIRST)?.tab.context.storageState({ path: STORAGE, indexedDB: true }).catch(() => {})
  return visit(new Run(party, request.actions), request, { first, alongside })
}

/** A context of its own, with a copy of the storage: a second tab could change the kept page through storage events. */
export function view(/** @type {Tabs} */ tabs, /** @type {any} */ request) {
  const party = new Party(new App(request), () => openRemembering(tabs))
  return visit(new Run(party, []), request, { last: () => party.close() })
}
