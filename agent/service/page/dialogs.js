// What appears above the page: an error, a question, an enlarged picture.

import { fill, h } from './dom.js'
import { button, icon, iconButton, spinner } from './icons.js'
import { t } from './language.js'

const LISTED_FILES = 200

export function showError(error) {
  if (error.name === 'AbortError') return
  document.querySelector('.toast')?.remove()
  const toast = h('.toast', { role: 'alert' }, icon('warning'), h('span', {}, error.message))
  toast.append(iconButton('close', t('Close'), () => toast.remove()))
  document.body.append(toast)
}

/** A handler of a click or a submit that runs once at a time, and shows its failure. */
export function action(work) {
  return async (event) => {
    const { currentTarget } = event
    event.preventDefault()
    if (currentTarget.ariaBusy) return
    currentTarget.ariaBusy = 'true'
    document.querySelector('.toast')?.remove()
    await work().catch(showError)
    currentTarget.ariaBusy = null
  }
}

function show(dialog) {
  document.body.append(dialog)
  dialog.showModal()
  return new Promise((resolve) =>
    dialog.addEventListener('close', () => {
      dialog.remove()
      resolve(dialog.returnValue)
    }),
  )
}

/**
 * A form that stays open, and shows the error, until `submit` has succeeded. Resolves to its result, or to undefined
 * if the user cancels.
 * @param {{ title: string, content: unknown, yes: string, submit?: () => Promise<any>, danger?: boolean, canCancel?: boolean }} question
 * @returns {Promise<any>}
 */
export async function ask({ title, content, yes, submit = async () => true, danger = false, canCancel = true }) {
  let result, submitted
  const problem = h('.banner', { role: 'alert', 'data-tone': 'error', hidden: true })
  const agree = h(`button.button.primary${danger ? '.danger' : ''}`, {}, yes)
  const cancel = Object.assign(button(null, t('Cancel'), () => dialog.close()), { hidden: !canCancel })

  function setBusy(busy) {
    agree.disabled = cancel.disabled = busy
    fill(agree, busy && spinner(), yes)
  }

  async function carryOut() {
    problem.hidden = true
    setBusy(true)
    try {
      result = await submit()
      dialog.close()
    } catch (error) {
      fill(problem, error.message).hidden = false
      if (!dialog.open) showError(error)
    }
    setBusy(false)
  }

  function onsubmit(event) {
    event.preventDefault()
    submitted = carryOut()
  }

  const form = h('form', { onsubmit }, h('h2', {}, title), h('.content', {}, content), problem, h('.buttons', {}, cancel, agree))
  const dialog = h('dialog.confirm', { 'aria-label': title }, form)
  await show(dialog)
  await submitted
  return result
}

export const labelled = (label, field) => h('label.entry', {}, h('span', {}, label), field)

export function checkbox(label) {
  const input = h('input', { type: 'checkbox' })
  return { input, element: h('label.checkbox', {}, input, label) }
}

export function fileList(title, paths) {
  const more = paths.length > LISTED_FILES && h('li', {}, t('and {count} more', { count: paths.length - LISTED_FILES }))
  const list = h('ul.paths', { 'aria-label': title }, paths.slice(0, LISTED_FILES).map((path) => h('li', {}, path)), more)
  return paths.length > 0 && h('.entry', {}, h('span', {}, title), list)
}

export function enlarge({ src, alt }) {
  const dialog = h('dialog.enlarged', { 'aria-label': alt || t('Picture'), onclick: () => dialog.close() })
  dialog.append(iconButton('close', t('Close')), h('img', { src, alt }))
  show(dialog)
}
