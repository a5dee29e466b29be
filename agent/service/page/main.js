// Shows the start screen or the run that the address names, beside the list of runs.

import { connection, getJson, post, takeToken } from './api.js'
import { fill, h } from './dom.js'
import { icon, iconButton } from './icons.js'
import { switchLanguage, t } from './language.js'
import { modelChanges } from './model.js'
import { createRun } from './run.js'
import { createSidebar } from './sidebar.js'
import { createStart } from './start.js'

const REFRESH_MS = 4000
const PAGE_OF_RUNS = 100

const wide = matchMedia('(min-width: 1101px)')
const main = h('main')
const trouble = h('div', { role: 'status' })
const shell = document.body.appendChild(h('.shell'))
let sidebar, view, leaving, status
let wantedRuns = PAGE_OF_RUNS
/** The runs whose files the service has looked at since the user was last in another window. */
const lookedAt = new Set()

const open = (id) => (location.hash = id ? new URLSearchParams({ run: id }) : '')
const currentRun = () => new URLSearchParams(location.hash.slice(1)).get('run')

/** On a narrow screen the list covers the page, which then takes no focus. */
function setListing(shown) {
  shell.classList.toggle('listing', shown)
  main.inert = shown && !wide.matches
}

const resetListing = () => setListing(wide.matches && !sessionStorage.getItem('listHidden'))

function toggleList() {
  const shown = !shell.classList.contains('listing')
  if (wide.matches) sessionStorage.setItem('listHidden', shown ? '' : 'yes')
  setListing(shown)
  if (shown) sidebar.focus()
  else main.querySelector('.list-runs').focus()
}

/** A failure needs no message here: the banner says that the connection is lost, and the next call tries again. */
async function refreshList() {
  const offsets = Array.from({ length: wantedRuns / PAGE_OF_RUNS }, (_, page) => page * PAGE_OF_RUNS)
  const search = sidebar.search()
  const read = (offset) => getJson(`runs?${new URLSearchParams({ limit: PAGE_OF_RUNS, offset, search })}`)
  const pages = await Promise.all(offsets.map(read)).catch(() => null)
  if (!pages || search !== sidebar.search()) return
  const runs = pages.flatMap((page) => page.runs)
  sidebar.update({ runs, total: pages[0].total }, currentRun())
  main.querySelector('.list-runs')?.classList.toggle('calling', runs.some((it) => it.needs_user && it.id !== currentRun()))
  lookForEdits([currentRun(), ...runs.map((it) => it.id)])
}

/** Files are edited by hand while the user is in another window, so the service looks at them on each return. */
function lookForEdits(ids) {
  const runs = ids.filter((id) => id && !lookedAt.has(id)).slice(0, PAGE_OF_RUNS)
  if (!runs.length || !document.hasFocus()) return
  for (const id of runs) lookedAt.add(id)
  post('refresh', { runs }).then(refreshList, () => lookedAt.clear())
}

function noteAbsence() {
  if (!document.hasFocus()) lookedAt.clear() // The preview's frame takes the focus too, but within the page.
}

async function refreshStatus() {
  status = await getJson('status').catch(() => status)
  if (status) view.setStatus?.(status)
}

function drawTrouble() {
  const lost = t('The connection to Hutch is lost. Trying again… Your draft is kept.')
  const refused = t('This tab has no valid token. Open the address that hutch ui printed: it is new at each start.')
  const words = { lost, refused }[connection.state]
  fill(trouble, words && h('.banner', { 'data-tone': 'warning' }, icon('warning'), words))
}

function drawView() {
  takeToken()
  leaving?.abort()
  leaving = new AbortController()
  const listButton = iconButton('menu', t('Show the runs'), toggleList)
  listButton.classList.add('list-runs')
  const shared = { listButton, signal: leaving.signal, open, limits: () => status ?? {} }
  view = currentRun() ? createRun({ ...shared, id: currentRun(), onStatus: refreshList }) : createStart(shared)
  fill(main, trouble, view.element)
  if (status) view.setStatus?.(status)
  resetListing()
  if (wide.matches) view.focus()
  drawTrouble()
  refreshList()
  refreshStatus()
}

function drawAll() {
  sidebar = createSidebar({
    hide: toggleList,
    showMore() {
      wantedRuns += PAGE_OF_RUNS
      refreshList()
    },
    onChange: refreshList,
    onDelete: (id) => (id === currentRun() ? open(null) : refreshList()),
    async switchLanguage() {
      await switchLanguage()
      drawAll()
      sidebar.focusLanguage()
    },
  })
  sidebar.element.addEventListener('click', ({ target }) => target.closest('a') && resetListing())
  fill(shell, sidebar.element, h('.scrim', { onclick: toggleList }), main)
  drawView()
}

addEventListener('hashchange', drawView)
addEventListener('keydown', ({ key }) => key === 'Escape' && main.inert && !document.querySelector('dialog') && toggleList())
addEventListener('blur', () => setTimeout(noteAbsence))
addEventListener('focus', () => lookedAt.size || refreshList())
modelChanges.addEventListener('change', refreshStatus)
wide.addEventListener('change', resetListing)
connection.addEventListener('change', drawTrouble)
drawAll()
setInterval(() => {
  noteAbsence()
  if (document.hidden) return
  refreshList()
  if (!status || status.docker_problem) refreshStatus()
}, REFRESH_MS)
