// Says what the zip file will hold, and saves it.

import { getBlob, getJson } from './api.js'
import { ask, checkbox, fileList } from './dialogs.js'
import { h } from './dom.js'
import { t, tn } from './language.js'

/** @type {(api: string, id: string, signal: AbortSignal) => Promise<void>} */
export async function download(api, id, signal) {
  const holds = await getJson(`${api}/download_contents`)
  const stored = [...(holds.has_services ? [t('A dump of each database')] : []), ...holds.data]
  const data = checkbox(t("Include the app's data"))
  const secrets = checkbox(t('Include the secrets. Anyone who gets the file can use them.'))
  const zip = await ask({
    title: t('Download the project'),
    content: [
      h('p', {}, tn('The zip file has {count} file of the project, and says how to run it.', 'The zip file has {count} files of the project, and says how to run it.', holds.files)),
      stored.length > 0 && [fileList(t('What the app has stored'), stored), data.element],
      holds.secrets.length > 0 && [fileList(t('Files with keys or passwords'), holds.secrets), secrets.element],
      fileList(t('Left out'), holds.left_out),
      h('details', { open: true }, h('summary', {}, t('How to run it')), h('pre', {}, holds.how_to_run)),
    ],
    yes: t('Download'),
    submit: () => getBlob(`${api}/download?data=${data.input.checked}&secrets=${secrets.input.checked}`),
  })
  if (!zip) return
  const href = URL.createObjectURL(zip)
  h('a', { href, download: `${id}.zip` }).click()
  signal.addEventListener('abort', () => URL.revokeObjectURL(href))
}
