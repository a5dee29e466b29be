// The running app with its controls, or why there is none.

import { action } from './dialogs.js'
import { fill, h, whenChanged } from './dom.js'
import { createFrame, describeElement } from './frame.js'
import { button, icon, iconButton, spinner } from './icons.js'
import { N_, t } from './language.js'
import { elementLabel } from './picked.js'

const WIDTHS = { desktop: N_('Desktop width'), phone: N_('Phone width') }
const BLOCKED = {
  dialogs: N_("The app's dialogs are off, as it did not respond before this tab was reloaded."),
  focus: N_('The app was closed, because it kept taking the keyboard.'),
}
const NO_PREVIEW = {
  building: [N_('Your app will appear here'), N_('It opens as soon as its server starts.')],
  starting: [N_('Starting the app'), N_('A new sandbox is being set up for it.')],
  stored: [N_('The app is not running'), N_('Start it to use it here. That costs no tokens.')],
  elsewhere: [N_('The app is not shown here'), N_('The process that has this run prints its address.')],
}

const isWebAddress = (url) => /^https?:\/\//.test(url)

/** `serve` starts a stored run's app, and `close` ends it. `onPick` gets a chip for the message: `{label, text}`. */
export function previewPanel({ serve, close, isBusy, onPick, signal }) {
  let run, shownVersion, serveError, chosen
  let serving = false
  let state = {}
  const stage = h('.stage')
  const notes = h('.preview-notes', { role: 'status' })
  const empty = h('.empty')
  const crashed = h('.crash', { role: 'alert' })
  const frame = createFrame(stage, {
    title: t('Preview'),
    onPick: (it) => onPick({ label: elementLabel(it), text: describeElement(it) }),
    onChange(changed) {
      state = changed
      drawControls()
    },
  })
  signal.addEventListener('abort', frame.destroy)

  const address = h('span.address.one-line.grow')
  const choice = h('select.address.grow', { 'aria-label': t('Server'), onchange: choose })
  const point = iconButton('point', t('Point at an element'), () => frame.pick(!state.picking))
  const widths = ['desktop', 'phone'].map((name) => Object.assign(iconButton(name, t(WIDTHS[name]), () => setWidth(name)), { name }))
  const openTab = t('Open the app in a new tab')
  const tab = h('a.icon-button', { target: '_blank', rel: 'noopener noreferrer', 'aria-label': openTab, title: openTab }, icon('external'))
  const end = iconButton('power', t('Shut the app down, and free the run for the command line'), action(close))
  const bar = h('.panel-bar', {}, iconButton('reload', t('Reload the app'), frame.reload), address, choice, point, h('.width', {}, widths), tab, end)

  // Until the user chooses, the first is shown: a page that opens after its API takes its place.
  function choose() {
    chosen = choice.value
    draw()
  }

  function setWidth(name) {
    sessionStorage.setItem('width', name)
    stage.classList.toggle('phone', name === 'phone')
    for (const it of widths) it.ariaPressed = String(it.name === name)
  }

  async function startApp() {
    ;[serving, serveError] = [true, null]
    draw()
    await serve().catch((error) => (serveError = error.message))
    serving = false
    draw()
  }

  const drawNotes = whenChanged((warnings, picking, blocked) => {
    const banner = (tone, mark, text, ...more) => h('.banner', { 'data-tone': tone }, icon(mark), h('span.grow', {}, text), more)
    fill(
      notes,
      warnings.map((text) => banner('warning', 'warning', text)),
      blocked && banner('warning', 'warning', t(BLOCKED[blocked]), button(null, t('Reload the app'), frame.reload)),
      picking && banner('working', 'point', t('Click an element, or use the arrow keys and Enter. Escape cancels.')),
    )
  })

  const drawEmpty = whenChanged((kind, error) => {
    const [title, text] = NO_PREVIEW[kind].map((sentence) => t(sentence))
    const start = kind === 'stored' && button('play', t('Start the app'), action(startApp), 'primary')
    const failure = error && h('pre.banner', { role: 'alert', 'data-tone': 'error' }, error)
    fill(empty, icon('desktop'), h('h2', {}, title), h('p', {}, text), failure, start, ['building', 'starting'].includes(kind) && spinner())
  })

  const drawCrash = whenChanged((crash, error) => {
    crashed.hidden = !crash
    if (!crash) return fill(crashed)
    const code = crash.exit_code
    const output = h('pre', { tabindex: 0 }, error || crash.output || t('It printed nothing.'))
    fill(
      crashed,
      h('h2', {}, code === null ? t('The server has stopped answering') : t('The server ended with exit code {code}', { code })),
      h('code', {}, crash.command),
      output,
      button('play', t('Start it again'), action(startApp), 'primary'),
    )
    output.scrollTop = output.scrollHeight
  })

  const drawChoices = whenChanged((urls) => {
    fill(choice, urls.map((url) => h('option', { selected: url === chosen }, url)))
  })

  function drawControls() {
    point.disabled = !state.canPick
    point.ariaPressed = String(Boolean(state.picking))
    drawNotes(run?.preview_warnings ?? [], state.picking, state.blocked)
  }

  function draw() {
    const previews = run.previews.filter(({ url }) => isWebAddress(url))
    drawChoices(previews.map(({ url }) => url))
    const preview = previews[choice.selectedIndex]
    bar.hidden = stage.hidden = !preview
    const crash = serving || isBusy(run) ? null : run.crash
    drawCrash(crash, serveError)
    empty.hidden = Boolean(preview || crash)
    end.disabled = isBusy(run)
    choice.hidden = previews.length < 2
    address.hidden = !choice.hidden
    if (preview) tab.href = address.textContent = preview.url
    else drawEmpty(run.owner === 'other' ? 'elsewhere' : serving ? 'starting' : isBusy(run) ? 'building' : 'stored', !isBusy(run) && serveError)
    frame.show(preview?.url ?? null)

    // Not every server reloads its page when a file changes. During the work, a reload would disturb the user.
    const version = run.versions.findLast((it) => it.kind !== 'data')?.time
    if (!preview || !shownVersion) shownVersion = preview && version
    else if (version !== shownVersion && !isBusy(run) && !state.blocked) {
      shownVersion = version
      frame.reload()
    }
    drawControls()
  }

  setWidth(sessionStorage.getItem('width') ?? 'desktop')
  bar.hidden = stage.hidden = crashed.hidden = true
  return {
    icon: 'desktop',
    element: [bar, notes, crashed, stage, empty],
    update(latest) {
      run = latest
      draw()
    },
  }
}
