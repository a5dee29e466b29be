// The steps that use the pointer: clicking, dragging and scrolling.
import { find } from './targets.mjs'

/** @typedef {import('./tab.mjs').Tab} Tab */
/** @typedef {import('playwright-core').Locator} Locator */
/** @typedef {{ x: number, y: number }} Point */
/** @typedef {Point & { width: number, height: number }} Box */

/** Lets the page draw, and so hear of a scroll or a new size. @param {Tab} tab */
export const nextFrame = (tab) => tab.page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))))

/** A toast stays for as long as the pointer rests on it. @param {Tab} tab */
export const releaseToasts = (tab) => tab.page.mouse.move(0, 0)

/**
 * Playwright waits for a control to be still, enabled and on top. A visitor waits as well, and then clicks all the same,
 * unless the control is truly disabled or a dialog is in the way.
 * @param {Tab} tab @param {Pick<Locator, 'evaluate' | 'click' | 'dblclick' | 'hover'>} target A locator or a handle.
 * @param {'click' | 'dblclick' | 'hover'} how
 * @param {boolean} mayBeInner False if the target is known not to be the input inside a library's widget.
 */
export async function point(tab, target, how = 'click', mayBeInner = true) {
  const options = { timeout: tab.timeout, noWaitAfter: true }
  const aim = () => target.evaluate((element) => ({ ...window.__hutch.aim(element), dead: Boolean(element.closest('button:disabled, :is(input, select, textarea):disabled')) }))
  const force = (/** @type {{ position: Point }} */ { position }) => target[how]({ ...options, position, force: true })
  const isInner = mayBeInner && (await target.evaluate((element) => window.__hutch.widgetOf(element) !== element))
  const first = isInner && (await aim())
  if (first && first.cover === 'part' && !first.dead) return force(first)
  try {
    await target[how](options)
  } catch (error) {
    const { name, message } = /** @type {Error} */ (error)
    // Playwright's log ends in a wait for the page, with no refusal, if the click was made.
    if (name !== 'TimeoutError' || /performing \w+ action(?![^]*retrying)/.test(message)) throw error
    const last = await aim()
    if (last.dead || last.cover === 'layer') throw error
    if (last.cover !== 'toast') return force(last)
    await releaseToasts(tab)
    await target[how]({ ...options, timeout: 2 * tab.timeout })
  }
}

/** @param {Pick<Locator, 'boundingBox'>} element @returns {Promise<Box>} */
async function boxOf(element) {
  const box = await element.boundingBox()
  if (!box) throw new Error('what is dragged, or its drop target, is no longer shown')
  return box
}

/**
 * Real pointer moves serve both kinds of dragging. Libraries want a small move first, and a frame after each.
 * @param {Tab} tab @param {Locator} target @param {{ value: string }} step
 */
export async function drag(tab, target, { value }) {
  const { mouse } = tab.page
  const goal = await find(tab, { action: 'drag', name: value }).catch((error) => {
    throw new Error(`for the drop target, ${error.message}`)
  })
  const zone = await goal.target.elementHandle()
  await point(tab, target, 'hover')
  const box = await boxOf(target)
  const from = { x: box.x + box.width / 2, y: box.y + box.height / 2 }
  await mouse.down()
  try {
    await mouse.move(from.x + 8, from.y + 8, { steps: 2 })
    await nextFrame(tab)
    const size = await zone.evaluate((/** @type {Element} */ element) => window.__hutch.dropPoint(element))
    // In a frame, the page's own coordinates start at the frame's corner.
    const [outer, inner] = [await boxOf(zone), await zone.evaluate((/** @type {Element} */ element) => element.getBoundingClientRect().toJSON())]
    const to = { ...size, x: size.x + outer.x - inner.x, y: size.y + outer.y - inner.y }
    // A sortable list swaps two items only when the pointer is past the middle.
    /** @type {(axis: 'x' | 'y', size: number) => number} */
    const past = (axis, size) => to[axis] + (Math.abs(to[axis] - from[axis]) > size / 2 ? Math.sign(to[axis] - from[axis]) * size / 4 : 0)
    for (const place of [to, { x: past('x', to.width), y: past('y', to.height) }]) {
      await mouse.move(place.x, place.y, { steps: 4 })
      await nextFrame(tab)
    }
  } finally {
    await mouse.up()
  }
}

/** @param {Tab} tab @param {Locator | undefined} target @param {{ value?: string }} step */
export async function scroll(tab, target, { value }) {
  if (!target) await tab.page.evaluate((/** @type {string | undefined} */ place) => window.__hutch.scroll(null, place), value)
  else if (value) await target.evaluate((element, place) => window.__hutch.scroll(element, place), value)
  else await target.evaluate((element) => element.scrollIntoView({ block: 'center', behavior: 'instant' }))
  await nextFrame(tab)
}
