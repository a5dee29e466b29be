// Gives each test a `visitor`, which finds elements, waits and judges with the same code as Hutch's own replay.
import { test as base, expect } from '@playwright/test'
import { installClock } from './clock.mjs'
import { App, Party } from './party.mjs'
import { PROJECT, Servers } from './servers.mjs'
import { Tab } from './tab.mjs'
import { registerEngine } from './targets.mjs'
import { isOwn } from './watching.mjs'

/** @typedef {{ ports: number[], inbox: number | null, hasPage: boolean, servers?: object[] }} Facts */

const ON_A_TARGET = [
  'click', 'double_click', 'dismiss', 'type', 'press', 'select', 'check', 'uncheck', 'hover', 'drag', 'scroll', 'upload',
  'download', 'wait', 'expect', 'expect_gone', 'expect_style', 'expect_count', 'expect_order', 'expect_enabled',
  'expect_disabled', 'expect_mail', 'follow_mail',
]
const WITH_A_VALUE = ['goto', 'reload', 'viewport', 'expect_url', 'expect_clipboard', 'as', 'clock', 'restart']
const { APP_URL, MAILPIT_URL } = process.env
const isElsewhere = Boolean(APP_URL && !isOwn(APP_URL))

class TestedApp extends App {
  /** @param {URL} url */
  has(url) {
    return url.origin === new URL(this.url).origin || super.has(url)
  }
}

/** Why a step can't be taken on this app, if so. @param {any} step @param {Facts} facts @param {Party} party */
function obstacle({ action, value, call }, facts, { app }) {
  if (action === 'restart' && APP_URL && facts.servers) return 'It restarts the servers, and these tests did not start them.'
  if (action === 'clock' && facts.servers && !app.clockFile) {
    return APP_URL ? "It moves the servers' clock, and these tests did not start them." : "Moving the servers' clock needs Linux and a C compiler."
  }
  if (action.endsWith('_mail') && !app.inbox) return "It reads the app's mail. Set MAILPIT_URL to the Mailpit that gets it."
  if (isElsewhere && ['goto', 'open', 'request'].includes(action) && isOwn(call?.path ?? value)) return 'It names a server on this machine, and APP_URL is on another.'
  return null
}

/** @param {Party} party @param {Facts} facts @param {Servers | null} servers @param {string} baseURL */
function visitorOf(party, facts, servers, baseURL) {
  /** @param {any} step @param {() => Promise<unknown>} work */
  function take(step, work = () => party.take(step)) {
    const reason = obstacle(step, facts, party)
    if (reason) base.skip(true, reason)
    const { action, role, name, within, value, call } = step
    return base.step([action, role, name, within, value, call?.method, call?.path].filter(Boolean).join(' '), work, { box: true })
  }
  async function restart() {
    await party.settle()
    const comeBack = await party.stepOut()
    await servers?.stop()
    await servers?.start()
    await comeBack()
  }
  /** @type {Record<string, Function>} */
  const visitor = {}
  const camel = (/** @type {string} */ action) => action.replace(/_(.)/, (_, letter) => letter.toUpperCase())
  for (const action of ON_A_TARGET) visitor[camel(action)] = (/** @type {object} */ target, /** @type {string} */ value) => take({ action, ...target, value })
  for (const action of WITH_A_VALUE) visitor[camel(action)] = (/** @type {string} */ value) => take({ action, value })
  return Object.assign(visitor, {
    restart: () => take({ action: 'restart' }, restart),
    request: (/** @type {object} */ call) => take({ action: 'request', call: { headers: {}, ...call } }),
    /** `clock` says that the test will move it. With `later`, the page is loaded once a step needs it. */
    async open(/** @type {string} */ url, { clock = false, later = false } = {}) {
      if (clock && servers) {
        servers.useClock()
        party.app.clockFile = servers.clockFile
        await restart()
      }
      if (clock) await take({ action: 'clock' }, async () => (party.usesClock = true))
      await take({ action: 'open', value: url }, async () => {
        party.app.url = url === '/' ? baseURL : new URL(url, baseURL).href
        if (party.tab) party.tab.base = undefined
        if (!later) await party.arrive(true)
      })
    },
  })
}

export const test = base.extend({
  app: [{ ports: [], inbox: null, hasPage: true }, { option: true }],
  engine: [({ playwright }, use) => registerEngine(playwright.selectors).then(use), { scope: 'worker', auto: true }],

  servers: [
    async ({ app }, use) => {
      if (APP_URL || !app.servers) return use(null)
      const servers = new Servers(app)
      servers.resetFiles()
      try {
        await servers.start()
        await use(servers)
      } finally {
        await servers.stop()
      }
    },
    { auto: true, timeout: 600_000 },
  ],

  visitor: async ({ page, browser, baseURL, app, servers }, use) => {
    const inbox = MAILPIT_URL ?? (app.inbox && !isElsewhere ? `http://localhost:${app.inbox}` : null)
    const party = new Party(new TestedApp({ url: baseURL, ports: isElsewhere ? [] : app.ports, inbox }), async ({ clock }) => {
      const own = party.tabs.length ? await (await browser.newContext()).newPage() : page
      if (clock) await installClock(own.context())
      return Tab.on(own, { files: PROJECT })
    })
    party.usesPages = app.hasPage
    await use(visitorOf(party, app, servers, baseURL))
    const reports = []
    for (const tab of party.tabs) {
      if (tab.base) reports.push(await tab.settle().then(() => tab.describe()))
      if (tab.context !== page.context()) await tab.close()
    }
    for (const { errors, overlay, requests } of reports) {
      // A 503 is how an app says that an outside service is missing.
      const crashes = requests.filter(({ url, status }) => party.app.has(new URL(url)) && status >= 500 && status !== 503)
      expect({ errors, overlay, crashes }, 'the app has no fault').toEqual({ errors: [], overlay: '', crashes: [] })
    }
  },
})
