// Runs in the judge's container. The score goes to a file: a spec may well print what the app told it.
import { writeFileSync } from 'node:fs'

const cut = (text, size = 3000) => String(text).slice(0, size).toWellFormed()
const describe = (error) => cut(error.message ?? error.value)

export default class {
  tests = []
  errors = []

  printsToStdio() {
    return true
  }

  onBegin(_, suite) {
    this.tests = suite.allTests()
  }

  onError(error) {
    if (this.errors.length < 5) this.errors.push(describe(error))
  }

  onEnd() {
    const cases = this.tests.map((test) => {
      const { status = 'skipped', errors = [] } = test.results.at(-1) ?? {}
      const ok = status === 'passed' && test.expectedStatus === 'passed'
      const evidence = ok ? '' : cut(errors.map(describe).join('\n') || `Its status is "${status}".`)
      return { name: cut(test.titlePath().filter(Boolean).join(' › '), 300), ok, evidence }
    })
    const score = { total: cases.length, cases, errors: this.errors }
    writeFileSync(new URL('score.json', import.meta.url), JSON.stringify(score))
  }
}
