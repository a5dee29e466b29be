// Keeps Chromium running, and answers the host's requests: one line of JSON each way.
import { chromium, selectors } from '/opt/hutch/node_modules/playwright-core/index.mjs'
import { browse, play, resume, view } from './flows.mjs'
import { showPlaceholders } from './pictures.mjs'
import { received } from './received.mjs'
import { survey } from './survey.mjs'
import { Tabs } from './tabs.mjs'
import { registerEngine } from './targets.mjs'

// An operation takes the `Tabs` and the request, and returns what can be sent as JSON.
const OPERATIONS = { start: (tabs) => tabs.warmUp(), play, browse, resume, view, survey, received }

const send = (frame) => process.stdout.write(`${JSON.stringify(frame)}\n`)

async function answer(tabs, request) {
  try {
    send({ id: request.id, kind: 'result', result: (await OPERATIONS[request.op](tabs, request)) ?? {} })
  } catch (error) {
    send({ id: request.id, kind: 'error', error: String(error?.message).slice(0, 1000).toWellFormed() })
  }
}

export async function serve(lines) {
  // A page can go away under any call that is still under way, and that must not end the other pages.
  process.on('unhandledRejection', () => {})
  await registerEngine(selectors)
  // Chromium goes to loopback addresses directly, whatever the proxy.
  const proxy = process.env.HTTP_PROXY ? `--proxy-server=${process.env.HTTP_PROXY}` : '--no-proxy-server'
  const browser = await chromium.launch({
    executablePath: '/usr/bin/chromium-headless-shell',
    args: [
      proxy,
      '--allow-insecure-localhost', // Dev servers sign their own certificates. Those of other hosts are still checked.
      `--ignore-certificate-errors-spki-list=${process.env.HUTCH_AUTHORITY_KEY}`, // Trusts the stand-ins for CDNs.
      '--disable-background-networking',
      '--disable-domain-reliability',
      '--disable-smooth-scrolling',
      '--dns-prefetch-disable',
      '--no-pings',
    ],
    // Playwright would close Chromium and stay alive without it.
    handleSIGTERM: false,
    handleSIGHUP: false,
  })
  browser.on('disconnected', () => process.exit(1))
  const tabs = new Tabs(browser, () => send({ kind: 'wrote' }))
  const session = await browser.newBrowserCDPSession()
  await showPlaceholders(session)
  for await (const line of lines) {
    const request = JSON.parse(line)
    // If Chromium has died, this ends before the request has begun, and the host sends it to a new driver.
    await session.send('Browser.getVersion').catch(() => process.exit(1))
    send({ id: request.id, kind: 'began' })
    answer(tabs, request)
  }
  process.exit(0)
}
