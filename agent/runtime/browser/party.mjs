// The visitors of one flow, each in a browser of their own, and the steps that are about more than one page.
import { perform } from './actions.mjs'
import { Clock } from './clock.mjs'
import { Inbox } from './mail.mjs'
import { Placeholders } from './placeholders.mjs'
import { Requests } from './requests.mjs'
import { LONG_TIMERS } from './tab.mjs'
import { prepareSearch } from './targets.mjs'
import { isOwn } from './watching.mjs'

/**
 * @typedef {{ action: string, role?: string | null, name?: string | null, within?: string | null,
 *   value?: string | null, call?: import('./requests.mjs').Call }} Step
 * @typedef {import('./tab.mjs').Tab} Tab
 * @typedef {{ tab: Tab, headers: Record<string, string> }} Visitor
 * @typedef {(options: { name: string, clock: boolean, storageState?: object }) => Promise<Tab>} Opener
 */

export const FIRST = 'me'
const MOST_VISITORS = 6
const WITHOUT_PAGE = ['as', 'request', 'clock', 'restart', 'remember', 'expect_mail']
export const needsPage = (/** @type {Step} */ step) => !WITHOUT_PAGE.includes(step.action)

/** Where the app is. `ports` are its servers on this machine, and `clockFile` moves their time. */
export class App {
  /** @param {{ url: string, ports?: number[], inbox?: string | null, clockFile?: string | null }} place */
  constructor({ url, ports = [], inbox = null, clockFile = null }) {
    this.url = url
    this.ports = ports
    this.inbox = inbox
    this.clockFile = clockFile
  }

  /** @param {URL} url */
  has(url) {
    return /^https?:$/.test(url.protocol) && isOwn(url.href) && (url.origin === new URL(this.url).origin || this.ports.includes(Number(url.port)))
  }
}

export class Party {
  /** @type {Map<string, Visitor>} */
  visitors = new Map()
  name = FIRST
  /** @type {string[]} What requests answered, and the mail that was read. */
  answers = []
  /** How long the network must be silent after a visitor's first load, in ms. */
  quiet = 0
  /** Whether visitors get a page as they arrive. An API needs none. */
  usesPages = true
  /** Whether pages get a clock that can be moved. One that comes after the page hides its timers from the tab. */
  usesClock = false
  #usesRoles = false
  placeholders = new Placeholders()

  /** @param {App} app @param {Opener} open */
  constructor(app, open) {
    this.app = app
    this.open = open
    this.clock = new Clock(app)
    this.inbox = new Inbox(app)
    this.requests = new Requests(app, this.placeholders)
  }

  /** Gets ready for these steps. @param {Step[]} steps */
  expect(steps) {
    this.usesPages = this.tabs.some((tab) => tab.base) || steps.some(needsPage) || !steps.some((step) => step.action === 'request')
    this.#usesRoles = steps.some((step) => step.role)
    this.usesClock ||= steps.some((step) => step.action === 'clock')
  }

  get tabs() {
    return [...this.visitors.values()].map(({ tab }) => tab)
  }

  /** The present visitor's, once they have arrived. */
  get tab() {
    return this.visitors.get(this.name)?.tab
  }

  /** The present visitor. Nobody arrives before a step needs them, so a flow can set the clock first. */
  async arrive(withPage = this.usesPages, /** @type {object | undefined} */ storageState = undefined) {
    let visitor = this.visitors.get(this.name)
    if (!visitor) {
      if (this.visitors.size >= MOST_VISITORS) throw new Error(`a flow has at most ${MOST_VISITORS} visitors`)
      visitor = { tab: await this.open({ name: this.name, clock: this.usesClock, storageState }), headers: {} }
      this.visitors.set(this.name, visitor)
      this.requests.watch(visitor)
      if (this.clock.offset) await this.clock.show(visitor.tab.context)
    }
    if (withPage && !visitor.tab.base) {
      if (this.#usesRoles) visitor.tab.page.once('domcontentloaded', prepareSearch)
      await visitor.tab.load(this.app.url, this.quiet)
    }
    return visitor
  }

  /** Waits until each page has finished what it was doing, even a save that it has put off. */
  async settle() {
    await Promise.all(this.tabs.filter((tab) => tab.base).map((tab) => tab.settle({ timers: LONG_TIMERS })))
  }

  /** Leaves the pages while the servers are down, as they would report that. Gives the function that loads them again. */
  async stepOut() {
    const places = this.tabs.filter((tab) => tab.base).map((tab) => ({ tab, url: tab.page.url() }))
    await Promise.all(places.map(({ tab }) => tab.page.goto('about:blank')))
    return () => Promise.all(places.map(({ tab, url }) => tab.navigate((/** @type {object} */ options) => tab.page.goto(url, options))))
  }

  async close() {
    await Promise.all(this.tabs.map((tab) => tab.close()))
  }

  /**
   * As `perform`. `shows` says that the step held, and would not have on an app that does nothing.
   * @param {Step} written @param {{ before?: () => unknown, identifies?: boolean, strict?: boolean }} [options]
   * @returns {Promise<{ step: Step, seen?: object, shows?: boolean }>}
   */
  async take(written, { before = () => {}, identifies = false, strict = false } = {}) {
    const step = written.call ? written : this.placeholders.inStep(written)
    if (needsPage(step)) {
      const { tab } = await this.arrive(true)
      const onPage = step.action === 'follow_mail' ? { action: 'goto', value: await this.inbox.link(step.name ?? step.value) } : step
      if (onPage === written) return perform(tab, written, { before, identifies, strict })
      return { ...(await perform(tab, onPage, { before, strict })), step: written }
    }
    if (step.action === 'remember') return { step }
    if (step.action === 'request') await this.arrive()
    await this.settle()
    if (step.action !== 'expect_mail') await before()
    const shows = await this.#beyondThePage(step)
    for (const tab of this.tabs) tab.stir()
    return { step: written, shows }
  }

  /** A `restart` is the work of whoever started the servers. @param {Step} step */
  async #beyondThePage(step) {
    const value = step.value ?? ''
    switch (step.action) {
      case 'as':
        this.name = [...this.visitors.keys()].find((name) => name.toLowerCase() === value.toLowerCase()) ?? value
        await this.arrive()
        return false
      case 'clock':
        await this.clock.move(value, this.tabs.map((tab) => tab.context))
        return false
      case 'expect_mail':
        this.answers.push(await this.inbox.expect(step))
        return true
      case 'request':
        return this.requests.send(await this.arrive(), /** @type {any} */ (step.call), (answer) => this.answers.push(answer))
      default:
        return false
    }
  }
}
