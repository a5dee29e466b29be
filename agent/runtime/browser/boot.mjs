// Node's whole command line. The driver's modules come as the first line of stdin, and never touch the disk,
// so nothing that a task can write decides what runs.
import { registerHooks } from 'node:module'
import { createInterface } from 'node:readline'

const HOME = 'file:///opt/hutch/driver/'
const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]()
const sources = JSON.parse((await lines.next()).value)
registerHooks({
  resolve(name, context, next) {
    const ours = name.startsWith(HOME) || (name.startsWith('./') && context.parentURL?.startsWith(HOME))
    return ours ? { url: new URL(name, HOME).href, shortCircuit: true } : next(name, context)
  },
  load(url, context, next) {
    if (!url.startsWith(HOME)) return next(url, context)
    return { format: 'module', source: sources[url.slice(HOME.length)], shortCircuit: true }
  },
})
await (await import(`${HOME}driver.mjs`)).serve(lines)
