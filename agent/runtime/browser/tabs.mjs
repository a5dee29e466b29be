// Opens tabs, each in a browser context of its own, and gives up on those that hang.
import { installClock } from './clock.mjs'
import { remember } from './received.mjs'
import { Tab, VIEWPORT } from './tab.mjs'
import { cut } from './watching.mjs'

export class Tabs {
  #spare = null

  constructor(browser, onWrite) {
    Object.assign(this, { browser, onWrite })
  }

  // A new context costs a new renderer process, so an empty one is made ahead of its use.
  async warmUp() {
    await (this.#spare ??= this.#make())
  }

  // `storageState` is Playwright's: cookies and storage to start from. `clock` can be moved. The caller closes the tab.
  async open({ storageState, clock } = {}) {
    if (storageState || clock) return this.#make(storageState, clock)
    const spare = this.#spare
    this.#spare = null
    const tab = await spare?.catch(() => null)
    return tab && !tab.closed ? tab : this.#make()
  }

  // As `open`. Nobody watches a check, and what its visitors receive is searched for secrets.
  async openForCheck(options) {
    const tab = await this.open(options)
    tab.context.on('response', remember)
    await tab.stopDrawing()
    return tab
  }

  async #make(storageState, clock) {
    const context = await this.browser.newContext({ viewport: VIEWPORT, storageState })
    if (clock) await installClock(context) // Before the tab's own script, which keeps count of the timers.
    return Tab.on(await context.newPage(), { onWrite: this.onWrite, files: '/workspace' })
  }
}

// Does `work` on a tab, or on a run. If it throws or takes too long, that is closed and its report has a `failure`.
export async function withDeadline(tab, seconds, work) {
  let timer
  const overdue = new Promise((_, reject) => {
    const problem = `The page did not respond within ${seconds} s. A script may be in an endless loop.`
    timer = setTimeout(() => reject(new Error(problem)), seconds * 1000)
  })
  try {
    return await Promise.race([work(), overdue])
  } catch (error) {
    tab.report.failure = cut(error.message.split('\n')[0])
    await tab.close()
  } finally {
    clearTimeout(timer)
  }
}
