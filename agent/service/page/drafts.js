// A message that is not sent yet. The service keeps it, as its next start may be on another port. Until the service
// has the words, they wait in the browser's storage.

import { getJson, put } from './api.js'

/**
 * @typedef {{ name: string, data: string }} Attachment
 * @typedef {{ text: string, elements: { label: string, text: string }[], key: string | null, time: number }} Words
 * @typedef {Words & { attachments: Attachment[] }} Draft
 */

export const NEW_RUN = '.new'
const RETRY_MS = 1500
const TYPING_MS = 200

/** What the service does not have yet. @type {Map<string, Words & { attachments?: Attachment[] }>} */
const unsaved = new Map()
let saving = Promise.resolve()
let timer = 0

/** @param {string} name */
const pathOf = (name) => `drafts/${encodeURIComponent(name)}`

/**
 * It waits until the service can be reached.
 * @type {(name: string, signal: AbortSignal) => Promise<Draft>}
 */
export async function loadDraft(name, signal) {
  await flushDrafts()
  for (;;) {
    signal.throwIfAborted()
    const stored = await getJson(pathOf(name)).catch(() => null)
    const local = unsaved.get(name) ?? JSON.parse(localStorage.getItem(`draft:${name}`) ?? 'null')
    if (stored) return local?.time > stored.time ? { ...stored, ...local } : stored
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS))
  }
}

/**
 * With no `attachments`, the stored ones stay.
 * @type {(name: string, words: Words, attachments?: Attachment[]) => void}
 */
export function saveDraft(name, words, attachments = unsaved.get(name)?.attachments) {
  unsaved.set(name, attachments ? { ...words, attachments } : words)
  flushIn(TYPING_MS)
  localStorage.setItem(`draft:${name}`, JSON.stringify(words))
}

/** @param {number} delay */
function flushIn(delay) {
  clearTimeout(timer)
  timer = window.setTimeout(flushDrafts, delay)
}

export function flushDrafts() {
  saving = saving.then(async () => {
    for (const [name, draft] of [...unsaved]) {
      if (!(await put(pathOf(name), draft).catch(() => flushIn(RETRY_MS))) || unsaved.get(name) !== draft) continue
      unsaved.delete(name)
      localStorage.removeItem(`draft:${name}`)
    }
  })
  return saving
}
