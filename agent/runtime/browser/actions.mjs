// Carries out one step on a tab.
import { expectation, looksOnly } from './expectations.mjs'
import { select, tick, type } from './fields.mjs'
import { drag, point, scroll } from './pointer.mjs'
import { LONG_TIMERS } from './tab.mjs'
import { find, identify, until } from './targets.mjs'
import { download, upload } from './transfers.mjs'

function goto(tab, _, { value }) {
  const url = URL.parse(value, tab.base)
  if (!['http:', 'https:'].includes(url?.protocol)) throw new Error('that is not a path or an http address')
  tab.typedAddress = url.href
  return tab.navigate((options) => tab.page.goto(url.href, options))
}

async function viewport(tab, _, { value }) {
  const [width, height] = value.match(/\d+/g).map(Number)
  await tab.resize({ width, height })
  await tab.page.evaluate(() => new Promise(requestAnimationFrame)) // The resize event comes with the next frame.
}

async function dismiss(tab, target) {
  await point(tab, target)
  if (!(await until(tab, async () => !tab.watcher.cancels))) throw new Error("the click opened no confirm() or prompt(). For the app's own dialog, click its Cancel button")
}

const ACTIONS = {
  click: (tab, target, { isInner }) => point(tab, target, 'click', isInner),
  double_click: (tab, target) => point(tab, target, 'dblclick'),
  hover: (tab, target) => point(tab, target, 'hover'),
  press: (tab, target, { value }) => (target ? target.press(value, { timeout: tab.timeout, noWaitAfter: true }) : tab.page.keyboard.press(value)),
  reload: (tab) => tab.navigate((options) => tab.page.reload(options)),
  check: tick,
  uncheck: tick,
  type,
  select,
  drag,
  scroll,
  dismiss,
  upload,
  download,
  goto,
  viewport,
}

export const acts = (step) => Object.hasOwn(ACTIONS, step.action)
const navigates = (step) => ['goto', 'reload'].includes(step.action)

// Playwright's message is a log of all its tries. The last reason in it is the useful part.
function explain(error) {
  const lines = error.message.replace(/\x1b\[\d+m/g, '').split('\n')
  const reason = lines.findLast((line) => /element is (not|outside)|intercepts pointer events/.test(line))
  return new Error(reason?.replace(/^[\s-]+/, '') ?? lines[0].replace(/^\w+\.\w+: (Error: )?/, ''))
}

// Does a step when the page is ready for it, and throws if it fails. Gives {step} with the target as it was
// identified, and for an expectation {seen} too. `before` is called just before an action.
// It does not wait for the action's effects: the next step does, and so does `tab.settle()`.
// With `strict`, typing fails if the field does not take the text.
export async function perform(tab, step, options = {}) {
  try {
    return await carryOut(tab, step, options)
  } catch (error) {
    const { unanswered } = tab.watcher
    throw unanswered ? new Error(`${error.message.slice(0, 450)}. The app was still waiting for ${unanswered}`) : error
  }
}

async function carryOut(tab, step, { before = () => {}, identifies = false, strict = false }) {
  if (looksOnly(step)) return { step, seen: await expectation(tab, step) }
  if (step.action === 'wait') return find(tab, step, 3 * tab.timeout).then(() => ({ step }))
  // Leaving the page would lose a save that the app has put off.
  await tab.settle(navigates(step) ? { timers: LONG_TIMERS } : {})
  const targeted = (step.role || step.name) && !navigates(step) && step.action !== 'viewport'
  const found = targeted ? await find(tab, step) : null
  const [done] = await Promise.all([found && identifies ? identify(tab, step, found) : step, before()])
  tab.watcher.beginAction({ answer: step.action.endsWith('click') ? step.value : null, cancels: step.action === 'dismiss' })
  if (step.action !== 'reload') tab.typedAddress = null
  const page = tab.page
  try {
    await ACTIONS[step.action](tab, found?.target, { ...step, strict, isInner: found?.isInner })
  } catch (error) {
    // A popup's own button may close it before Playwright has finished the click.
    if (!page.isClosed() || tab.page === page || tab.closed) throw explain(error)
  } finally {
    tab.watcher.cancels = false
    if (!navigates(step)) tab.stir()
  }
  return { step: done }
}
