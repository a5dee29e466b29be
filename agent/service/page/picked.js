// How an element that was pointed at travels in a message, and how it is shown.

import { h, withControlsShown } from './dom.js'
import { icon } from './icons.js'
import { N_, t } from './language.js'

// Fenced text belongs to the sentence before it, so the app's words never become a requirement of their own.
const FENCED = /\n\n```element\n(.*)\n```/g

export function joinElements(words, descriptions) {
  return words + descriptions.map((line) => `\n\n\`\`\`element\n${line}\n\`\`\``).join('')
}

export function splitElements(text) {
  return { words: text.replace(FENCED, ''), descriptions: [...text.matchAll(FENCED)].map((match) => match[1]) }
}

const FIELDS = { role: N_('Kind'), text: N_('Text'), path: N_('Page'), source: N_('Source file'), selector: N_('Selector'), html: N_('HTML') }

/** @param {Record<string, unknown>} element */
export function elementLabel({ role, text, selector }) {
  return [role, text].filter(Boolean).join(' · ') || String(selector || t('Element in the app'))
}

/**
 * The element in a description, or null: a message from the API can fence any text.
 * @param {string} description
 * @returns {Record<string, string> | null}
 */
function elementIn(description) {
  try {
    const element = JSON.parse(description.slice(description.indexOf('{')))
    const isKnown = Object.entries(element).every(([name, value]) => Object.hasOwn(FIELDS, name) && typeof value === 'string')
    return isKnown ? element : null
  } catch {
    return null
  }
}

/**
 * The previewed app wrote the description, so the chip opens to show all of it.
 * @param {string} description
 * @param {...Node} more
 */
export function elementChip(description, ...more) {
  const element = elementIn(description)
  const rows = Object.entries(FIELDS).map(([name, label]) => element?.[name] && [h('dt', {}, t(label)), h('dd', {}, withControlsShown(element[name]))])
  const whole = element ? h('dl', {}, rows) : h('pre', {}, withControlsShown(description))
  return h('.chip.picked', {}, icon('point'), h('details', {}, h('summary.one-line', {}, elementLabel(element ?? {})), whole), more)
}
