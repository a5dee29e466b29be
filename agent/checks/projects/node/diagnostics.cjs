// Loaded into each Node process of a script that has failed, and is run again. A linter or type checker is asked for
// its machine-readable report, which is appended to results.jsonl beside this file. diagnostics.py reads the lines.
// It runs on the project's Node, so it uses nothing newer than Node 12 has.
'use strict'
const { spawnSync } = require('child_process')
const { appendFileSync, existsSync, realpathSync } = require('fs')

const TOOLS = [
  { tool: 'eslint', program: '/eslint/bin/eslint.js', options: ['--format', 'json'] },
  { tool: 'tsc', program: '/typescript/bin/tsc', options: ['--pretty', 'false'] },
  { tool: 'tsc', program: '/vue-tsc/bin/vue-tsc.js', options: ['--pretty', 'false'] },
  { tool: 'oxlint', program: '/oxlint/bin/oxlint', options: ['--format', 'json'] },
  { tool: 'biome', program: '/@biomejs/biome/bin/biome', options: ['--reporter=json', '--max-diagnostics=none'] },
]
const { env, argv, execArgv, execPath } = process
const main = argv[1] && existsSync(argv[1]) ? realpathSync(argv[1]) : ''
const known = TOOLS.find(({ program }) => main.endsWith(`/node_modules${program}`))

if (known && !env.HUTCH_IN_TOOL) {
  const { status, stdout } = spawnSync(execPath, [...execArgv, ...argv.slice(1), ...known.options], {
    env: { ...env, HUTCH_IN_TOOL: '1' },
    encoding: 'utf8',
    maxBuffer: 1 << 25,
  })
  const strict = argv.some((word) => /^--(max-warnings|deny-warnings|error-on-warnings)\b/.test(word))
  const report = { tool: known.tool, cwd: process.cwd(), exit_code: status, output: stdout || '', strict }
  appendFileSync(`${__dirname}/results.jsonl`, `${JSON.stringify(report)}\n`)
  // The script then goes on to its other commands, so its own exit code shows whether any of those fails too.
  process.exit(existsSync(`${__dirname}/go-on`) || status === 0 ? 0 : 1)
}
