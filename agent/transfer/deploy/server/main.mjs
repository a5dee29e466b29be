// Installs, builds and starts the app as plan.json says: `main.mjs install|build|start|check|secrets`.
import * as fs from 'node:fs'
import { get } from 'node:http'
import { join } from 'node:path'
import { envFiles, outer, plan, resolve, run, runAll, say, SECRETS, stopAll, WORKSPACE } from './commands.mjs'
import { listening, ownAddresses, publish, reach } from './network.mjs'
import { hash, replace, Volume } from './volume.mjs'

const STATE = '/home/node/.deploy'
const LOADED = '/tmp/.front-page-has-loaded'

/** @param {string} name */
const recalled = (name) => (fs.existsSync(join(STATE, name)) ? fs.readFileSync(join(STATE, name), 'utf8') : '')
/** @type {(name: string, text: string) => void} */
const remember = (name, text) => replace(join(STATE, name), (draft) => fs.writeFileSync(draft, text, { flush: true }))

/**
 * A step of the image's build.
 * @param {import('./commands.mjs').Command[]} commands
 * @param {Record<string, string>} [more]
 */
async function inImage(commands, more) {
  const files = envFiles(false)
  for (const { path, text } of files) replace(join(WORKSPACE, path), (draft) => fs.writeFileSync(draft, text))
  await runAll(commands, false, more)
  for (const { path } of files) fs.rmSync(join(WORKSPACE, path), { force: true })
}

function install() {
  const { DEPLOY_NPM_REGISTRY: npm, DEPLOY_PYTHON_INDEX: python } = process.env
  return inImage(plan.install, {
    CI: 'true', // This freezes the lock files.
    ...(npm && { npm_config_registry: npm, pnpm_config_registry: npm, YARN_NPM_REGISTRY_SERVER: npm, YARN_REGISTRY: npm }),
    ...(python && { UV_DEFAULT_INDEX: python }),
  })
}

/** Files and the build are renewed only if the image or a setting has changed. */
async function prepare() {
  const volume = new Volume(WORKSPACE, join(STATE, 'manifest.json'), plan.generated_folders)
  const more = volume.sources(join(SECRETS, 'files'))
  for (const { path, text } of envFiles(true)) {
    more.push([path, { hash: hash(text), write: (draft) => fs.writeFileSync(draft, text, { mode: 0o600 }) }])
  }
  const settings = [Object.entries(outer).sort(), more, plan.build.map(({ env }) => resolve(env, true))]
  const version = hash(fs.readFileSync('/opt/app/version', 'utf8') + JSON.stringify(settings))
  const isNew = recalled('version') !== version
  if (isNew) {
    remember('version', '')
    for (const path of volume.update('/opt/app/files', more)) say(`The app has written ${path}, so this version's file is not used.`)
  }
  if (!recalled('data')) {
    for (const [path, { write }] of volume.sources(join(SECRETS, 'data'))) replace(join(WORKSPACE, path), write)
    remember('data', plan.has_data ? 'loaded' : 'to be seeded')
  }

  let needsBuild = isNew && !plan.builds_in_image && plan.build.length > 0
  const build = async () => {
    if (needsBuild) await volume.record(() => runAll(plan.build, true))
    needsBuild = false
  }
  // As in the checks: one build needs the tables, and one migration needs the build. So only a failure builds first.
  for (const command of [...plan.migrate, ...(recalled('data') === 'to be seeded' ? plan.seed : [])]) {
    await runAll([command], true).catch(async (error) => {
      if (!needsBuild) throw error
      await build()
      await runAll([command], true)
    })
  }
  remember('data', 'loaded')
  await build()
  remember('version', version)
}

async function start() {
  for (const service of plan.services) {
    say(`Waiting for ${service.host}.`)
    await reach(service)
  }
  await prepare()
  for (const server of plan.servers) {
    run(server, true).then((code) => end(code || 1, `This server ended with exit code ${code}: ${server.command}`), fail)
    for (const port of server.ports) await listening(port)
  }
  await publish(plan.port)
  say(`Serving on port ${plan.port}.`)
}

/** The front page must load once. After that any answer will do, as the app may count or store each visit to it. */
function check() {
  const hasLoaded = fs.existsSync(LOADED)
  const path = hasLoaded ? '/.well-known/health-check' : new URL(plan.path, 'http://localhost').pathname
  get({ host: ownAddresses()[0], port: plan.port, path, headers: { host: `localhost:${plan.port}` } }, ({ statusCode = 500 }) => {
    if (!hasLoaded && statusCode >= 500) return fail(new Error(`The front page answers ${statusCode}.`))
    fs.writeFileSync(LOADED, '')
    process.exit(0)
  }).on('error', fail)
}

function secrets() {
  const settings = Object.fromEntries(Object.keys(plan.secrets).map((name) => [name, { name, before: '', after: '' }]))
  for (const [name, value] of Object.entries(resolve(settings, true))) console.log(`${name}=${value}`)
}

let isEnding = false

/**
 * @param {number} code
 * @param {string} reason
 */
async function end(code, reason) {
  if (isEnding) return
  isEnding = true
  say(reason)
  await stopAll()
  process.exit(code)
}

/** @param {Error} error */
function fail(error) {
  return end(1, error.message)
}

/** @type {Record<string, () => unknown>} */
const actions = { install, build: () => inImage(plan.build), start, check, secrets }
for (const name of ['SIGTERM', 'SIGINT']) process.on(name, () => end(0, 'Stopping.'))
Promise.resolve().then(actions[process.argv[2]] ?? (() => fail(new Error(`Name one of: ${Object.keys(actions).join(', ')}`)))).catch(fail)
