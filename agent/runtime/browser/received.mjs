// Remembers what the app sent to the visitors of the checks, so that it can be searched for secrets.
import { isOwn } from './watching.mjs'

const MOST_PATHS = 500
const MOST_CHARACTERS = 20_000_000
const MOST_HITS = 20

/** @type {Map<string, boolean>} Each path that was answered, and whether it is a file, such as a script or a picture. */
const paths = new Map()
/** @type {Map<string, string>} The path of each page or API answer, by its text. Files are searched on the disk. */
const texts = new Map()
let characters = 0

/** @param {{ url(): string, status(): number, headers(): Record<string, string>, request(): { resourceType(): string }, text(): Promise<string> }} response */
export async function remember(response) {
  if (!isOwn(response.url())) return
  const path = new URL(response.url()).pathname.slice(0, 500)
  const isFile = !['document', 'fetch', 'xhr'].includes(response.request().resourceType())
  if (paths.size < MOST_PATHS && response.status() < 400) paths.set(path, isFile)
  const isText = /html|json|javascript|text\/(plain|x-component)/.test(response.headers()['content-type'] ?? '')
  if (isFile || !isText || characters > MOST_CHARACTERS) return
  const text = await response.text().catch(() => '') // The page may have gone.
  if (!texts.has(text)) characters += text.length
  texts.set(text, path)
}

/**
 * `hits` has the index of each of `values` that an answer held, with that answer's path.
 * @param {unknown} _tabs
 * @param {{ values: string[] }} request
 */
export function received(_tabs, { values }) {
  const hits = values.flatMap((value, index) => {
    const found = [...texts].find(([text]) => text.includes(value))
    return found ? [[index, found[1]]] : []
  })
  return { paths: Object.fromEntries(paths), hits: hits.slice(0, MOST_HITS) }
}
