// Decides whether `expect`, `expect_gone` and `expect_style` hold.
import { textPattern } from './page_text.mjs'
import { LONG_TIMERS } from './tab.mjs'
import { describeMissing, match, quoted, until } from './targets.mjs'

export const looksOnly = (step) => step.action.startsWith('expect')

async function statesOf(tab, step) {
  if (!step.role && !step.name) return tab.page.evaluate((step) => window.__hutch.examine(window.__hutch.pageElements(), step), step)
  const states = (await match(tab, step))?.states ?? []
  // An alert() is closed at once, but the visitor has read it.
  const readsDialogs = step.action === 'expect' && !step.within && (!step.role || /alert|dialog/.test(step.role))
  const says = (message) => [step.name, step.value].every((text) => !text || textPattern(text, 'word').test(message))
  return [...states, ...(readsDialogs ? tab.watcher.said.filter(says) : []).map((actual) => ({ met: true, actual }))]
}

// One look. `echo` says that the answer rests on what the visitor entered, and not on what the app did.
export async function examine(tab, step) {
  const states = await statesOf(tab, step)
  const met = states.filter((state) => state.met)
  const deciding = met.length ? met : states
  return {
    holds: (step.action === 'expect_gone') === (met.length === 0),
    echo: deciding.length > 0 && deciding.every((state) => state.echo),
    editable: met.length > 0 && met.every((state) => state.editable),
    actual: deciding.map((state) => state.actual),
  }
}

// Waits until the expectation holds, and gives what `examine` gave. Throws with what was there instead.
export async function expectation(tab, step) {
  const gone = step.action === 'expect_gone'
  let last
  const held = await until(tab, async () => {
    // Anything is absent from a page that is still loading. A message may be brief, so `expect` waits for no timer.
    await tab.settle({ timers: gone ? LONG_TIMERS : 0 })
    last = await examine(tab, step)
    if (gone && last.holds) {
      tab.stir()
      await tab.settle({ timers: LONG_TIMERS })
      last = await examine(tab, step)
    }
    return last.holds && (!gone || tab.state.rendered) && last
  })
  if (held) return held
  if (gone) throw new Error(last.holds ? 'the page shows nothing at all' : `it is still there: ${quoted(last.actual)}`)
  throw new Error(last.actual.length ? `found ${quoted(last.actual)} instead` : await describeMissing(tab, step))
}
