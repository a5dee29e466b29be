// Finds the element that a step names. A step is {action, role, name, within, value}.
// Open shadow roots and visible frames are searched too. Of several matches, an action takes the first.
import { setTimeout as pause } from 'node:timers/promises'
import { textPattern } from './page_text.mjs'
import { isInView } from './tree.mjs'

const SLOW_SERVER = 30_000
const ARIA_HIDDEN = '[aria-hidden=true], [aria-hidden=true] *'

// Lets a locator search by name in the page, so that it finds its element again after a re-render.
export function registerEngine(selectors) {
  return selectors.register('named', () => ({
    queryAll: (_, query) => window.__hutch?.named(...JSON.parse(decodeURIComponent(query))) ?? [],
    query(root, query) {
      return this.queryAll(root, query)[0]
    },
  }))
}

// Playwright sends its code to a page at the first search, once for each of two worlds. That can overlap the page's load.
export const prepareSearch = (page) => Promise.allSettled([page.locator(':root').count(), page.locator(':root').evaluateAll(() => {})])

// The ways to read a step's target, the most exact first. Each has a locator, and what to ask of its elements.
// One with a `fit` is a search by name, which the page can do faster without its locator.
function ways(frame, step) {
  const { action, role, name } = step
  const loose = action === 'expect_count' ? 'whole' : action.startsWith('expect') ? 'word' : 'part'
  const byTextAlone = () => {
    const fits = ['exact', loose, ...(['type', 'select', 'check', 'uncheck'].includes(action) ? ['beside'] : [])]
    const query = (fit) => encodeURIComponent(JSON.stringify([step, fit])).replaceAll("'", '%27')
    return fits.map((fit) => ({ locator: frame.locator(`named=${query(fit)}`), fit }))
  }
  // "Edit [2]" is the second of the matches, and "combobox [2]" the second with that role.
  const [, , rest, place] = name?.match(/^(['"]?)(.*?)\1\s*\[([1-9]\d*)\]$/s) ?? []
  const nth = (target) => ways(frame, { ...step, ...target, place: Number(place) }).map((way) => ({ step: { ...step, ...target, place: Number(place) }, ...way }))
  const asRole = place && !role && /^[a-z]+$/.test(rest) ? nth({ role: rest, name: null }) : []
  // A text that is expected may itself end in a number in brackets.
  const numbered = [...asRole, ...(place && (role || (rest && !action.startsWith('expect'))) ? nth({ name: rest }) : [])]
  if (!role) return [...byTextAlone(), ...numbered]
  const withRole = (options) => {
    const exposed = frame.getByRole(role, options)
    const found = role === 'img' && !options ? exposed.or(frame.locator('canvas')) : exposed
    // A dialog hides the page from screen readers, but what is behind it has not gone.
    return action.startsWith('expect') ? found.or(frame.getByRole(role, { ...options, includeHidden: true }).and(frame.locator(ARIA_HIDDEN))) : found
  }
  if (!name) return [{ locator: withRole() }]
  const byName = (fit) => ({ locator: withRole({ name: textPattern(name, fit) }) })
  // A list item or a paragraph has text but no name.
  const byText = (text) => ({ locator: withRole(), text })
  // A list that renders only the options in view may give the role to invisible copies.
  const unmarked = role === 'option' && action === 'click' ? byTextAlone() : []
  return [byName('exact'), byText('exact'), byName(loose), byText(loose), ...numbered, ...unmarked]
}

export async function* framesOf(tab) {
  for (const frame of tab.page.frames()) if (!frame.parentFrame() || (await isInView(frame))) yield frame
}

// One look, with no waiting. Gives {target, count, exact, isInner, states} for the best way that matches, or null.
export async function match(tab, step) {
  for await (const frame of framesOf(tab)) {
    for (const [rank, { locator, ...how }] of ways(frame, step).entries()) {
      const asked = { step, ...how }
      const look = how.fit ? frame.evaluate((asked) => window.__hutch?.narrow(null, asked), asked) : locator.evaluateAll((all, asked) => window.__hutch?.narrow(all, asked), asked)
      const { index, ...found } = (await look) ?? {}
      if (found.count) return { ...found, target: locator.nth(index), exact: rank === 0 }
    }
  }
  return null
}

// Asks again until `look` gives something, and gives null when the time is up. A busy machine gets a last look.
export async function until(tab, look, timeout = tab.timeout) {
  const start = Date.now()
  let end = start + timeout
  for (let delay = 10; ; delay = Math.min(2 * delay, 100)) {
    // A slow answer is not a wrong one: a dev server compiles a route when it is first asked for.
    if (tab.watcher.unanswered) end = Math.max(end, Math.min(Date.now() + timeout, start + SLOW_SERVER))
    const late = Date.now() > end
    tab.requireOpen()
    const found = await look().catch((error) => {
      // A navigation can take the page away in the middle of a look.
      if (late) throw error
    })
    if (found || late) return found || null
    await pause(delay)
  }
}

// Waits for the step's target, and gives what `match` gives. Throws if there is none.
export async function find(tab, step, timeout) {
  let hovered = false
  let covered = null
  const look = async () => {
    const seen = await match(tab, step)
    if (seen?.exact || !step.within || hovered) return seen
    // A row may show its buttons only under the pointer.
    const row = await match(tab, { action: 'hover', name: step.within })
    if (!row) return seen
    await row.target.hover({ timeout: 1000 }).catch(() => {})
    hovered = true
    return match(tab, step)
  }
  const found = await until(tab, async () => {
    const seen = await look()
    // A near match behind a dialog must not be taken for the control that the dialog is about to show.
    const isDoubtful = seen && !seen.exact && step.action !== 'wait'
    covered = isDoubtful && (await seen.target.evaluate((element) => window.__hutch.aim(element).cover === 'layer', null, { timeout: 1000 }).catch(() => false)) ? seen : null
    return covered ? null : seen
  }, timeout)
  if (!found && !covered) throw new Error(await describeMissing(tab, step))
  return found ?? covered
}

export function quoted(texts, most = 5) {
  const all = [...new Set(texts)].map((text) => JSON.stringify(text))
  return [...all.slice(0, most), ...(all.length > most ? ['…'] : [])].join(', ')
}

export async function describeMissing(tab, step) {
  const lines = await tab.page.evaluate((step) => window.__hutch.linesLike(step), step).catch(() => [])
  if (!lines) return `nothing visible has the text ${quoted([step.within])}`
  const behind = step.role && !step.action.startsWith('expect') && (await match(tab, { ...step, action: 'expect', value: null }).catch(() => null))
  if (behind) return 'it is behind an open dialog, menu or list. Close that first'
  const faded = step.role && step.action.startsWith('expect') && (await match(tab, { ...step, action: 'hover', value: null }).catch(() => null))
  if (faded) return 'it is in the page, but a visitor does not see it now. It may show under the pointer: hover first'
  if (step.role && !step.within) {
    const others = (await tab.page.getByRole(step.role).all()).slice(0, 5)
    const names = await Promise.all(others.map((other) => nameLine(other).catch(() => '')))
    if (names.length) return `nothing visible matches. With that role: ${names.join('; ')}`
  }
  const [, role, number] = (!step.role && step.name?.match(/^([a-z]+)\s*\[(\d+)\]/)) || []
  if (role && (await tab.page.getByRole(role).count()) >= Number(number)) {
    return `nothing visible has that text. For the element with that role, write ${role} '[${number}]', and then any value after a colon`
  }
  const place = step.within ? 'That part of the page' : 'The page'
  return `nothing visible matches. ${place} ${lines.length ? `shows ${quoted(lines)}` : 'shows no text'}`
}

const firstLine = async (target) => (await target.ariaSnapshot({ timeout: 10_000 })).split('\n')[0].replace(/^- |:$/g, '').slice(0, 300)

async function nameLine(target) {
  const [line, implied] = await Promise.all([firstLine(target), target.evaluate((element) => window.__hutch.impliedName(element))])
  return implied && !/^'?\w+ "/.test(line) ? line.replace(/\w+/, (role) => `${role} ${quoted([implied])}`) : line
}

// The step with the role and name of the element that it found, if those lead to that element and no other.
export async function identify(tab, step, found) {
  if (step.role && step.name && found.exact) return step
  try {
    const [, role, name] = (await firstLine(found.target)).match(/^'?(\w+) ("(?:[^"\\]|\\.)*")/)
    const named = { ...step, role, name: JSON.parse(name) }
    // A count, a time or an id in the name may be another one next time.
    const numbers = (text) => String(text?.match(/\d+/g) ?? '')
    if (numbers(named.name) !== numbers(step.name)) return step
    const again = await match(tab, named)
    return again?.exact && again.count === 1 && (await again.target.and(found.target).count()) ? named : step
  } catch {
    return step // It has no role or no name.
  }
}
