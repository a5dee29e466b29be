// Gives each test a `visitor`, which finds elements, waits and judges with the same code as Hutch's own replay.
import { test as base, expect } from '@playwright/test'
import { fileURLToPath } from 'node:url'
import { perform } from './actions.mjs'
import { Tab } from './tab.mjs'
import { registerEngine } from './targets.mjs'
import { isOwn } from './watching.mjs'

const PROJECT = fileURLToPath(new URL('../..', import.meta.url))
const ON_A_TARGET = [
  'click', 'double_click', 'type', 'press', 'select', 'check', 'uncheck', 'hover', 'drag', 'upload', 'download',
  'wait', 'expect', 'expect_gone', 'expect_style',
]
const ON_THE_PAGE = ['goto', 'reload', 'viewport']

function visitorOn(tab, baseURL) {
  const step = (title, work) => base.step(title, work, { box: true })
  const play = (action, target, value) =>
    step([action, ...Object.values(target), value ?? ''].join(' ').trim(), () => perform(tab, { action, ...target, value }))
  const visitor = { open: (url) => step(`open ${url}`, () => tab.load(url === '/' ? baseURL : new URL(url, baseURL).href)) }
  for (const action of ON_A_TARGET) {
    visitor[action.replace(/_(.)/, (_, letter) => letter.toUpperCase())] = (target, value) => play(action, target, value)
  }
  for (const action of ON_THE_PAGE) visitor[action] = (value) => play(action, {}, value)
  return visitor
}

export const test = base.extend({
  engine: [({ playwright }, use) => registerEngine(playwright.selectors).then(use), { scope: 'worker', auto: true }],

  visitor: async ({ page, baseURL }, use) => {
    const tab = await Tab.on(page, { files: PROJECT })
    await use(visitorOn(tab, baseURL))
    await tab.settle()
    const { errors, overlay, requests } = await tab.describe()
    // A 503 is how an app says that an outside service is missing.
    const crashes = requests.filter(({ url, status }) => isOwn(url) && status >= 500 && status !== 503)
    expect({ errors, overlay, crashes }, 'the app has no fault').toEqual({ errors: [], overlay: '', crashes: [] })
  },
})
