// The box in which a message is written, with its files and the elements that were pointed at.

import { toAttachment } from './api.js'
import { showError } from './dialogs.js'
import { fill, h } from './dom.js'
import { flushDrafts, loadDraft, saveDraft } from './drafts.js'
import { icon, iconButton } from './icons.js'
import { t } from './language.js'
import { elementChip, joinElements } from './picked.js'

const PICTURE = /\.(png|jpe?g|gif|webp)$/i

/**
 * `name` names the draft. It is kept until `send` has succeeded, and keeps its `key` until it changes, so the service
 * knows a second try for the same message. Files can be dropped anywhere until `signal` ends.
 */
export function createComposer({ name, label, send, limits, signal, tools }) {
  let files = []
  let elements = []
  let key = null
  let sending = false
  let isLoaded = false
  const input = h('textarea', { rows: 2, 'aria-label': label, placeholder: label, oninput: () => changed(), onkeydown, onpaste })
  const picker = h('input', { type: 'file', multiple: true, hidden: true, onchange: () => addFiles(picker.files).then(() => (picker.value = '')) })
  const chips = h('.chips')
  const submit = h('button.icon-button.primary', { 'aria-label': t('Send'), title: t('Send (Enter). Shift+Enter starts a new line.') }, icon('send'))
  const attach = iconButton('attach', t('Attach a picture or file'), () => picker.click())
  const element = h('form.composer', { onsubmit }, chips, input, h('.tools', {}, attach, picker, h('.grow'), tools, submit))
  let restored = restore()

  async function restore() {
    const before = input.value
    const draft = await loadDraft(name, signal).catch(() => null)
    if (!draft) return
    const typed = input.value.startsWith(before) ? input.value.slice(before.length) : input.value
    ;({ attachments: files, elements, key } = draft)
    input.value = [draft.text, typed].filter(Boolean).join('\n')
    isLoaded = true
    if (typed || !key) key = crypto.randomUUID()
    if (typed) changed()
    draw()
    drawChips()
  }

  function changed(newFiles) {
    key = crypto.randomUUID()
    draw()
    save(newFiles)
  }

  function save(newFiles) {
    if (isLoaded) saveDraft(name, { text: input.value, elements, key, time: Date.now() / 1000 }, newFiles)
  }

  function draw() {
    submit.disabled = sending || !(input.value.trim() || files.length)
    input.style.height = 'auto'
    if (input.scrollHeight) input.style.height = `${input.scrollHeight}px`
  }

  function onkeydown(event) {
    // Safari ends a composition before the keydown of its Enter, and marks that with code 229 alone.
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing || event.keyCode === 229) return
    event.preventDefault()
    element.requestSubmit()
  }

  function onpaste(event) {
    const { files: pasted, types } = event.clipboardData
    // An office program copies a picture of the text along with the text.
    if (!pasted.length || (types.includes('text/plain') && types.includes('text/html'))) return
    event.preventDefault()
    addFiles(pasted)
  }

  async function addFiles(list) {
    const added = [...list]
    await restored
    const { max_body: maxBody = Infinity, max_attachments: count = Infinity } = limits()
    const megabytes = Math.floor((maxBody * 0.75) / 2 ** 20) - 1 // Base64 adds a third, and the text needs some.
    const size = [...files, ...added].reduce((sum, file) => sum + (file.size ?? file.data.length * 0.75), 0)
    if (size > megabytes * 2 ** 20) return showError(new Error(t('The files of one message can be at most {megabytes} MB. These were not added.', { megabytes })))
    if (files.length + added.length > count) return showError(new Error(t('A message can have at most {count} files. These were not added.', { count })))
    for (const file of added) {
      const unreadable = () => showError(new Error(t("{name} can't be read. If it is a folder, attach it as a zip file.", { name: file.name })))
      const attachment = await toAttachment(file).catch(unreadable)
      if (attachment) files = [...files, attachment]
    }
    await keep(files, elements)
  }

  async function keep(keptFiles, keptElements) {
    files = keptFiles
    elements = keptElements
    changed(files)
    await flushDrafts()
    drawChips()
  }

  function drawChips() {
    const remove = (name, item) =>
      iconButton('close', t('Remove {name}', { name }), () => {
        keep(files.filter((it) => it !== item), elements.filter((it) => it !== item))
        input.focus()
      })
    fill(
      chips,
      files.map((file) => {
        const mark = PICTURE.test(file.name) ? h('img', { src: `data:image/png;base64,${file.data}`, alt: '' }) : icon('file')
        return h('.chip', {}, mark, h('span.one-line', {}, file.name), remove(file.name, file))
      }),
      elements.map((it) => elementChip(it.text, remove(it.label, it))),
    )
  }

  async function onsubmit(event) {
    event.preventDefault()
    if (submit.disabled) return
    sending = true
    draw()
    await restored
    save()
    const sent = { words: input.value, files, elements }
    try {
      const then = await send({ text: joinElements(sent.words.trim(), sent.elements.map((it) => it.text)), attachments: sent.files, key })
      // What was typed or added while the message was on its way stays.
      if (input.value.startsWith(sent.words)) input.value = input.value.slice(sent.words.length)
      document.querySelector('.toast')?.remove()
      await keep(files.filter((it) => !sent.files.includes(it)), elements.filter((it) => !sent.elements.includes(it)))
      then?.()
    } catch (error) {
      showError(error)
    }
    sending = false
    draw()
  }

  function drag(event) {
    if (!event.dataTransfer.types.includes('Files')) return
    event.preventDefault()
    element.classList.toggle('dropping', event.type === 'dragover')
    if (event.type === 'drop') addFiles(event.dataTransfer.files)
  }

  for (const type of ['dragover', 'dragleave', 'drop']) window.addEventListener(type, drag, { signal })
  draw()

  return {
    element,
    focus: () => input.focus(),
    setHint: (hint) => (input.placeholder = hint),
    async write(words) {
      await restored
      input.value = words
      changed()
      input.focus()
    },
    /** Reads the draft again, after the service has changed it. */
    reload: () => (restored = restore()),
    async addElement(picked) {
      await restored
      await keep(files, [...elements.filter((it) => it.text !== picked.text), picked])
    },
  }
}
