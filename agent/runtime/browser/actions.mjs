// Carries out one step on a tab.
import { expectation, looksOnly } from './expectations.mjs'
import { LONG_TIMERS } from './tab.mjs'
import { find, identify, quoted, until } from './targets.mjs'
import { download, upload } from './transfers.mjs'

async function type(tab, target, { value }) {
  if (!target) return tab.page.keyboard.type(value)
  await target.fill(value, { timeout: tab.timeout })
  // Filling presses no key, and some pages listen only for keys.
  await tab.page.keyboard.up('Shift')
}

async function select(tab, target, { value }) {
  const labels = () => target.evaluate((field) => field.options && [...field.options].map((option) => [option.label, option.value]))
  if (!(await labels())) {
    await target.click({ timeout: tab.timeout })
    return (await find(tab, { action: 'click', role: 'option', name: value })).target.click({ timeout: tab.timeout })
  }
  const offered = await until(tab, async () => (await labels()).flat().includes(value))
  if (!offered) throw new Error(`it has no such option, only ${quoted((await labels()).map(([label]) => label))}`)
  await target.selectOption(value, { timeout: tab.timeout })
}

// Playwright's own check() fails when the app answers late, or moves the ticked row away.
async function tick(tab, target, { action }) {
  const { checked, behindLabel } = await target.evaluate((box) => {
    const { x, y, width, height } = box.getBoundingClientRect()
    const reachable = width > 1 && box.getRootNode().elementFromPoint(x + width / 2, y + height / 2) === box
    return { checked: box.checked ?? box.ariaChecked === 'true', behindLabel: !reachable && box.labels?.length > 0 && !box.disabled }
  })
  if (checked === (action === 'check')) return
  if (!behindLabel) return target.click({ timeout: tab.timeout })
  await (await target.evaluateHandle((box) => box.labels[0])).click({ timeout: tab.timeout })
}

// Real pointer moves serve both kinds of dragging. Libraries want a small move first, and a frame after each.
async function drag(tab, target, { value }) {
  const { mouse } = tab.page
  const goal = await find(tab, { action: 'drag', name: value }).catch((error) => {
    throw new Error(`for the drop target, ${error.message}`)
  })
  const zone = await goal.target.elementHandle()
  const frame = () => tab.page.evaluate(() => new Promise(requestAnimationFrame))
  await target.hover({ timeout: tab.timeout })
  const box = await target.boundingBox()
  const from = { x: box.x + box.width / 2, y: box.y + box.height / 2 }
  await mouse.down()
  try {
    await mouse.move(from.x + 8, from.y + 8, { steps: 2 })
    await frame()
    const to = await zone.evaluate((element) => window.__hutch.dropPoint(element))
    // A sortable list swaps two items only when the pointer is past the middle.
    const past = (axis, size) => to[axis] + (Math.abs(to[axis] - from[axis]) > size / 2 ? Math.sign(to[axis] - from[axis]) * size / 4 : 0)
    for (const point of [to, { x: past('x', to.width), y: past('y', to.height) }]) {
      await mouse.move(point.x, point.y, { steps: 4 })
      await frame()
    }
  } finally {
    await mouse.up()
  }
}

function goto(tab, _, { value }) {
  const url = URL.parse(value, tab.base)
  if (!['http:', 'https:'].includes(url?.protocol)) throw new Error('that is not a path or an http address')
  return tab.navigate((options) => tab.page.goto(url.href, options))
}

async function viewport(tab, _, { value }) {
  const [width, height] = value.match(/\d+/g).map(Number)
  await tab.page.setViewportSize({ width, height })
  await tab.page.evaluate(() => new Promise(requestAnimationFrame)) // The resize event comes with the next frame.
}

const ACTIONS = {
  click: (tab, target) => target.click({ timeout: tab.timeout, noWaitAfter: true }),
  double_click: (tab, target) => target.dblclick({ timeout: tab.timeout }),
  hover: (tab, target) => target.hover({ timeout: tab.timeout }),
  press: (tab, target, { value }) => (target ? target.press(value, { timeout: tab.timeout, noWaitAfter: true }) : tab.page.keyboard.press(value)),
  reload: (tab) => tab.navigate((options) => tab.page.reload(options)),
  check: tick,
  uncheck: tick,
  type,
  select,
  drag,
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
export async function perform(tab, step, { before = () => {}, identifies = false } = {}) {
  if (looksOnly(step)) return { step, seen: await expectation(tab, step) }
  if (step.action === 'wait') return find(tab, step, 3 * tab.timeout).then(() => ({ step }))
  // Leaving the page would lose a save that the app has put off.
  await tab.settle(navigates(step) ? { timers: LONG_TIMERS } : {})
  const targeted = (step.role || step.name) && !navigates(step) && step.action !== 'viewport'
  const found = targeted ? await find(tab, step) : null
  const [done] = await Promise.all([found && identifies ? identify(tab, step, found) : step, before()])
  Object.assign(tab.watcher, { said: [], answer: step.action.endsWith('click') ? step.value : null })
  const page = tab.page
  try {
    await ACTIONS[step.action](tab, found?.target, step)
  } catch (error) {
    // A popup's own button may close it before Playwright has finished the click.
    if (!page.isClosed() || tab.page === page || tab.closed) throw explain(error)
  } finally {
    if (!navigates(step)) tab.stir()
  }
  return { step: done }
}
