// What the user can press once a run has ended.

import { action } from './dialogs.js'
import { h } from './dom.js'
import { button } from './icons.js'
import { t } from './language.js'
import { connectModel } from './model.js'

/**
 * @typedef {object} Ending
 * @property {string} tone
 * @property {{ kind: 'steps' | 'cost' | 'time', value: number } | null} limit
 * @property {boolean} unproven Whether a requirement has no proof.
 * @property {boolean} hasFiles
 * @typedef {{ resume: (limits?: object) => Promise<unknown>, check: () => Promise<unknown>, tryApp: () => void }} Steps
 */

/** @type {(ending: Ending, steps: Steps) => unknown[]} */
export function nextSteps({ tone, limit, unproven, hasFiles }, { resume, check, tryApp }) {
  /** @type {(label: string, kind?: string) => HTMLElement} */
  const goOn = (label, kind = 'primary') => button('play', label, action(() => resume()), kind)
  /** @param {string} [kind] */
  const checkAgain = (kind) => hasFiles && button('shield', t('Check again'), action(check), kind)
  const changeModel = action(async () => (await connectModel()) && resume())

  if (limit) return [newLimit(limit, resume)]
  if (tone === 'passed') return [button('desktop', t('Try the app'), tryApp, 'try-app')]
  if (tone === 'changed') return [checkAgain('primary')]
  if (tone === 'unchecked') return [(unproven || !hasFiles) && goOn(t('Prove the rest')), checkAgain(unproven ? 'plain' : 'primary')]
  if (tone === 'failed') return [goOn(t('Try to fix it')), checkAgain()]
  return [goOn(t('Resume')), tone === 'error' && button('key', t('Change the model or key'), changeModel)]
}

/** @type {(limit: NonNullable<Ending['limit']>, resume: Steps['resume']) => HTMLElement} */
function newLimit({ kind, value }, resume) {
  const label = { steps: t('New limit in steps'), cost: t('New limit in US dollars'), time: t('New limit in seconds') }[kind]
  const range = kind === 'steps' ? { min: 1, max: 1e6, step: 1 } : { min: 0.0001, step: 'any' }
  const field = h('input.field', { type: 'number', value, required: true, ...range })
  const onsubmit = action(() => resume({ [`max_${kind}`]: field.valueAsNumber }))
  return h('form.inline', { onsubmit }, h('label.inline', {}, label, field), h('button.button.primary', {}, t('Go on')))
}
