// Tabs with the usual arrow keys. A panel is updated only while it is shown.

import { fill, h } from './dom.js'
import { icon } from './icons.js'
import { t } from './language.js'

/** `panels` maps a name to `{icon, label, element, update(run), count(run), exists(run)}`. `key` names where the choice is kept. */
export function createTabs(panels, key) {
  const names = Object.keys(panels)
  let chosen, run
  const tabs = names.map((name) => {
    const count = h('span.pill', { hidden: true })
    const attributes = { role: 'tab', id: `tab-${name}`, 'aria-controls': `panel-${name}`, hidden: 'exists' in panels[name], onclick: () => choose(name) }
    const tab = h('button', attributes, icon(panels[name].icon), panels[name].label, count)
    const panel = h('.panel', { role: 'tabpanel', id: `panel-${name}`, 'aria-labelledby': `tab-${name}` }, panels[name].element)
    return { name, tab, count, panel }
  })

  function choose(wanted) {
    chosen = wanted
    sessionStorage.setItem(key, chosen)
    for (const { name, tab, panel } of tabs) {
      tab.ariaSelected = String(name === chosen)
      tab.tabIndex = name === chosen ? 0 : -1
      panel.hidden = name !== chosen
    }
    if (run) panels[chosen].update(run)
  }

  function onkeydown(event) {
    const shown = tabs.filter(({ tab }) => !tab.hidden)
    const at = shown.findIndex(({ name }) => name === chosen)
    const next = { ArrowLeft: at - 1, ArrowRight: (at + 1) % shown.length, Home: 0, End: -1 }[event.key]
    if (next === undefined) return
    event.preventDefault()
    choose(shown.at(next).name)
    shown.at(next).tab.focus()
  }

  choose(names.find((name) => name === sessionStorage.getItem(key)) ?? names[0])
  const list = h('.tab-list', { role: 'tablist', 'aria-label': t('Project'), onkeydown }, tabs.map((it) => it.tab))
  return {
    element: h('section.panels', { 'aria-label': t('Project') }, list, tabs.map((it) => it.panel)),
    choose,
    update(latest) {
      run = latest
      for (const { name, tab, count } of tabs) {
        tab.hidden = panels[name].exists?.(run) === false
        const { good, bad, all } = panels[name].count?.(run) ?? {}
        count.hidden = !all
        count.dataset.tone = bad ? 'failed' : good === all ? 'passed' : 'none'
        fill(count, all && `${good}/${all}`)
      }
      panels[chosen].update(run)
    },
  }
}
