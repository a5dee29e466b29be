// A visitor's tab: loads pages, follows popups, and waits until the app has finished what it was doing.
import { setTimeout as pause } from 'node:timers/promises'
import { trackActivity } from './page_activity.mjs'
import { readCanvases } from './page_canvas.mjs'
import { inspect } from './page_content.mjs'
import { readLayout } from './page_layout.mjs'
import { reportLoading } from './page_loading.mjs'
import { reportMessages } from './page_messages.mjs'
import { implyNames } from './page_names.mjs'
import { findOptions } from './page_options.mjs'
import { reportRefusals } from './page_refusals.mjs'
import { readStates } from './page_states.mjs'
import { findTargets } from './page_targets.mjs'
import { readText, textPattern } from './page_text.mjs'
import { readTree } from './tree.mjs'
import { Watcher, cut, isOwn } from './watching.mjs'

export const VIEWPORT = { width: 1280, height: 800 }
// The longest timers that are waited for, in ms: a debounce, and a pretended request or a delayed save.
const SHORT_TIMERS = 500
export const LONG_TIMERS = 1500

const CODE = new Set(['document', 'script', 'stylesheet'])
const LONGEST_WAIT = 45_000
const SLOW_REQUEST = 4000
const SLOW_PICTURE = 10_000
const SLOW_SCRIPT = 20_000 // Streamlit imports its app's packages only once a page is open.
const INSTALLS = [readText, readLayout, implyNames, findTargets, findOptions, readStates, readCanvases, trackActivity, reportRefusals, reportLoading, reportMessages]
// A popup's first page gets the window of its blank one, and so gets this script twice.
const IN_PAGE = `if (!Object.hasOwn(window, '__hutch')) {
  const hutch = { inspect: ${inspect}, textPattern: ${textPattern} }
  Object.defineProperty(window, '__hutch', { value: hutch })
  for (const install of [${INSTALLS}]) install(hutch)
}`

export class Tab {
  /** @type {import('playwright-core').BrowserContext} */
  context
  /** @type {Watcher & { onWrite: () => void }} */
  watcher
  /** @type {number} */
  timeout
  closed = false
  base // The address that `goto` paths are relative to.
  typedAddress = null // Where the visitor went by the address bar, if that was the last action.
  state = null // What the page last said of itself: `blank`, `overlay` and more.
  skipsTimers = false // Whether a timer fires at once when the page waits for nothing else.
  #pages = []
  #sessions = new WeakMap()
  #draws = true
  #calmAt = 0
  #popupsDue = 0

  // `files` is the folder that uploads are read from. `timeout` is how long a step waits for its target, in ms.
  static async on(page, { onWrite = () => {}, files, timeout = 5000 }) {
    const tab = Object.assign(new Tab(), { context: page.context(), files, timeout })
    tab.watcher = new Watcher(tab.context, () => tab.page, onWrite)
    tab.#add(page)
    tab.context.on('page', (popup) => tab.#add(popup))
    await Promise.all([tab.context.addInitScript(IN_PAGE), tab.context.grantPermissions(['clipboard-read', 'clipboard-write'])])
    return tab
  }

  // The newest page that is still open.
  get page() {
    return this.#pages.findLast((page) => !page.isClosed()) ?? this.#pages[0]
  }

  get report() {
    return this.watcher.report
  }

  #add(page) {
    const popup = this.#pages.length > 0
    if (popup) this.#popupsDue--
    this.stir()
    // A link to another site does not take the visitor away from the app.
    const stays = page.url() === 'about:blank' || isOwn(page.url()) || URL.parse(page.url())?.origin === URL.parse(this.base)?.origin
    if (popup && !stays) return void page.close().catch(() => {})
    this.watcher.watchPage(page)
    page.on('close', () => this.stir())
    page.on('crash', () => {
      this.crashed = true
      this.close()
    })
    this.#pages.push(page)
  }

  // Sends what Playwright has no call for.
  async #send(page, method, parameters) {
    if (!this.#sessions.has(page)) this.#sessions.set(page, this.context.newCDPSession(page))
    return (await this.#sessions.get(page)).send(method, parameters)
  }

  // Has Chromium draw only one pixel, except for a screenshot. Layout and input keep the full size.
  async stopDrawing() {
    this.#draws = false
    await this.#send(this.page, 'Emulation.setVisibleSize', { width: 1, height: 1 })
  }

  async resize(size) {
    await this.page.setViewportSize(size)
    if (!this.#draws) await this.stopDrawing()
  }

  // Says that the page may have new work to do.
  stir() {
    this.#calmAt = 0
  }

  async close() {
    this.closed = true
    await this.context.close().catch(() => {})
  }

  requireOpen() {
    if (this.crashed) throw new Error('The page crashed. It may have run out of memory.')
    if (this.closed || this.page.isClosed()) throw new Error('The page was closed.')
  }

  // Starts a visit. `quiet` is how long the network must have been silent, in ms.
  async load(url, quiet = 0) {
    for (const popup of this.#pages.splice(1)) await popup.close()
    if (String(Object.values(this.page.viewportSize())) !== String(Object.values(VIEWPORT))) await this.resize(VIEWPORT)
    this.base = url
    const watcher = this.watcher
    // A change of the fragment alone would load nothing.
    if (url.includes('#') && this.page.url() !== 'about:blank') await this.page.goto('about:blank')
    Object.assign(this.report, { url: cut(url), status: null, html: false })
    watcher.beginAction()
    watcher.loading = true
    for (let tries = 0; tries === 0 || (watcher.staleDependencies && tries < 3); tries++) {
      watcher.staleDependencies = false
      await this.navigate((options) => this.page.goto(url, options), quiet)
    }
    watcher.loading = false
  }

  async navigate(go, quiet = 0) {
    await go({ waitUntil: 'commit', timeout: 60_000 }).catch((error) => {
      // Chromium treats an error status with no body as a failed navigation.
      const answered = this.watcher.loading ? this.report.status : error.message.includes('ERR_HTTP_RESPONSE_CODE_FAILURE')
      if (!answered) throw error
    })
    this.stir()
    await this.settle({ quiet, timers: LONG_TIMERS })
  }

  // Waits until no request is under way, the page is idle and shows something, and no timer of up to `timers` ms
  // is set. Code gets long to arrive. A page that polls, animates or stays empty is not waited for without end.
  async settle({ quiet = 0, timers = SHORT_TIMERS } = {}) {
    const watcher = this.watcher
    if (this.#calmAt > watcher.lastActivity && this.state.shortestTimer > timers && !this.state.submitting && !quiet) return
    const start = Date.now()
    let [codeArrived, skipped] = [start, 0]
    for (; Date.now() - start < LONGEST_WAIT; await pause(5)) {
      this.requireOpen()
      const asked = Date.now()
      // A navigation can take the page away in the middle of a look.
      const state = await this.page.evaluate(() => window.__hutch.activity()).catch(() => null)
      const now = Date.now()
      const pending = [...watcher.pending]
      if (pending.some(([sent]) => CODE.has(sent.resourceType()))) codeArrived = now
      const waited = now - codeArrived
      if (!state && waited < 10_000) continue
      if (!state) break
      this.state = state
      this.#popupsDue += state.opened
      const busy =
        state.working ||
        this.#popupsDue > 0 ||
        pending.some(([, sent]) => now - sent < SLOW_REQUEST) ||
        asked - watcher.lastActivity <= quiet ||
        // A late script may load another, and a socket may answer: nothing announces either.
        now - watcher.lastLateScript < 150 ||
        now - watcher.lastMessage < 100
      if (busy && waited < SLOW_REQUEST + quiet) continue
      if (state.serverWorking && waited < SLOW_SCRIPT) continue
      const isTimed = state.shortestTimer <= timers && waited + skipped < 2 * timers + 100
      if (isTimed || (state.submitting && timers && waited + skipped < 2 * SLOW_REQUEST)) {
        // A worker or a socket may yet answer before the timer.
        const isIdle = !state.changed && !pending.length && !this.page.workers().length && now - watcher.lastMessage > timers
        if (this.skipsTimers && isIdle) skipped += await this.page.evaluate((longest) => window.__hutch.skipTimer(longest), isTimed ? timers : state.shortestTimer).catch(() => 0)
        continue
      }
      if (state.changed && waited < 150) continue
      const hopeless = state.overlay || this.page.url().startsWith('chrome-error:') || this.report.errors.length || this.report.requests.some((one) => one.kind === 'script')
      if (state.rendered || hopeless || waited > (watcher.loading ? 10_000 : 3000)) break
    }
    if (Date.now() - start >= LONGEST_WAIT) watcher.noteOverdue()
    this.#popupsDue = 0
    if (this.state) this.#calmAt = Date.now()
  }

  // More than one screen goes down from where the page is scrolled to, and ends where the page does.
  async #screenshot(screens) {
    const page = this.page
    const { width, height } = page.viewportSize()
    if (!this.#draws) await this.#send(page, 'Emulation.setVisibleSize', { width, height })
    if (screens === 1) return Buffer.from((await this.#send(page, 'Page.captureScreenshot', { optimizeForSpeed: true })).data, 'base64')
    const [x, y] = await page.evaluate(() => [Math.max(0, scrollX), scrollY])
    return page.screenshot({ caret: 'initial', fullPage: true, clip: { x, y, width, height: screens * height } })
  }

  // Adds what the page shows now to the report. `pictureLimit` is in bytes, and 0 takes no picture.
  async describe({ pictureLimit = 0, screens = 1, readsTree = true } = {}) {
    this.requireOpen()
    const page = this.page
    const look = () => page.evaluate(inspect)
    const [state, title, tree, picture] = await Promise.all([
      look().catch(() => page.waitForLoadState().then(look)),
      readsTree ? page.title().catch(() => '') : '',
      readsTree ? readTree(page.mainFrame()) : '',
      pictureLimit ? Promise.race([this.#screenshot(screens).catch(() => null), pause(SLOW_PICTURE, null, { ref: false })]) : null,
    ])
    Object.assign(this.report, { url: cut(page.url()), blank: state.blank, overlay: cut(state.overlay, 1500) })
    Object.assign(this.report, { title: cut(title, 200), tree: cut([...this.watcher.takeMessages(), tree].join('\n'), 100_000) })
    if (picture && picture.length <= pictureLimit) this.report.screenshot = picture.toString('base64')
    return this.report
  }
}
