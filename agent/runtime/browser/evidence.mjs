// Decides whether a flow tells a working app from a dead page: did the app make an expectation come true?
import { examine, looksOnly, wantsNone } from './expectations.mjs'
import { needsPage } from './party.mjs'

const routeOf = (url) => url.replace(/\?[^#]*/, '')

export class Evidence {
  discriminates = false
  #misses = new Map() // For each expectation, the moments at which it was false.
  #lastGoto = null

  constructor(party, steps) {
    Object.assign(this, { party, steps })
  }

  get tab() {
    return this.party.tab
  }

  get #loads() {
    return this.party.tabs.reduce((sum, tab) => sum + tab.watcher.loads, 0)
  }

  // Looks at the later expectations, just before the action at `index`.
  async beforeAction(index) {
    const { tab, steps } = this
    if (steps[index].action === 'goto') this.#lastGoto = { index, route: routeOf(URL.parse(steps[index].value, tab.base)?.href ?? '') }
    if (this.discriminates) return
    const moment = { index, loads: this.#loads, route: routeOf(tab.page.url()) }
    const later = steps.slice(index + 1).filter(looksOnly).filter(needsPage)
    await Promise.all(later.map(async (step) => {
      const misses = this.#misses.get(step) ?? []
      // Once the app has had to change something for `expect` to hold, a second miss adds nothing.
      if (!wantsNone(step) && misses.some((miss) => !miss.echo)) return
      const seen = await this.#examine(step).catch(() => null)
      if (seen && !seen.holds) this.#misses.set(step, [...misses, { ...moment, ...seen }])
    }))
  }

  async #examine(step) {
    return examine(this.tab, this.party.placeholders.inStep(step))
  }

  held(step, { seen, shows }) {
    if (shows || step.action === 'download') this.discriminates = true
    if (seen && !seen.echo) this.discriminates ||= (this.#misses.get(step) ?? []).some((miss) => this.#counts(step, miss))
  }

  #counts(step, miss) {
    // Any load empties the fields, as when a form has no handler.
    if (miss.echo && miss.loads !== this.#loads) return false
    if (!wantsNone(step)) return true
    // Things also go when the visitor types over them, goes to another page, or lands on an error page.
    const left = this.#lastGoto?.index >= miss.index && this.#lastGoto.route !== miss.route
    return !miss.editable && !(miss.echo && step.value != null) && !left && !(this.tab.report.status >= 400)
  }
}
