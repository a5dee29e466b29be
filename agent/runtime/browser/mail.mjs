// The steps that read what the app has sent to Mailpit.
import { setTimeout as pause } from 'node:timers/promises'
import { quoted } from './targets.mjs'
import { cut } from './watching.mjs'

/** @typedef {{ Subject: string, Text: string, HTML: string }} Mail */

const WAIT = 10_000 // An app may send from a queue.
const plain = (/** @type {string} */ text) => text.replace(/\s+/g, ' ').trim().toLowerCase()

export class Inbox {
  #began = Date.now()
  /** @type {Mail | null} */
  #expected = null

  /** @param {import('./party.mjs').App} app */
  constructor(app) {
    this.app = app
  }

  /** @param {string} path @returns {Promise<any>} */
  async #get(path) {
    if (!this.app.inbox) throw new Error('the project has no mail service: add Mailpit to its Compose file')
    const response = await fetch(new URL(`/api/v1/${path}`, this.app.inbox), { signal: AbortSignal.timeout(WAIT) })
    return response.json()
  }

  /** The newest mail of this flow that fits. @param {string} [to] @param {string} [text] @returns {Promise<Mail>} */
  async #find(to = '', text = '') {
    for (const end = Date.now() + WAIT; ; await pause(100)) {
      const seen = []
      for (const { ID, Created, To, Cc, Bcc, Subject } of (await this.#get('messages?limit=50')).messages) {
        if (Date.parse(Created) < this.#began) continue
        const addresses = [To, Cc, Bcc].flat().filter(Boolean).map(({ Address }) => plain(Address))
        seen.push(`to ${addresses.join(', ')}: ${Subject}`)
        if (to && !addresses.includes(plain(to))) continue
        const mail = await this.#get(`message/${encodeURIComponent(ID)}`)
        if (plain(`${mail.Subject} ${mail.Text}`).includes(plain(text))) return mail
      }
      if (Date.now() > end) throw new Error(seen.length ? `there is no such mail, only ${quoted(seen)}` : 'no mail has arrived')
    }
  }

  /** Gives the mail as a line. @param {import('./party.mjs').Step} step */
  async expect({ name, value }) {
    this.#expected = await this.#find(name ?? '', value ?? '')
    return cut(`Mail to ${name}: ${this.#expected.Subject}\n${this.#expected.Text}`, 2000)
  }

  /** The link into the app, in the mail that was last expected, or else in the newest. @param {string | null} [name] */
  async link(name) {
    const { HTML, Text } = this.#expected ?? (await this.#find())
    this.#expected = null
    const anchors = [...HTML.matchAll(/<a\s[^>]*?href\s*=\s*["']?([^"'\s>]+)[^>]*>(.*?)<\/a>/gis)]
    const decoded = (/** @type {string} */ html) => html.replace(/&#(x?[\da-f]+);/gi, (_, code) => String.fromCodePoint(Number(`0${code}`))).replaceAll('&amp;', '&')
    const links = [
      ...anchors.map(([, href, label]) => ({ href: decoded(href), label })),
      ...[...Text.matchAll(/https?:\/\/[!#-;=?-~]*[\w/=-]/g)].map(([href]) => ({ href, label: '' })),
    ]
    const fitting = links.filter(({ href, label }) => URL.canParse(href) && this.app.has(new URL(href)) && plain(`${label} ${href}`).includes(plain(name ?? '')))
    // The one with a token is longer than the logo's.
    const [best] = fitting.sort((one, other) => other.href.length - one.href.length)
    if (best) return best.href
    throw new Error(links.length ? `no such link leads to the app at ${this.app.url}, only ${quoted(links.map(({ href }) => href))}` : 'the mail has no link')
  }
}
