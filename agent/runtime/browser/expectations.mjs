// Decides whether an expectation holds.
// `expect_gone` fails on a validation message since the last action, or on a toast with exactly that first line, unless
// an `expect` saw it first. Of several matches, any one may meet an expectation.
import { textPattern } from './page_text.mjs'
import { nextFrame, releaseToasts } from './pointer.mjs'
import { LONG_TIMERS } from './tab.mjs'
import { describeMissing, framesOf, match, quoted, until } from './targets.mjs'

/** @typedef {import('./tab.mjs').Tab} Tab */
/** @typedef {{ action: string, role?: string, name?: string, within?: string, value?: string }} Step */
/**
 * `echo` says that the answer rests on what the visitor did, and not on what the app did. `problem` says what was there.
 * @typedef {{ holds: boolean, echo?: boolean, editable?: boolean, inToast?: boolean, problem?: string }} Seen
 */

/** @param {Step} step */
export const looksOnly = (step) => step.action.startsWith('expect')
/** @param {Step} step */
export const wantsNone = (step) => step.action === 'expect_gone' || (step.action === 'expect_count' && Number(step.value) === 0)

/** A dialog, a toast or a validation bubble may have gone, but the visitor has read it. @type {(tab: Tab, step: Step) => any[]} */
function messagesFor(tab, step) {
  if (step.within || (step.role && !/alert|dialog|status/.test(step.role))) return []
  const says = (/** @type {string} */ message) => [step.name, step.value].every((text) => !text || textPattern(text, 'word').test(message))
  const messages = tab.watcher.said.filter(({ kind, text }) => says(text) && (kind === 'dialog' || !/dialog/.test(step.role ?? '')))
  if (step.action === 'expect') return messages
  // Waiting for "Saved" to fade would prove that it was never said. "Milk was deleted" may well name what is gone.
  const denies = ({ kind, title }) => kind === 'validation' || (title && textPattern(step.value ?? step.name ?? '', 'exact').test(title))
  return step.action === 'expect_gone' ? messages.filter((message) => !message.expected && denies(message)) : []
}

/** @type {(tab: Tab, step: Step) => Promise<Seen>} */
async function examineTarget(tab, step) {
  const onPage = () => tab.page.evaluate((step) => window.__hutch.examine(window.__hutch.pageElements(), step), step)
  const shown = step.role || step.name ? ((await match(tab, step))?.states ?? []) : await onPage()
  const states = [...shown, ...messagesFor(tab, step).map(({ text }) => ({ met: true, actual: text }))]
  const met = states.filter((state) => state.met)
  const deciding = met.length ? met : states
  const actual = quoted(deciding.map((state) => state.actual))
  const gone = step.action === 'expect_gone'
  return {
    holds: gone === (met.length === 0),
    echo: deciding.length > 0 && deciding.every((state) => state.echo),
    editable: met.length > 0 && met.every((state) => state.editable),
    inToast: gone && met.length > 0 && met.every((state) => state.inToast),
    problem: gone ? `${shown.some((state) => state.met) ? 'it is still there' : 'it was shown'}: ${actual}` : actual && `found ${actual} instead`,
  }
}

/** @type {(tab: Tab, step: Step) => Promise<Seen>} */
async function examineCount(tab, step) {
  const { count = 0, states = [] } = (await match(tab, { ...step, value: null })) ?? {}
  const problem = count ? `found ${count}: ${quoted(states.map((state) => state.actual.slice(0, 60)), 8)}` : `found 0: ${await describeMissing(tab, step)}`
  return { holds: count === Number(step.value), echo: states.some((state) => state.echo), problem }
}

/** @type {(tab: Tab, step: Step) => Promise<Seen>} */
async function examineOrder(tab, step) {
  const texts = step.value.split('|').map((text) => text.trim())
  let order = []
  if (step.role || step.name) order = (await match(tab, { ...step, value: null, texts }))?.order ?? []
  else {
    for await (const frame of framesOf(tab)) {
      if (order.length >= texts.length) break
      const found = await frame.evaluate(([texts, within]) => window.__hutch?.orderOf(texts, null, within) ?? [], [texts, step.within])
      if (found.length > order.length) order = found
    }
  }
  const missing = texts.filter((text) => !order.includes(text))
  const problem = missing.length ? `these are not shown there: ${quoted(missing)}` : `the order is ${order.join(' | ')}`
  return { holds: order.join('|') === texts.join('|'), problem }
}

/**
 * A path must be the whole path, and `*` is any text. The query and the fragment count only as far as they are given.
 * Other text may be anywhere after the host.
 * @param {string} address @param {string} wanted
 */
function isAddress(address, wanted) {
  const decoded = (/** @type {string} */ text) => new URLSearchParams(`a=${text.replace(/[&+]/g, encodeURIComponent)}`).get('a')
  const pattern = (/** @type {string} */ text) => decoded(text).replace(/[^\w*]/g, (sign) => (sign < '\x80' ? `\\${sign}` : sign)).replaceAll('*', '.+')
  const fits = (/** @type {string} */ actual, /** @type {string} */ given) => new RegExp(`^${pattern(given)}$`).test(decoded(actual))
  const url = new URL(address)
  if (!/^(\/|https?:)/.test(wanted)) return new RegExp(pattern(wanted)).test(decoded(url.href.slice(url.origin.length)))
  const goal = URL.parse(wanted, url)
  if (!goal || goal.origin !== url.origin) return false
  // A router may keep its path in the fragment.
  const [here, there] = [url, goal].map((one) => (one.hash.startsWith('#/') ? new URL(one.origin + one.hash.slice(1)) : one))
  const path = (/** @type {URL} */ one) => one.pathname.replace(/\/$/, '')
  const hasQuery = [...there.searchParams].every(([key, value]) => here.searchParams.getAll(key).some((one) => fits(one, value)))
  return fits(path(here), path(there)) && hasQuery && (!there.hash || fits(here.hash, there.hash))
}

/** @type {Record<string, (tab: Tab, step: Step) => Seen | Promise<Seen>>} */
const EXAMINERS = {
  expect_count: examineCount,
  expect_order: examineOrder,
  expect_url(tab, { value }) {
    const address = tab.page.url()
    return { holds: isAddress(address, value.trim()), echo: address === tab.typedAddress, problem: `the address is ${address}` }
  },
  expect_clipboard({ watcher: { copied } }, { value }) {
    const problem = copied ? `the clipboard holds ${quoted([copied.text.slice(0, 200)])}` : 'nothing was copied'
    return { holds: Boolean(copied?.text) && (!value || textPattern(value, 'word').test(copied.text)), echo: copied?.echo, problem }
  },
}

/** @type {(tab: Tab, step: Step) => Promise<Seen>} */
const look = async (tab, step) => (EXAMINERS[step.action] ?? examineTarget)(tab, step)

/** The first of the step's elements that may fade in once it is scrolled to. @type {(tab: Tab, step: Step) => Promise<any>} */
async function unrevealed(tab, step) {
  const names = step.action === 'expect_order' ? step.value.split('|').map((name) => ({ action: 'expect', name })) : [step]
  for (const one of names.filter(({ role, name }) => role || name)) {
    const found = await match(tab, { ...one, value: null, unrevealed: true })
    if (found) return found.target
  }
  return null
}

/** The steps whose elements were in the page before an action, and only had not been scrolled to. @type {WeakSet<Step>} */
const thereAlready = new WeakSet()

/** One look, before an action. @type {(tab: Tab, step: Step) => Promise<Seen>} */
export async function examine(tab, step) {
  const seen = await look(tab, step)
  if (!seen.holds && (await unrevealed(tab, step))) thereAlready.add(step)
  return seen
}

/** Scrolls to the step's elements that fade in, as a reader would. Says whether there were any. @type {(tab: Tab, step: Step) => Promise<boolean>} */
async function reveal(tab, step) {
  let screens = 0
  for (let target; screens < 30 && (target = await unrevealed(tab, step)); screens++) {
    const element = await target.elementHandle()
    await element.evaluate((one) => window.__hutch.scrollTo(one))
    await nextFrame(tab)
    tab.stir()
    await until(tab, () => element.evaluate((one) => window.__hutch.isShown(one)), 1000)
  }
  return screens > 0
}

/** Waits until the expectation holds, and throws with what was there instead. @type {(tab: Tab, step: Step) => Promise<Seen>} */
export async function expectation(tab, step) {
  // Anything is absent from a page that is still loading, and a count may be right on its way to a wrong one.
  // A message may be brief, so `expect` waits for no timer.
  const lasting = !['expect', 'expect_style', 'expect_clipboard'].includes(step.action)
  const counts = ['expect_gone', 'expect_count'].includes(step.action)
  let last
  let scrolled = false
  const attempt = async () => {
    await tab.settle({ timers: lasting ? LONG_TIMERS : 0 })
    last = await look(tab, step)
    if ((counts || !last.holds) && (await reveal(tab, step))) [scrolled, last] = [true, await look(tab, step)]
    if (lasting && last.holds) {
      tab.stir()
      await tab.settle({ timers: LONG_TIMERS })
      last = await look(tab, step)
    }
    return last.holds && (!wantsNone(step) || tab.state.rendered)
  }
  // A toast lasts about as long as a step waits, which would leave the verdict to chance.
  if ((await until(tab, attempt)) || (last.inToast && (await releaseToasts(tab).then(() => until(tab, attempt, 2 * tab.timeout))))) {
    for (const message of step.action === 'expect' ? messagesFor(tab, step) : []) message.expected = true
    return { ...last, echo: Boolean(last.echo) || (scrolled && thereAlready.has(step)) }
  }
  throw new Error(last.holds ? 'the page shows nothing at all' : last.problem || (await describeMissing(tab, step)))
}
