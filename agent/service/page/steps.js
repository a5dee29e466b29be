// One tool call in the conversation: a line that opens to its arguments and its result.

import { enlarge } from './dialogs.js'
import { fill, h, withControlsShown } from './dom.js'
import { icon, spinner } from './icons.js'
import { N_, t } from './language.js'

const SUMMARY_CHARACTERS = 200
const TOOLS = new Map(
  Object.entries({
    plan: ['list', N_('Plan')],
    read_file: ['file', N_('Read')],
    write_file: ['edit', N_('Write')],
    edit_file: ['edit', N_('Edit')],
    list_directory: ['folder', N_('List')],
    search_files: ['search', N_('Search')],
    execute_command: ['terminal', N_('Run a command')],
    start_server: ['play', N_('Serve')],
    read_process: ['terminal', N_('Read output')],
    stop_process: ['stop', N_('Stop process')],
    browse: ['globe', N_('Browse')],
    view_page: ['globe', N_('View page')],
    prove: ['shield', N_('Prove requirement')],
    report: ['warning', N_('Report a fault')],
    withdraw: ['undo', N_('Withdraw a proof')],
    dispute: ['question', N_('Dispute a proof')],
    ask_user: ['question', N_('Ask')],
  }),
)

export function pictureButton(image) {
  return h('button.sent-picture', { type: 'button', onclick: () => enlarge(image) }, image)
}

/** `notes` are what Hutch told the model before this step. */
export function createStep({ name, summary }, args, notes, parts) {
  let outcome
  const ending = h('span.ending', {}, spinner())
  const inside = h('.inside')
  const [symbol, label] = TOOLS.get(name) ?? ['terminal', name]
  const line = h('summary', {}, icon(symbol), h('b.one-line', {}, t(label)), h('code.one-line.grow', {}, withControlsShown(summary.slice(0, SUMMARY_CHARACTERS).replace(/\s+/g, ' '))), ending)
  const element = h('details.tool-step', { ontoggle: draw }, line, inside)

  // A long run has thousands of steps, and few are ever opened.
  function draw() {
    if (!element.open) return
    const block = (title, value) => [h('small', {}, title), h('pre', { tabindex: 0 }, typeof value === 'string' ? value : JSON.stringify(value, null, 1))]
    fill(
      inside,
      Object.entries(args).map(([title, value]) => block(title, value)),
      outcome?.text && block(t('Result'), outcome.text),
      outcome?.pictures?.map(({ path }) => pictureButton(parts.picture(path, t('Picture')))),
      notes.map((text) => block(t("Hutch's note to the model"), text)),
    )
  }

  return {
    element,
    finish(result) {
      outcome = result
      const [tone, mark, words] = result.interrupted ? ['interrupted', 'stop', t('Stopped')] : result.ok ? ['passed', 'check', t('Done')] : ['failed', 'close', t('Failed')]
      ending.dataset.tone = tone
      fill(ending, icon(mark), h('span.unseen', {}, words))
      draw()
    },
  }
}
