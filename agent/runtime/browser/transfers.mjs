// Uploads and downloads.
import { existsSync } from 'node:fs'
import { open } from 'node:fs/promises'
import { basename, extname, resolve, sep } from 'node:path'
import { textPattern } from './page_text.mjs'
import { point } from './pointer.mjs'
import { quoted } from './targets.mjs'

const PICTURES = { png: 'image/png', jpg: 'image/jpeg', jpeg: 'image/jpeg', webp: 'image/webp' }
const TEXTS = {
  txt: ['text/plain', 'Sample text\n'],
  md: ['text/markdown', '# Sample\n\nSample text\n'],
  csv: ['text/csv', 'name,amount\nApple,3\nPear,5\n'],
  json: ['application/json', '[{"name": "Apple", "amount": 3}, {"name": "Pear", "amount": 5}]\n'],
  svg: ['image/svg+xml', '<svg xmlns="http://www.w3.org/2000/svg" width="64" height="64"><circle cx="32" cy="32" r="30"/></svg>\n'],
  pdf: [
    'application/pdf',
    '%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n' +
      '3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n',
  ],
}

// Runs in the page.
function draw(type) {
  const canvas = Object.assign(document.createElement('canvas'), { width: 64, height: 64 })
  Object.assign(canvas.getContext('2d'), { fillStyle: 'teal' }).fillRect(0, 0, 64, 64)
  return canvas.toDataURL(type).split(',')[1]
}

async function fileFor(tab, name) {
  const path = resolve(tab.files, name.replace(/^\/workspace\//, ''))
  if (!path.startsWith(resolve(tab.files) + sep)) throw new Error(`${quoted([name])} is outside the project`)
  if (existsSync(path)) return path
  const type = name === basename(name) ? extname(name).slice(1).toLowerCase() : ''
  if (Object.hasOwn(TEXTS, type)) return { name, mimeType: TEXTS[type][0], buffer: Buffer.from(TEXTS[type][1]) }
  if (Object.hasOwn(PICTURES, type)) {
    return { name, mimeType: PICTURES[type], buffer: Buffer.from(await tab.page.evaluate(draw, PICTURES[type]), 'base64') }
  }
  const types = Object.keys({ ...PICTURES, ...TEXTS }).join(', ')
  throw new Error(`the project has no file ${quoted([name])}. A sample is made for a bare name that ends in ${types}`)
}

// Clicks, and gives the page's event that follows from it.
async function clickFor(tab, target, event, missing) {
  const coming = tab.page.waitForEvent(event, { timeout: 2 * tab.timeout }).catch(() => null)
  await point(tab, target)
  const came = await coming
  if (!came) throw new Error(missing)
  return came
}

export async function upload(tab, target, { value }) {
  const file = await fileFor(tab, value)
  const field = target ?? tab.page.locator('input[type=file]').first()
  if (!target && !(await field.count())) throw new Error('the page has no file field. Name the button that asks for a file')
  if (await field.evaluate((element) => element.type === 'file')) return field.setInputFiles(file, { timeout: tab.timeout })
  await (await clickFor(tab, field, 'filechooser', 'the click asked for no file')).setFiles(file)
}

export async function download(tab, target, { value }) {
  const file = await clickFor(tab, target, 'download', 'the click started no download')
  const problem = await file.failure()
  if (problem) throw new Error(`the download failed: ${problem}`)
  const handle = await open(await file.path())
  const { buffer, bytesRead } = await handle.read(Buffer.alloc(1 << 20)).finally(() => handle.close())
  await file.delete()
  const [name, text] = [file.suggestedFilename(), buffer.toString('utf8', 0, bytesRead)]
  // In a table of values, a comma between digits ends a number.
  const found = !value || [name, text, text.replaceAll(',', ' ')].some((part) => textPattern(value, 'part').test(part))
  if (!found) throw new Error(`the download is ${quoted([name])}, and starts with ${quoted([text.slice(0, 200)])}`)
}
