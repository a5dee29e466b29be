// The project's files at the last checkpoint, and the content of one.

import { encodePath, getBlob, getJson } from './api.js'
import { showError } from './dialogs.js'
import { fill, h, whenChanged } from './dom.js'
import { icon } from './icons.js'
import { t } from './language.js'

const MAX_SHOWN = 1 << 20
const MAX_NUMBERED_LINES = 5000
const FEW_FILES = 60
const PICTURE = /\.(png|jpe?g|gif|webp|avif|ico)$/i // Not SVG, which can hold a script.

export function filesPanel(api) {
  const tree = h('.file-tree')
  const content = h('.sheet', { tabindex: 0 }, h('p.muted', {}, t('Choose a file to read it.')))
  const opened = new Map()
  let chosen

  async function contentOf({ path, kind, size }) {
    if (size > MAX_SHOWN) return h('p.muted', {}, t('This file is binary or over 1 MB. Download the project to open it.'))
    const blob = await getBlob(`${api}/files/${encodePath(path)}`)
    if (kind === 'file' && PICTURE.test(path)) {
      return h('img', { src: URL.createObjectURL(blob), alt: path, onload: ({ target }) => URL.revokeObjectURL(target.src) })
    }
    const text = await blob.text()
    if (kind === 'link') return h('p', {}, t('A link to {target}', { target: text }))
    if (text.includes('\0')) return h('p.muted', {}, t('This file is binary or over 1 MB. Download the project to open it.'))
    const lines = text.split(/(?<=\n)/)
    return lines.length > MAX_NUMBERED_LINES ? h('pre', {}, text) : h('pre.source', {}, lines.map((line) => h('span', {}, line)))
  }

  async function open(file) {
    chosen = file.path
    for (const it of tree.querySelectorAll('button')) it.ariaCurrent = String(it.title === chosen)
    const shown = await contentOf(file).catch((error) => h('p', {}, error.message))
    if (chosen === file.path) fill(content, h('h2', {}, file.path), shown)
  }

  /** The folders and then the files in `prefix`. A folder is filled when it is first opened. */
  function level(files, prefix, openAll) {
    const groups = Map.groupBy(files, ({ path }) => path.slice(0, path.indexOf('/', prefix.length) + 1))
    const here = groups.get('') ?? []
    groups.delete('')
    const row = (mark, path) => [icon(mark), h('span.one-line', {}, path.slice(prefix.length))]
    const folders = [...groups].map(([path, inside]) => {
      const list = h('div')
      const folder = h('details', { open: opened.get(path) ?? (openAll || groups.size === 1) }, h('summary', {}, row('folder', path.slice(0, -1))), list)
      const draw = () => folder.open && !list.firstChild && fill(list, level(inside, path, openAll))
      folder.ontoggle = () => (opened.set(path, folder.open), draw())
      draw()
      return folder
    })
    const leaf = (file) => h('button', { title: file.path, 'aria-current': String(file.path === chosen), onclick: () => open(file) }, row('file', file.path))
    return [folders, here.map(leaf)]
  }

  async function load(version) {
    const { files } = version ? await getJson(`${api}/files`) : { files: [] }
    fill(tree, files.length ? level(files, '', files.length <= FEW_FILES) : h('p.muted', {}, t('There are no files yet.')))
    const still = files.find(({ path }) => path === chosen)
    if (still) await open(still)
    else fill(content, h('p.muted', {}, t('Choose a file to read it.')))
  }

  const draw = whenChanged(load, showError)
  return { icon: 'folder', label: t('Files'), element: h('.file-view', {}, tree, content), update: (run) => draw(run.versions.at(-1)) }
}
