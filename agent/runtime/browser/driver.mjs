// Runs in the sandbox: opens `request.url`, carries out `request.actions`, and prints one JSON report.
// The host puts `const request = ...` in front of this text and sends both to node's stdin.
import { existsSync, rmSync } from 'node:fs'
import { chromium } from '/opt/hutch/node_modules/playwright-core/index.mjs'

const MOST = 20
const CODE = new Set(['document', 'script', 'stylesheet'])
const cut = (text, size = 1000) => String(text).slice(0, size).toWellFormed()
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms))
const add = (list, item) => list.length < MOST && !list.includes(item) && list.push(item)
const report = { url: request.url, console: [], errors: [], requests: [], dialogs: [] }
const pending = new Set()
let lastActivity = Date.now()
let acting = false
let staleDependencies = false

// Runs in the page.
function inspect() {
  const text = (node) => node?.innerText?.trim() || node?.textContent?.trim() || ''
  const vite = document.querySelector('vite-error-overlay')?.shadowRoot
  let overlay = vite ? `${text(vite.querySelector('.message'))}\n${text(vite.querySelector('.file'))}` : ''
  for (const portal of document.querySelectorAll('nextjs-portal')) {
    // Next has a portal on healthy pages, and the same dialog for a mere console.error.
    const dialog = portal.shadowRoot?.querySelector('[data-nextjs-dialog]')
    if (dialog?.checkVisibility() && /(Build|Runtime|Server) \w*Error|Failed to compile/.test(text(dialog))) overlay = text(dialog)
  }
  const webpack = text(document.querySelector('#webpack-dev-server-client-overlay')?.contentDocument?.body)
  if (/ERROR|Uncaught/.test(webpack)) overlay = webpack

  const tooling = 'nextjs-portal, next-route-announcer, vite-error-overlay, astro-dev-toolbar, [id*=devtools], noscript'
  const shows = (element) => {
    const style = getComputedStyle(element)
    const box = element.getBoundingClientRect()
    const seen = style.display === 'contents' || element.checkVisibility({ opacityProperty: true, visibilityProperty: true })
    if (!seen) return false
    const nodes = [...element.childNodes, ...(element.shadowRoot?.childNodes ?? [])]
    if (nodes.some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim())) return true
    if (box.width < 2 || box.height < 2) return false
    if (element.matches('img')) return element.naturalWidth > 0 || element.alt !== ''
    if (element.matches('canvas, svg, video, audio, iframe, embed, object, input, button, select, textarea')) return true
    if (style.backgroundImage.includes('url(')) return true
    // Shapes drawn with CSS count, but a styled and empty mount point does not.
    if (element.matches('body, #root, #app, #__next, #__nuxt, app-root') || box.width >= innerWidth - 20) return false
    return style.backgroundImage !== 'none' || style.backgroundColor !== 'rgba(0, 0, 0, 0)' || parseFloat(style.borderTopWidth) > 0
  }
  const queue = [document.body ?? document.documentElement]
  for (const element of queue) {
    if (!element || element.matches(tooling)) continue
    if (shows(element)) return { overlay, blank: false }
    for (const child of [...element.children, ...(element.shadowRoot?.children ?? [])]) queue.push(child)
  }
  return { overlay, blank: true }
}

function forget() {
  for (const list of [report.console, report.errors, report.requests]) list.length = 0
}

function noteFailure(sent, status, problem) {
  const failed = { url: cut(sent.url(), 300), kind: sent.resourceType(), status, problem: cut(problem, 200) }
  // Missing pictures must not crowd out a missing script.
  const alike = report.requests.filter((one) => one.kind === failed.kind)
  if (alike.length < MOST && !alike.some((one) => one.url === failed.url)) report.requests.push(failed)
}

function watch(page) {
  const stir = () => (lastActivity = Date.now())
  page.on('console', (line) => {
    if (line.type() === 'error' && !line.text().startsWith('Failed to load resource')) add(report.console, cut(line.text()))
  })
  page.on('pageerror', (error) => {
    const frames = (error.stack ?? '').split('\n').filter((line) => /^\s+at /.test(line))
    add(report.errors, cut([`${error.name || 'Uncaught'}: ${error.message}`, ...frames.slice(0, 2)].join('\n')))
  })
  page.on('dialog', (dialog) => {
    add(report.dialogs, cut(`${dialog.type()}: ${dialog.message()}`))
    dialog.accept().catch(() => {})
  })
  page.on('request', (sent) => {
    if (sent.isNavigationRequest() && sent.frame() === page.mainFrame()) {
      pending.clear()
      // Vite reloads the page once it has bundled new dependencies. What went wrong before that is void.
      if (!acting && sent.url() === page.url()) forget()
    }
    if (!['eventsource', 'media'].includes(sent.resourceType())) pending.add(sent)
    stir()
  })
  page.on('requestfinished', (sent) => pending.delete(sent) && stir())
  page.on('requestfailed', (sent) => {
    if (pending.delete(sent)) stir()
    const problem = sent.failure()?.errorText ?? 'failed'
    if (problem !== 'net::ERR_ABORTED') noteFailure(sent, null, problem)
  })
  page.on('response', (response) => {
    const [sent, status] = [response.request(), response.status()]
    const html = (response.headers()['content-type'] ?? '').includes('text/html')
    if (sent.isNavigationRequest() && sent.frame() === page.mainFrame()) Object.assign(report, { status, html })
    if (status === 504 && sent.url().includes('/.vite/')) staleDependencies = true
    if (status >= 400) noteFailure(sent, status, `HTTP ${status}`)
    else if (status === 200 && html && ['script', 'stylesheet'].includes(sent.resourceType())) {
      noteFailure(sent, null, 'answered with an HTML page, so the file is probably missing')
    }
  })
}

// Waits for a quiet network and something to see. Code gets long to arrive; polling and empty pages get less.
async function settle(page, quiet, patience) {
  const start = Date.now()
  let codeArrived = (lastActivity = start)
  while (Date.now() - start < 45_000) {
    await pause(50)
    if ([...pending].some((sent) => CODE.has(sent.resourceType()))) codeArrived = Date.now()
    const waited = Date.now() - codeArrived
    if (waited < 4000 && (pending.size || Date.now() - lastActivity < quiet)) continue
    // A navigation can take the page away in the middle of a look.
    const state = await page.evaluate(inspect).catch(() => null)
    const hopeless = report.errors.length || report.requests.some((one) => one.kind === 'script')
    if (waited > patience || (state && (!state.blank || state.overlay || hopeless))) return
  }
}

async function find(page, { action, role, name }) {
  const ways = [true, false].flatMap((exact) => {
    if (role) return [page.getByRole(role, name ? { name, exact } : {})]
    const fields = [page.getByLabel(name, { exact }), page.getByPlaceholder(name, { exact })]
    const text = page.getByText(name, { exact })
    return action === 'click' || action === 'wait' ? [text, ...fields] : [...fields, text]
  }).map((way) => way.filter({ visible: true }))
  await ways.reduce((all, way) => all.or(way)).first().waitFor({ timeout: action === 'wait' ? 15_000 : 3000 }).catch((error) => {
    throw error.name === 'TimeoutError' ? new Error('nothing visible matches') : error
  })
  for (const way of ways) if (await way.count()) return way.nth(0)
  throw new Error('the element went away')
}

async function act(page, step) {
  const target = step.role || step.name ? await find(page, step) : null
  if (step.action === 'click') await target.click()
  if (step.action === 'type') await (target ? target.fill(step.value) : page.keyboard.type(step.value))
  if (step.action === 'press') await (target ?? page.keyboard).press(step.value)
  if (step.action === 'select') await target.selectOption(step.value)
}

async function open(browser) {
  const options = { viewport: { width: 1280, height: 800 }, acceptDownloads: false }
  if (!request.storage || !existsSync(request.storage)) return browser.newContext(options)
  return browser.newContext({ ...options, storageState: request.storage }).catch(() => {
    rmSync(request.storage, { force: true, recursive: true })
    return browser.newContext(options)
  })
}

async function visit(browser) {
  const context = await open(browser)
  // With only a loopback interface Chromium says that it is offline, and apps then hold their requests back.
  await context.addInitScript(() => Object.defineProperty(Navigator.prototype, 'onLine', { get: () => true }))
  const page = await context.newPage()
  page.setDefaultTimeout(5000)
  watch(page)
  for (let tries = 0; tries === 0 || (staleDependencies && tries < 3); tries++) {
    staleDependencies = false
    await page.goto(request.url, { waitUntil: 'commit', timeout: 60_000 }).catch((error) => {
      // Chromium treats an error status with no body as a failed navigation.
      if (!report.status) throw error
    })
    await settle(page, request.quiet, 10_000)
  }
  acting = true
  for (const [index, step] of request.actions.entries()) {
    try {
      await act(page, step)
    } catch (error) {
      report.failed_action = { index, problem: cut(error.message, 600) }
      break
    }
    await settle(page, index === request.actions.length - 1 ? 300 : 50, 2000)
  }
  const state = await page.evaluate(inspect).catch(() => page.waitForLoadState().then(() => page.evaluate(inspect)))
  Object.assign(report, { url: cut(page.url()), blank: state.blank, overlay: cut(state.overlay, 1500) })
  report.title = cut(await page.title(), 200)
  report.tree = cut(await page.locator(':root').ariaSnapshot().catch(() => ''), 100_000)
  const picture = await page.screenshot({ type: 'png', timeout: 10_000 }).catch(() => null)
  if (picture && picture.length <= request.picture_limit) report.screenshot = picture.toString('base64')
  if (request.storage) await context.storageState({ path: request.storage, indexedDB: true }).catch(() => {})
}

// Chromium goes to loopback addresses directly, whatever the proxy.
const proxy = process.env.HTTP_PROXY ? `--proxy-server=${process.env.HTTP_PROXY}` : '--no-proxy-server'
const browser = await chromium.launch({
  executablePath: '/usr/bin/chromium-headless-shell',
  args: [proxy, '--disable-background-networking', '--disable-domain-reliability', '--dns-prefetch-disable', '--no-pings'],
})
const overdue = pause(request.seconds * 1000).then(() => {
  throw new Error(`The page did not respond within ${request.seconds} s. A script may be in an endless loop.`)
})
await Promise.race([visit(browser), overdue]).catch((error) => (report.failure = cut(error.message.split('\n')[0])))
await new Promise((resolve) => process.stdout.write(JSON.stringify(report), resolve))
await Promise.race([browser.close(), pause(3000)])
process.exit(0)
