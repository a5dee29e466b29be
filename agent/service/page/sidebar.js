// The list of runs, and the switches for the model, the language and the theme.

import { post, remove } from './api.js'
import { action, ask, labelled } from './dialogs.js'
import { fill, h, whenChanged } from './dom.js'
import { button, icon, iconButton } from './icons.js'
import { language, languageIsFixed, t } from './language.js'
import { connectModel } from './model.js'
import { statusLabel, toneOf } from './status.js'
import { isDark, switchTheme } from './theme.js'
import { distinctTitles } from './titles.js'

/**
 * @typedef {{ id: string, title: string, status: string, needs_user: boolean, changed_since: boolean, updated: number }} Run
 * @typedef {{ id: string, title: string, tone: string, group: string, time: string }} Row
 */

/** @param {Date} date */
function dayOf(date) {
  const midnight = (/** @type {Date} */ it) => new Date(it).setHours(0, 0, 0, 0)
  const days = Math.round((midnight(new Date()) - midnight(date)) / 86_400_000)
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : 'numeric'
  return [t('Today'), t('Yesterday')][days] ?? date.toLocaleDateString(language, { year, month: 'long', day: 'numeric' })
}

/** @type {(run: Run) => Row} */
function rowOf(run) {
  const date = new Date(run.updated * 1000)
  const time = date.toLocaleTimeString(language, { hour: 'numeric', minute: '2-digit' })
  return { id: run.id, title: run.title || run.id, tone: toneOf(run), group: run.needs_user ? statusLabel('asking') : dayOf(date), time }
}

/** @param {Row} row */
function rename({ id, title }) {
  const field = h('input.field', { value: title, autofocus: true, onfocus: () => field.select() })
  const submit = () => post(`runs/${encodeURIComponent(id)}/rename`, { title: field.value })
  return ask({ title: t('Rename this run'), content: labelled(t('Title'), field), yes: t('Rename'), submit })
}

/** @param {Row} row */
function erase({ id, title }) {
  const content = [h('blockquote', {}, title), h('p', {}, t("Its files, its versions and its app's data are deleted for good. What you have downloaded stays."))]
  return ask({ title: t('Delete this run?'), content, yes: t('Delete'), danger: true, submit: () => remove(`runs/${encodeURIComponent(id)}`) })
}

/** @param {{ hide(): void, showMore(): void, switchLanguage(): void, onChange(): void, onDelete(id: string): void }} page */
export function createSidebar({ hide, showMore, switchLanguage, onChange, onDelete }) {
  const list = h('.run-list')
  const search = h('input.field', { type: 'search', 'aria-label': t('Search the runs'), placeholder: t('Search the runs'), oninput: onChange })
  const theme = iconButton(isDark() ? 'sun' : 'moon', t('Switch between light and dark'), () => {
    switchTheme()
    fill(theme, icon(isDark() ? 'sun' : 'moon'))
  })
  const [otherName, otherTag] = language === 'en' ? ['中文', 'zh-CN'] : ['English', 'en']
  const other = Object.assign(button('globe', otherName, switchLanguage, 'quiet'), { lang: otherTag, hidden: languageIsFixed })
  const element = h(
    'nav.sidebar',
    { 'aria-label': t('Runs') },
    h('.brand', {}, h('span.logo', {}, icon('hutch')), h('span.grow', {}, 'Hutch'), iconButton('menu', t('Hide the runs'), hide)),
    h('a.button', { href: '#' }, icon('plus'), t('New app')),
    search,
    list,
    h('footer', {}, button('key', t('Model'), action(connectModel), 'quiet'), other, theme),
  )

  /** @type {(row: Row, shown: string, current: string | null) => HTMLElement} */
  function item(row, shown, current) {
    const { id, title, tone, time } = row
    const state = h('small', { 'data-tone': tone }, h('span.dot'), h('span.state.one-line', {}, statusLabel(tone)), h('time', {}, time))
    const link = h('a', { href: `#${new URLSearchParams({ run: id })}`, title, 'aria-current': id === current && 'page' }, h('span.title', {}, shown), state)
    const controls = [
      iconButton('edit', t('Rename'), action(() => rename(row).then(onChange))),
      iconButton('trash', t('Delete'), action(async () => (await erase(row)) && onDelete(id))),
    ]
    return h('li', {}, link, h('.row-tools', {}, controls))
  }

  const draw = whenChanged((/** @type {Row[]} */ rows, /** @type {number} */ total, /** @type {string | null} */ current) => {
    const focused = list.querySelector('a:focus')?.href
    const titles = distinctTitles(rows.map((it) => it.title))
    const groups = Map.groupBy(rows.entries(), ([, row]) => row.group)
    fill(
      list,
      [...groups].map(([name, members]) => [h('h2', {}, name), h('ul', {}, members.map(([at, row]) => item(row, titles[at], current)))]),
      total > rows.length && button(null, t('Show more'), showMore, 'quiet'),
      !total && h('p.muted', {}, search.value ? t('No run has these words.') : t('Your runs will be listed here.')),
    )
    for (const link of list.querySelectorAll('a')) if (link.href === focused) link.focus()
  })

  return {
    element,
    search: () => search.value,
    focus: () => element.querySelector('button').focus(),
    focusLanguage: () => other.focus(),
    /** @type {(found: { runs: Run[], total: number }, current: string | null) => void} */
    update({ runs, total }, current) {
      const sorted = runs.toSorted((a, b) => Number(b.needs_user) - Number(a.needs_user) || b.updated - a.updated)
      draw(sorted.map(rowOf), total, current, !search.value)
    },
  }
}
