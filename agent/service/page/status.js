// The one status of a run, for the list, the heading and the versions.

import { h } from './dom.js'
import { N_, t } from './language.js'

/** @type {Record<string, string>} */
const LABELS = {
  queued: N_('Queued'),
  working: N_('Working'),
  asking: N_('Needs you'),
  passed: N_('Passed'),
  unchecked: N_('Unchecked'),
  changed: N_('Changed since the check'),
  failed: N_('Failed'),
  limit: N_('Limit reached'),
  error: N_('Error'),
  interrupted: N_('Stopped'),
}

/** @param {{ status: string, needs_user?: boolean, changed_since?: boolean }} run */
export const toneOf = (run) => (run.needs_user ? 'asking' : run.changed_since ? 'changed' : run.status)

/** @param {string} tone */
export const statusLabel = (tone) => t(LABELS[tone] ?? tone)

/** @param {string} tone */
export const statusPill = (tone) => h('span.pill', { 'data-tone': tone }, h('span.dot'), statusLabel(tone))

/** @param {{ status: string }} run */
export const isBusy = (run) => run.status === 'working' || run.status === 'queued'

/** @param {{ status: string, owner: string | null }} run */
export const canChange = (run) => !isBusy(run) && run.owner !== 'other'
