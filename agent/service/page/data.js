// The tables of the app's databases, read-only, and its inbox.

import { getJson, post } from './api.js'
import { fill, h, whenChanged } from './dom.js'
import { icon, iconButton, spinner } from './icons.js'
import { language, t } from './language.js'

/** @typedef {{ service: string, database: string, namespace: string, name: string, columns: string[], rows: number }} Table */

const PAGE = 50
const INBOX = 'inbox'
const SANDBOX = 'allow-scripts allow-same-origin allow-forms allow-popups allow-popups-to-escape-sandbox allow-downloads'

/** @param {Table} table */
const keyOf = ({ service, database, namespace, name }) => String(new URLSearchParams({ service, database, namespace, name }))
/** @param {Table} table */
const nameOf = ({ namespace, name }) => (namespace && namespace !== 'public' ? `${namespace}.${name}` : name)
/** @param {number} count */
const number = (count) => count.toLocaleString(language)

/** @type {(api: string, signal: AbortSignal) => object} */
export function dataPanel(api, signal) {
  const list = h('.file-tree.data-list')
  const content = h('.data-content', {}, h('p.muted', {}, spinner(), ' ', t('Starting the databases…')))
  let chosen = ''
  let offset = 0
  let asked = 0
  let loads = 0

  /** @param {unknown} error */
  const problem = (error) => [h('.panel-bar', {}, h('.grow'), reload()), h('p', { role: 'alert' }, error instanceof Error && error.message)]
  const reload = () => iconButton('reload', t('Reload'), () => load())

  async function page() {
    /** @type {{ table: Table, rows: (string | null)[][] }} */
    const { table, rows } = await getJson(`${api}/rows?${chosen}&limit=${PAGE}&offset=${offset}`)
    /** @type {(mark: string, label: string, to: number) => HTMLElement} */
    const turn = (mark, label, to) => Object.assign(iconButton(mark, label, () => show(chosen, to)), { disabled: to < 0 || to >= table.rows })
    const range = rows.length ? t('{first}–{last} of {count}', { first: number(offset + 1), last: number(offset + rows.length), count: number(table.rows) }) : t('No rows')
    const bar = h('.panel-bar', {}, h('b.one-line.grow', {}, nameOf(table)), h('small', {}, range), turn('left', t('Previous rows'), offset - PAGE), turn('right', t('Next rows'), offset + PAGE), reload())
    const head = h('thead', {}, h('tr', {}, table.columns.map((name) => h('th', { scope: 'col' }, h('.cell', {}, name)))))
    const body = h('tbody', {}, rows.map((row) => h('tr', {}, row.map((cell) => h('td', {}, cell === null ? h('i', {}, 'NULL') : h('.cell', {}, cell))))))
    return [bar, h('.data-rows', { tabindex: 0, role: 'region', 'aria-label': nameOf(table) }, h('table', {}, head, body))]
  }

  async function inbox() {
    const { url } = await post(`${api}/inbox`)
    const label = t('Open in a new tab')
    const link = h('a.icon-button', { href: url, target: '_blank', rel: 'noopener noreferrer', 'aria-label': label, title: label }, icon('external'))
    return [h('.panel-bar', {}, h('b.one-line.grow', {}, t('Inbox')), link, reload()), h('iframe', { src: url, sandbox: SANDBOX, title: t('Inbox') })]
  }

  /** @type {(key: string, from?: number) => Promise<void>} */
  async function show(key, from = 0) {
    const turn = ++asked
    ;[chosen, offset] = [key, from]
    for (const it of list.querySelectorAll('button')) it.ariaCurrent = String(it.value === chosen)
    const shown = await (key === INBOX ? inbox() : page()).catch(problem)
    if (turn !== asked || signal.aborted) return
    const focused = content.contains(document.activeElement) && document.activeElement?.ariaLabel
    fill(content, shown)
    for (const it of content.querySelectorAll('button')) if (it.ariaLabel === focused) it.focus()
  }

  /** @type {(key: string, mark: string, name: string, count?: string) => HTMLElement} */
  const entry = (key, mark, name, count) => h('button', { value: key, title: name, onclick: () => show(key) }, icon(mark), h('span.one-line', {}, name), h('small', {}, count))

  /** @param {{ keepInbox?: boolean }} options */
  async function load({ keepInbox = false } = {}) {
    const turn = ++loads
    try {
      /** @type {{ tables: Table[], has_inbox: boolean }} */
      const { tables, has_inbox: hasInbox } = await getJson(`${api}/tables`)
      if (turn !== loads) return
      const groups = Map.groupBy(tables, ({ service, database }) => `${service} · ${database}`)
      const entries = [...groups].map(([title, its]) => [h('h3', { title }, title), its.map((it) => entry(keyOf(it), 'table', nameOf(it), number(it.rows)))])
      fill(list, hasInbox && entry(INBOX, 'mail', t('Inbox')), entries)
      const keys = [...tables.toSorted((a, b) => b.rows - a.rows).map(keyOf), ...(hasInbox ? [INBOX] : [])]
      if (!keys.length) fill(content, h('.panel-bar', {}, h('.grow'), reload()), h('p.muted', {}, t('There are no tables yet.')))
      else if (!keys.includes(chosen)) await show(keys[0])
      else if (keepInbox && chosen === INBOX) list.querySelector('button')?.setAttribute('aria-current', 'true')
      else await show(chosen, offset)
    } catch (error) {
      if (turn === loads) fill(content, problem(error))
    }
  }

  const element = h('.file-view', {}, list, content)
  // What the user has entered in the preview changes nothing in the run's summary, so each visit reads anew.
  let visits = 0
  new IntersectionObserver(([{ isIntersecting }]) => (visits += Number(!isIntersecting))).observe(element)
  const draw = whenChanged(() => load({ keepInbox: true }))
  return {
    icon: 'table',
    label: t('Data'),
    element,
    exists: (/** @type {{ has_services: boolean }} */ run) => run.has_services,
    update: (/** @type {{ status: string, needs_user: boolean, owner: string | null, versions: object[] }} */ run) => draw(visits, run.status, run.needs_user, run.owner === 'other', run.versions.length),
  }
}
