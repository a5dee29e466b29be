// Records the page before each action of a new proof, at its end, and after a reload. probe.py describes the result.
import { setTimeout as pause } from 'node:timers/promises'
import { examine, looksOnly } from './expectations.mjs'
import { LONG_TIMERS } from './tab.mjs'

const PATIENCE = 30_000

/** @typedef {import('./expectations.mjs').Step} Step */
/** @typedef {any} Tab */

/**
 * Runs in the page.
 * @param {[number, string][]} typed Each typed text, with the index of its step.
 */
function readPage(typed) {
  const hutch = window.__hutch
  const ROW = 'li, tr, article, [role=listitem], [role=row]'
  const FIELD = 'textarea, input:not([type=checkbox], [type=radio], [type=hidden], [type=submit], [type=button])'
  if (!hutch.probe) {
    hutch.probe = { clickedItem: false }
    const isRow = (/** @type {EventTarget} */ node) => node instanceof Element && node.matches(ROW) && !node.querySelector('th')
    addEventListener('click', (event) => (hutch.probe.clickedItem = event.composedPath().some(isRow)), true)
  }
  /** A toast or a dialog, by its role, or by floating over a part of the window. @param {Element} element */
  const isMessage = (element) =>
    element.matches('output, dialog, [role=alert], [role=status], [role=dialog], [role=alertdialog]') ||
    (getComputedStyle(element).position === 'fixed' && element.getBoundingClientRect().height < innerHeight / 2)
  /** @param {Element} element */
  const isContent = (element) => hutch.isShown(element) && !hutch.lineage(element).some(isMessage)
  /** @param {Element} element @returns {string} */
  const textOf = (element) => hutch.plain(hutch.textOf(element))
  /** @type {any[]} */
  const all = hutch.descendants(document.documentElement)
  /** @param {string} selector */
  const find = (selector) => all.filter((element) => element.matches(selector)).slice(0, 200).filter(isContent)
  /** @param {string[]} texts */
  const bounded = (texts) => texts.slice(0, 200).map((text) => text.slice(0, 400).toWellFormed())
  /** @param {Element} row */
  const ticks = (row) => [...row.querySelectorAll('input[type=checkbox], [aria-checked]')].map((/** @type {any} */ box) => box.checked ?? box.ariaChecked)
  /** @param {string} text */
  const timesListed = (text) => {
    const isItem = (/** @type {Element} */ element) => element.closest(ROW) || hutch.textPattern(text, 'exact').test(textOf(element))
    return hutch.withText(hutch.textPattern(text, 'word')).filter(isContent).filter(isItem).length
  }
  const titles = find('h1, h2, h3, h4, [role=heading], [role=tab][aria-selected=true]').filter((title) => !title.closest(ROW))
  const names = [...titles.map(textOf), ...find(FIELD).map((field) => hutch.labelsOf(field)[0] ?? '')]
  const values = all.filter((element) => element.matches(FIELD) && hutch.isShown(element)).map((field) => field.value.trim())
  return {
    view: bounded(names.filter((name) => !typed.some(([, text]) => name.includes(text))).map((name) => name.replace(/\d+/g, ''))),
    items: bounded(find(ROW).map((row) => `${ticks(row)} ${textOf(row)}`)),
    listed: Object.fromEntries(typed.map(([index, text]) => [index, timesListed(text)])),
    in_fields: typed.filter(([, text]) => values.includes(text)).map(([index]) => index),
    clicked_item: hutch.probe.clickedItem,
  }
}

export class Probe {
  /** @type {Record<number, object>} */
  #before = {}
  /** What each visitor's browser had stored at the last look. @type {Map<Tab, string | null>} */
  #stored = new Map()
  #writes = 0

  /** @param {Step[]} steps */
  constructor(steps) {
    this.steps = steps
    this.typed = [...steps.entries()].flatMap(([index, { action, value }]) => (action === 'type' && value?.trim() ? [[index, value.trim()]] : []))
  }

  /** @param {Tab} tab @param {number} index */
  async beforeAction(tab, index) {
    const [moment, awaited] = await Promise.all([this.#look(tab), this.#isAwaited(tab, index)])
    if (moment) this.#before[index] = { ...moment, is_awaited: awaited }
  }

  /** Loads the page again. What goes wrong from here on is not in the flow's report. @param {Tab} tab */
  async finish(tab) {
    /** @type {{ before: object, end?: object | null, reloaded?: object | null }} */
    const seen = { before: this.#before }
    tab.watcher.forget()
    const reload = async () => {
      tab.stir()
      await tab.settle({ timers: LONG_TIMERS }) // The app may have put off its save.
      seen.end = await this.#look(tab)
      // A real reload would send a form again, and going to the same fragment would load nothing.
      const url = tab.page.url()
      if (url.includes('#')) await tab.page.goto('about:blank')
      await tab.navigate((/** @type {object} */ options) => tab.page.goto(url, options))
      if (tab.state?.rendered && !tab.watcher.pending.size) seen.reloaded = await this.#look(tab)
    }
    await Promise.race([reload().catch(() => {}), pause(PATIENCE)])
    return seen
  }

  /** Gives null for a page that can't be read, which is no fault of the proof. @param {Tab} tab */
  async #look(tab) {
    if (!this.#stored.has(tab)) {
      this.#stored.set(tab, null)
      const { onWrite } = tab.watcher
      tab.watcher.onWrite = (/** @type {unknown[]} */ ...sent) => (this.#writes++, onWrite(...sent))
    }
    try {
      const [page, storage] = await Promise.all([tab.page.evaluate(readPage, this.typed), tab.context.storageState({ indexedDB: true })])
      const stored = JSON.stringify(storage)
      if (stored !== this.#stored.get(tab)) this.#writes++
      this.#stored.set(tab, stored)
      return { ...page, writes: this.#writes }
    } catch {
      return null
    }
  }

  /** @param {Tab} tab @param {number} index */
  async #isAwaited(tab, index) {
    // With a request or a timer under way, an expectation may yet come true by itself.
    if (tab.watcher.pending.size || !tab.state || tab.state.shortestTimer <= tab.timeout) return false
    for (const step of this.steps.slice(index + 1)) {
      if (!looksOnly(step)) break
      if ((await examine(tab, step).catch(() => null))?.holds === false) return true
    }
    return false
  }
}
