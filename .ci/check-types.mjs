// `tsc --checkJs --strict` for the named files only. The command would also report on exempt files that they import.
import { fileURLToPath } from 'node:url'
import ts from 'typescript'

const files = process.argv.slice(2)
const modules = fileURLToPath(new URL('node_modules', import.meta.url))
// Globals, which every file sees.
const declarations = ['../agent/runtime/browser/page.d.ts', '../benchmarks/faults/express.d.ts'].map((path) => fileURLToPath(new URL(path, import.meta.url)))
const options = {
  allowJs: true,
  checkJs: true,
  strict: true,
  noEmit: true,
  target: ts.ScriptTarget.ESNext,
  module: ts.ModuleKind.Preserve,
  moduleDetection: ts.ModuleDetectionKind.Force,
  typeRoots: [`${modules}/@types`],
  paths: { '*': [`${modules}/*`] },
}
const host = ts.createCompilerHost(options)
const program = ts.createProgram([...files, ...declarations], options, host)
const problems = [...files, ...declarations].flatMap((file) => ts.getPreEmitDiagnostics(program, program.getSourceFile(file)))
process.stdout.write(ts.formatDiagnostics(problems, host))
process.exitCode = problems.length ? 1 : 0
