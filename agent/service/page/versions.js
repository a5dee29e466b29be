// The run's versions, newest first, and the question before going back to one.

import { post } from './api.js'
import { action, ask, checkbox, fileList } from './dialogs.js'
import { fill, h, whenChanged } from './dom.js'
import { button } from './icons.js'
import { t, tn, when } from './language.js'
import { splitElements } from './picked.js'
import { canChange, statusPill } from './status.js'

/**
 * @typedef {object} Version
 * @property {number} step
 * @property {number} time
 * @property {'start' | 'request' | 'edit' | 'data' | 'undo'} kind
 * @property {number | null} request
 * @property {string} text
 * @property {number | null} to_step
 * @property {boolean} undone
 * @property {string | null} status
 * @property {string} reason
 * @property {number} changed
 * @property {string[]} paths
 * @property {boolean} current
 */

const NAMED_PATHS = 4

/** @param {Version} version */
function titleOf({ kind, request, to_step: step }) {
  if (kind === 'request') return t('Request {number}', { number: request ?? 0 })
  if (kind === 'undo') return step == null ? t('Request {number} was undone.', { number: request ?? 0 }) : t('The files are back at step {step}.', { step })
  return { start: t('The start'), edit: t('Edited by hand'), data: t('The app stored data') }[kind]
}

/** @param {string | null} text */
export const quotation = (text) => text && h('blockquote', {}, splitElements(text).words)

/**
 * Says what an undo would do, and does it if the user agrees. With no `version`, it takes back the last request.
 * @type {(api: string, version?: Version) => Promise<{ conflicts: string[] } | undefined>}
 */
export async function undo(api, version) {
  const step = version?.step
  const would = await post(`${api}/preview_undo`, { step })
  const withData = version && (would.data.length > 0 || would.backup_step != null) && checkbox(t("Also put the app's data back as it was then"))
  const done = await ask({
    title: version ? t('Go back to this version?') : t('Undo this request?'),
    content: [
      version && h('b', {}, titleOf(version)),
      quotation(version ? version.text : would.text),
      fileList(t('These files are put back'), would.restored),
      fileList(t('These files are removed'), would.removed),
      !would.restored.length && !would.removed.length && h('p', {}, t('No file of the code changes.')),
      fileList(t('These keep your later edits, which overlap'), would.conflicts),
      fileList(t('Your edits by hand to these are set aside'), would.edits),
      fileList(t("The app's data stays as it is now"), would.data),
      withData && withData.element,
      would.backup_step != null && h('small', {}, t('For the databases, that is their backup from after step {step}.', { step: would.backup_step })),
      h('small', {}, t('You can return under Versions.')),
    ],
    yes: version ? t('Go back') : t('Undo'),
    submit: () => post(`${api}/undo`, { step, data: withData ? withData.input.checked : false }),
  })
  return done?.undone
}

/** @param {(version: Version) => Promise<unknown>} goBack */
export function versionsPanel(goBack) {
  const element = h('.sheet')

  /** @type {(version: Version, enabled: boolean) => HTMLElement} */
  function row(version, enabled) {
    const { step, time, text, undone, status, reason, changed, paths, current } = version
    const names = paths.slice(0, NAMED_PATHS).join(', ') + (changed > NAMED_PATHS ? ', …' : '')
    const back = button('undo', t('Go back'), action(() => goBack(version)))
    Object.assign(back, { disabled: !enabled, ariaLabel: t('Go back to step {step}', { step }) })
    const verdict = status && Object.assign(statusPill(status), { title: reason })
    const heading = h('.buttons', {}, h('b', {}, titleOf(version)), verdict, undone && h('span.pill', { 'data-tone': 'none' }, t('undone')))
    const facts = [t('Step {number}', { number: step }), when(time), tn('{count} file', '{count} files', changed)].join(' · ')
    const words = h('.grow', {}, heading, quotation(text), h('small', {}, facts), h('small.one-line', { title: paths.join('\n') }, names))
    return h('li.version', {}, words, current ? h('span.pill', { 'data-tone': 'working' }, t('Current')) : back)
  }

  const draw = whenChanged((/** @type {Version[]} */ versions, /** @type {boolean} */ enabled) => {
    const rows = versions.toReversed().map((it) => row(it, enabled))
    fill(element, rows.length ? h('ol.versions', {}, rows) : h('p.muted', {}, t('There are no files yet.')))
  })
  /** @param {{ versions: Version[], status: string, owner: string | null }} run */
  const update = (run) => draw(run.versions, canChange(run))
  return { icon: 'clock', label: t('Versions'), element, update }
}
