// The steps that set a field: typing, choosing, ticking and moving a slider.
import { nextFrame, point } from './pointer.mjs'
import { quoted, until } from './targets.mjs'

/** @typedef {import('./tab.mjs').Tab} Tab */
/** @typedef {import('playwright-core').Frame} Frame */
/** @typedef {import('playwright-core').Locator} Locator */
/** @typedef {{ action: string, value: string, strict?: boolean }} Step */
/** @typedef {HTMLInputElement & { labels: NodeListOf<HTMLLabelElement> }} Box */

/**
 * Whether a field that holds `held` took `typed`. It may change the case, and add or drop spaces and punctuation.
 * @param {string} typed @param {string} held
 */
export function took(typed, held) {
  if (typed.trim() && Number.isFinite(Number(typed)) && Number.isFinite(Number(held))) return Number(typed) === Number(held) || (!/^-/.test(typed) && held.startsWith('+'))
  const [wanted, there] = [typed, held].map((text) => text.normalize('NFKC').toLowerCase().match(/[\p{L}\p{N}]/gu) ?? [])
  return there.reduce((found, letter) => found + Number(letter === wanted[found]), 0) >= wanted.length
}

/** Keys move a slider in the app's own steps, where the pointer would be a pixel off. @type {(tab: Tab, target: Locator, value: string) => Promise<void>} */
async function slide(tab, target, value) {
  // As it moves, its caption may change and the app may render it anew. Its place among the sliders stays.
  const sliders = /** @type {Frame} */ (await (await target.elementHandle()).ownerFrame()).locator('[role=slider]')
  const thumb = sliders.nth(await sliders.evaluateAll((all, one) => all.indexOf(one), await target.elementHandle()))
  const read = () => thumb.evaluate((/** @type {HTMLInputElement} */ element) => Number(element.ariaValueNow ?? element.value))
  const goal = Number(value)
  let now = await read()
  for (const [up, down] of [['PageUp', 'PageDown'], ['ArrowUp', 'ArrowDown'], ['ArrowRight', 'ArrowLeft']]) {
    const side = Math.sign(goal - now)
    while (side && Math.sign(goal - now) === side) {
      const from = now
      await thumb.press(side > 0 ? up : down)
      if ((await read()) === from) await nextFrame(tab)
      if ((now = await read()) === from) break
    }
  }
  if (now !== goal) throw new Error(`it can't be set to ${quoted([value])}: it ${await thumb.evaluate((element) => window.__hutch.noteOn(element))}`)
}

/** A `strict` step fails if the field does not take the text. @param {Tab} tab @param {Locator | undefined} target @param {Step} step */
export async function type(tab, target, { value, strict }) {
  if (!target) return tab.page.keyboard.type(value)
  const field = await target.elementHandle({ timeout: tab.timeout })
  const kind = await field.evaluate((/** @type {HTMLInputElement} */ element) => (element.matches('input') ? element.type : element.role))
  if (kind === 'slider') return slide(tab, target, value)
  const refusal = async (/** @type {string} */ what) => new Error([what, await field.evaluate((element) => window.__hutch.takes(element))].filter(Boolean).join(': it takes '))
  const byKeys = kind === 'number' && Number.isNaN(Number(value))
  // A date in another form would empty the field, and the app's complaint would then prove the wrong thing.
  /** @type {(element: Element, text: string) => boolean} */
  const isKept = (element, text) => Object.assign(element.cloneNode(), { value: text }).value !== ''
  if (/^(date|time|month|week)/.test(kind ?? '') && value.trim() && !(await field.evaluate(isKept, value.trim()))) throw await refusal(`the field can't hold ${quoted([value])}`)
  await target.fill(byKeys ? '' : value, { timeout: tab.timeout })
  if (byKeys) await tab.page.keyboard.type(value)
  // Filling presses no key, and some pages listen only for keys.
  await tab.page.keyboard.up('Shift')
  if (!strict) return
  // A field that has gone, or has passed the focus on, has done something with the text.
  const read = () => field.evaluate((/** @type {HTMLInputElement} */ element) => (element.matches(':focus') ? (element.value ?? element.innerText) : null)).catch(() => null)
  /** @type {string | null} */
  let held = ''
  if (await until(tab, async () => (held = await read()) === null || took(value, held))) return
  const { message } = await refusal(`the field holds ${quoted([held.slice(0, 100)])} in place of the text`)
  throw new Error(`${message}. If that is meant, make the next step an expectation`)
}

/** @type {(tab: Tab, target: Locator, value: string) => Promise<void>} */
async function selectInPopup(tab, target, value) {
  const field = await target.elementHandle()
  const frame = /** @type {Frame} */ (await field.ownerFrame())
  if (await field.evaluate((element) => window.__hutch.beforeOpening(element))) await point(tab, target)
  const labels = () => frame.evaluate(() => window.__hutch.optionLabels())
  const option = async (/** @type {string} */ fit) => (await frame.evaluateHandle(([label, fit]) => window.__hutch.option(label, fit), [value, fit])).asElement()
  const scrolled = async (/** @type {boolean} */ toTop) => {
    const moved = await frame.evaluate((toTop) => window.__hutch.scrollOptions(toTop), toTop)
    await nextFrame(tab)
    return moved
  }
  const offered = []
  const search = async () => {
    for (const fit of ['exact', 'part']) {
      for (let page = 0; page < 200; page++) {
        const found = await option(fit)
        if (found) return found
        offered.push(...(await labels()))
        if (!(await scrolled(page === 0)) && page > 0) break
      }
    }
    return null
  }
  tab.stir()
  await tab.settle()
  const isSearchable = () => frame.evaluate(() => /** @type {Element} */ (document.activeElement).matches('input:read-write'))
  if (!(await option('exact')) && (await isSearchable())) {
    offered.push(...(await labels()))
    await frame.locator('input:focus').fill(value)
    tab.stir()
    await tab.settle()
  }
  const found = await until(tab, search)
  if (found) return found.click({ timeout: tab.timeout })
  if (!offered.length) throw new Error('it showed no options')
  await tab.page.keyboard.press('Escape') // The open list would be in the way of the next step.
  throw new Error(`it has no such option, only ${quoted(offered, 20)}`)
}

/** @param {Tab} tab @param {Locator} target @param {Step} step */
export async function select(tab, target, { value }) {
  const labels = () => target.evaluate((/** @type {HTMLSelectElement} */ field) => field.options && [...field.options].map((option) => [option.label, option.value]))
  if (!(await labels())) return selectInPopup(tab, target, value)
  const offered = await until(tab, async () => (await labels()).flat().includes(value))
  if (!offered) throw new Error(`it has no such option, only ${quoted((await labels()).map(([label]) => label), 20)}`)
  await target.selectOption(value, { timeout: tab.timeout })
}

/**
 * Playwright's own check() fails when the app answers late, or moves the ticked row away.
 * @param {Tab} tab @param {Locator} target @param {Step} step
 */
export async function tick(tab, target, { action }) {
  const { checked, behindLabel } = await target.evaluate((/** @type {Box} */ box) => {
    const { x, y, width, height } = box.getBoundingClientRect()
    const reachable = width > 1 && /** @type {Document | ShadowRoot} */ (box.getRootNode()).elementFromPoint(x + width / 2, y + height / 2) === box
    return { checked: box.checked ?? box.ariaChecked === 'true', behindLabel: !reachable && box.labels?.length > 0 && !box.disabled }
  })
  if (checked === (action === 'check')) return
  await point(tab, behindLabel ? await target.evaluateHandle((/** @type {Box} */ box) => box.labels[0]) : target)
}
