// The operation behind exploring: does some steps on a page that is kept for it, and lists what can be done next.
import { setTimeout as pause } from 'node:timers/promises'
import { perform } from './actions.mjs'
import { playSteps } from './flows.mjs'
import { hasNoRoute, isSuspect } from './missing_routes.mjs'
import { controls } from './page_controls.mjs'
import { fingerprint, finishTransitions, instrument } from './page_effects.mjs'
import { summarise } from './page_summary.mjs'
import { watchText } from './page_translation.mjs'
import { LONG_TIMERS, VIEWPORT } from './tab.mjs'
import { withDeadline } from './tabs.mjs'
import { upload } from './transfers.mjs'
import { cut, isOwn } from './watching.mjs'

const TIMERS = 1000
const SLOW_SAVE = 15_000
const IN_PAGE = `if (!window.__hutchEffects) {
  (${instrument})();
  (${watchText})();
  Object.assign(__hutchEffects, { stringify: JSON.stringify, ${[controls, fingerprint, finishTransitions, summarise].map((it) => `${it.name}: ${it}`)} })
}`
let kept = null

async function open(tabs, { url, actions, hurries, trees }) {
  const [tab] = await Promise.all([tabs.openForCheck(), kept?.tab.close()])
  const visitor = (kept = { tab, trees, named: new Set(), posted: false, refused: [], threw: false, typed: new Set(), unrouted: [] })
  await tab.context.addInitScript(IN_PAGE)
  tab.context.on('response', (response) => {
    if (response.request().isNavigationRequest()) visitor.posted = response.request().method() !== 'GET'
    if (isSuspect(response)) visitor.unrouted.push(hasNoRoute(tab.context.request, response, visitor.typed).then((none) => none && cut(response.url(), 300), () => false))
  })
  for (const { value } of actions) if (value) visitor.typed.add(value.toLowerCase())
  tab.page.on('filechooser', () => {}) // With a listener, a file dialog does not hold up the page.
  return async () => {
    tab.skipsTimers = hurries && !actions.length // A flow may expect what shows only until a timer fires.
    await tab.load(url)
    tabs.warmUp()
    const held = await playSteps(tab, actions)
    tab.skipsTimers = hurries
    return held
  }
}

// The browser's own page for a load that failed. Nothing more will come of it.
const isErrorPage = (tab) => tab.page.url().startsWith('chrome-error:')

const endTransitions = (tab) => tab.page.evaluate((hurries) => window.__hutchEffects.finishTransitions(hurries), tab.skipsTimers)

async function settle(tab, timers = TIMERS) {
  if (isErrorPage(tab)) return
  await endTransitions(tab).catch(() => {}) // Each of their frames would be computed during the wait.
  tab.stir()
  await tab.settle({ timers })
  // On a busy machine a save, or a page that is being compiled, takes longer than the tab waits.
  const isAwaited = (sent) => isOwn(sent.url()) && (sent.method() !== 'GET' || sent.url().includes('_rsc='))
  const slow = [...tab.watcher.pending].filter(([sent, time]) => isAwaited(sent) && Date.now() - time < SLOW_SAVE)
  while (slow.some(([sent, time]) => tab.watcher.pending.has(sent) && Date.now() - time < SLOW_SAVE)) await pause(20)
  if (isErrorPage(tab)) return
  if (!slow.length && !(await endTransitions(tab).catch(() => true))) return
  tab.stir()
  await tab.settle({ timers })
}

// Gives where to point at the control, or null if a visitor could not use it.
async function reach(tab, { target }) {
  for (let tries = 0; ; tries++) {
    const found = await tab.page.evaluate((wanted) => window.__hutchEffects.controls(wanted), target)
    if (found && (found.file || !(found.hidden || found.covered))) return found
    if (tries === 3) return null
    if (found?.hidden) await tab.page.mouse.move(found.point.x, found.point.y)
    else await pause(50 * 2 ** tries)
    await settle(tab)
  }
}

const reached = (tab) => tab.page.evaluateHandle(() => window.__hutchEffects.element)
const AT_ONCE = { force: true, timeout: 5000 }

/**
 * Opens a list or a calendar and takes an entry that is not yet chosen: a list's first, or a calendar's `value`th from
 * its end, as the past is often refused. A popup with no entries is closed again.
 */
async function choose(tab, found, { value }) {
  await tab.page.evaluate(() => {
    const { descendants, hasBox } = window.__hutch
    const entries = () => descendants(document.documentElement).filter((one) => one.matches('[role=option], [role=gridcell]') && hasBox(one))
    const earlier = new Set(entries())
    window.__hutchEffects.newEntries = () => entries().filter((one) => !earlier.has(one))
  })
  await ACTIONS.click(tab, found)
  await settle(tab, 0)
  const point = await tab.page.evaluate((fromEnd) => {
    const TAKEN = '[aria-selected=true], [data-state=checked], [aria-disabled=true], :disabled'
    const free = (window.__hutchEffects.newEntries?.() ?? []).filter((one) => one.textContent.trim() && !one.matches(TAKEN) && !one.querySelector(TAKEN))
    const entry = free[0]?.role === 'gridcell' ? free[Math.max(0, free.length - fromEnd)] : free[0]
    entry?.scrollIntoViewIfNeeded()
    const box = entry?.getBoundingClientRect()
    return box && { x: box.x + box.width / 2, y: box.y + box.height / 2 }
  }, Number(value))
  if (point) await ACTIONS.click(tab, { point }).then(() => settle(tab, 0))
  if (await tab.page.evaluate(() => window.__hutchEffects.element?.isConnected && window.__hutchEffects.element.ariaExpanded === 'true')) await tab.page.keyboard.press('Escape')
}

const ACTIONS = {
  choose,
  translate: (tab) => tab.page.evaluate(() => window.__hutchEffects.translate()),
  click: (tab, { point }) => tab.page.mouse.click(point.x, point.y),
  double_click: (tab, { point }) => tab.page.mouse.dblclick(point.x, point.y),
  hover: (tab, { point }) => tab.page.mouse.move(point.x, point.y),
  select: async (tab, _, { value }) => (await reached(tab)).selectOption({ label: value }, AT_ONCE),
  upload: async (tab, _, step) => upload(tab, await reached(tab), step),
  async type(tab, _, { value }) {
    kept.typed.add(value.toLowerCase())
    await (await reached(tab)).fill(value, AT_ONCE)
    await tab.page.keyboard.up('Shift') // Filling presses no key, and some pages listen only for keys.
  },
  async press(tab, found, { value }) {
    if (found) await tab.page.evaluate(() => window.__hutchEffects.element.focus())
    // A key would press the button that has the focus.
    if (!found && value !== 'Escape') await tab.page.evaluate(() => document.activeElement?.blur())
    await tab.page.keyboard.press(value)
  },
  async narrow(tab, _, __, result) {
    await perform(tab, { action: 'viewport', value: '390x800' })
    await settle(tab)
    result.overflows = await tab.page.evaluate(() => document.documentElement.scrollWidth > innerWidth + 1)
    await perform(tab, { action: 'viewport', value: `${VIEWPORT.width}x${VIEWPORT.height}` })
  },
  goto: (tab, _, step) => perform(tab, step),
  reload: (tab, _, step) => perform(tab, step),
}

function hasEffect(before, after) {
  if (!before || !after || before.draws || before.route !== after.route || before.markup !== after.markup) return true
  // A form with no code behind it loads the same page again, which empties its fields.
  return before.load === after.load && (before.values !== after.values || before.signs !== after.signs)
}

// Says whether every step could be done.
async function take(tab, steps, result) {
  for (const [index, step] of steps.entries()) {
    const isLast = index === steps.length - 1
    const address = tab.page.url()
    try {
      const found = step.control && (await reach(tab, step.control))
      if (step.control && !found) return false
      const before = isLast && (await tab.page.evaluate(() => (window.__hutchEffects.markText(), window.__hutchEffects.fingerprint())).catch(() => null))
      tab.watcher.beginAction({ answer: 'Sample note' })
      await ACTIONS[step.action](tab, found, step, result)
      // Typing starts debounces and little else, and the step after it has its own wait.
      if (isLast || step.action !== 'type') await settle(tab)
      if (!isLast) continue
      const after = await tab.page.evaluate(() => window.__hutchEffects.fingerprint()).catch(() => null)
      Object.assign(result, { effect: hasEffect(before, after), moved: tab.page.url() !== address, held_text: after?.heldText })
    } catch {
      return false
    }
  }
  return true
}

// A walk needs the accessibility tree only for its controls' names, so that is read only when there is a new one.
async function readPage({ tab, trees, named }, pictureLimit) {
  // As one text, since Playwright is slow to pass on many small values.
  const found = JSON.parse(await tab.page.evaluate(async () => {
    const effects = window.__hutchEffects
    return effects ? effects.stringify({ ...effects.controls(), ...(await effects.summarise()) }) : '{"controls": []}'
  }))
  const known = named.size
  for (const { kind, target } of found.controls) named.add(`${kind} ${target.name.replace(/\d+/g, '') || target.place}`)
  await tab.describe({ pictureLimit, readsTree: trees && named.size > known })
  return found
}

export async function survey(tabs, request) {
  const load = request.start && (await open(tabs, request.start))
  const visitor = kept
  if (!visitor || visitor.tab.closed) return { visit: { url: '' }, missed: true }
  const { tab } = visitor
  const result = {}
  await withDeadline(tab, request.seconds, async () => {
    const loaded = load ? await load() : true
    if (load) await settle(tab)
    result.missed = !(loaded && (await take(tab, request.steps, result)))
    if (tab.page.isClosed() && !tab.closed) return // The app closed its own window.
    if (request.closes) await settle(tab, LONG_TIMERS)
    // A page that is empty while it loads is not a blank one.
    if (request.closes && tab.state?.blank && !isErrorPage(tab)) await tab.page.waitForFunction(() => !window.__hutch.inspect().blank, null, { timeout: 4000 }).catch(() => {})
    const read = () => readPage(visitor, request.picture_limit)
    // A page that is leaving, or is the browser's own error page, may not be readable.
    const found = await read().catch(() => settle(tab).then(read)).catch(() => ({ unreadable: true }))
    tab.requireOpen()
    const unrouted = (await Promise.all(visitor.unrouted.splice(0))).filter(Boolean).slice(0, 5)
    Object.assign(result, found, { posted: visitor.posted, unrouted })
  })
  const visit = tab.report
  tab.watcher.forget()
  // An overlay outlasts the error that it shows, and that error is judged by itself.
  visitor.threw ||= visit.errors.length > 0
  if (visitor.threw) visit.overlay = ''
  // A script that was refused at the start explains an error many steps later.
  const refused = visit.requests.filter((one) => ['script', 'stylesheet'].includes(one.kind) && !isOwn(one.url))
  visit.requests.push(...visitor.refused)
  visitor.refused = [...new Map([...visitor.refused, ...refused].map((one) => [one.url, one])).values()].slice(0, 40)
  if (request.closes) await tab.close()
  return { ...result, visit }
}
