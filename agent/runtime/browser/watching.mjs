// Listens to a browser context: its errors, its dialogs, and the requests that are under way.
const MOST = 20
const REFUSED = 'hutch-refused ' // See page_refusals.mjs.
const NOT_LOADED = 'hutch-not-loaded ' // See page_loading.mjs.
const MESSAGE = 'hutch-message ' // See page_messages.mjs.
export const PLACEHOLDER_HEADER = 'hutch-placeholder'
const LOOPBACK = /^(localhost|.*\.localhost|127\.[\d.]+|\[::1\]|0\.0\.0\.0)$/

export const cut = (text, size = 1000) => (String(text).length > size ? `${String(text).slice(0, size - 1)}…` : String(text)).toWellFormed()
export const isOwn = (url) => LOOPBACK.test(URL.parse(url)?.hostname ?? '')
const isRemoteCode = (sent) => /^https?:/.test(sent.url()) && !isOwn(sent.url()) && ['script', 'stylesheet'].includes(sent.resourceType())
const emptyLists = () => ({ console: [], errors: [], refusals: [], requests: [], dialogs: [], other_ports: [] })
const add = (list, item) => list.length < MOST && !list.includes(item) && list.push(item)

function frameOf(sent) {
  try {
    return sent.frame()
  } catch {
    return null // A service worker's request has none, and neither has a popup's first.
  }
}

export class Watcher {
  report = { url: '', ...emptyLists() }
  pending = new Map() // Each request under way, with the time at which it was sent.
  lastActivity = 0
  lastLateScript = 0 // When a script last arrived after the page's load event.
  lastMessage = 0 // When the app last sent on a WebSocket.
  loads = 0
  loading = false // True while the first page loads.
  staleDependencies = false
  answer = null // What to type into a prompt().
  cancels = false // Whether to press Cancel in the next confirm() or prompt().
  said = [] // The dialogs, toasts and validation messages since the last action, each as {kind, text}.
  copied = null // What was last put on the clipboard.
  #unread = [] // The toasts and validation messages that no report has had yet.
  #loaded = false
  #remoteCode = new Map() // The response for each outside script and stylesheet, by the address that the page named.

  constructor(context, currentPage, onWrite) {
    Object.assign(this, { currentPage, onWrite })
    context.on('console', (line) => {
      if (line.type() === 'debug' && line.text().startsWith(REFUSED)) add(this.report.refusals, cut(line.text().slice(REFUSED.length)))
      if (line.type() === 'debug' && line.text().startsWith(NOT_LOADED)) this.#onNotLoaded(...line.text().split(' ').slice(1))
      if (line.type() === 'debug' && line.text().startsWith(MESSAGE)) this.#onMessage(line.text().slice(MESSAGE.length))
      if (line.type() === 'error' && !line.text().startsWith('Failed to load resource')) add(this.report.console, cut(line.text()))
    })
    context.on('weberror', (event) => {
      const error = event.error()
      const frames = (error.stack ?? '').split('\n').filter((line) => /^\s+at /.test(line))
      add(this.report.errors, cut([`${error.name || 'Uncaught'}: ${error.message}`, ...frames.slice(0, 2)].join('\n')))
    })
    context.on('dialog', (dialog) => this.#onDialog(dialog).catch(() => {}))
    context.on('request', (sent) => this.#onRequest(sent))
    context.on('response', (response) => this.#onResponse(response))
    context.on('requestfinished', (sent) => this.#onEnd(sent))
    context.on('requestfailed', (sent) => {
      this.#onEnd(sent)
      const problem = sent.failure()?.errorText ?? 'failed'
      if (problem !== 'net::ERR_ABORTED') this.#noteFailure(sent, null, problem)
    })
  }

  watchPage(page) {
    page.on('load', () => (this.#loaded = true))
    page.on('close', () => this.#dropRequestsOf(page))
    page.on('websocket', (socket) => {
      this.#notePort(page.url(), socket.url())
      if (!isOwn(socket.url()) || /\/_next\/|hmr|livereload|sockjs-node/.test(new URL(socket.url()).pathname)) return
      // Vite's socket has no path of its own, so it is known by its greeting and by the form of its messages.
      let vite = false
      socket.once('framereceived', ({ payload }) => (vite = payload === '{"type":"connected"}'))
      socket.on('framesent', ({ payload }) => {
        const greeted = vite || new URL(socket.url()).searchParams.has('token')
        if (greeted && /^\{"type":"(ping"\}|custom","event":)/.test(payload)) return
        this.lastActivity = this.lastMessage = Date.now()
        this.onWrite()
      })
    })
  }

  // The oldest request that the app's own server has not answered, in words. A quick poll does not count.
  get unanswered() {
    const [sent, time] = [...this.pending].find(([one, time]) => isOwn(one.url()) && Date.now() - time > 1000) ?? []
    return sent && `${sent.method()} ${cut(new URL(sent.url()).pathname, 80)}, sent ${Math.round((Date.now() - time) / 1000)} s before`
  }

  // Forgets what was said, and sets how the next action's dialogs are answered.
  beginAction({ answer = null, cancels = false } = {}) {
    Object.assign(this, { said: [], answer, cancels })
  }

  takeMessages() {
    const when = (loads) => (loads === this.loads ? '' : ' earlier, before the page was loaded again or left')
    return this.#unread.splice(0).map(({ kind, text, loads }) => `# A ${kind} message was shown${when(loads)}: ${JSON.stringify(text)}`)
  }

  async #onDialog(dialog) {
    const [type, text] = [dialog.type(), cut(dialog.message())]
    const cancels = this.cancels && type !== 'alert'
    if (cancels) this.cancels = false
    add(this.report.dialogs, cut(`${type}${cancels ? ', cancelled' : ''}: ${text}`))
    const earlier = this.said.find((one) => one.kind === 'dialog' && one.text === text)
    if (earlier) earlier.repeats++
    else add(this.said, { kind: 'dialog', text, repeats: 0 })
    // A page may ask until it likes the answer, so a question that comes again gets another one.
    const first = this.answer ?? dialog.defaultValue()
    const answer = [first, first || 'Sample', '1'][type === 'prompt' ? (earlier?.repeats ?? 0) % 4 : 0]
    await (cancels || answer === undefined ? dialog.dismiss() : dialog.accept(answer))
  }

  #onMessage(json) {
    let message
    try {
      message = JSON.parse(json)
    } catch {
      return // The app can write to the console too.
    }
    if (typeof message?.text !== 'string') return
    if (message.kind === 'copy') return void (this.copied = message)
    const kind = message.kind === 'toast' ? 'toast' : 'validation'
    add(this.said, { kind, text: cut(message.text), title: cut(message.title ?? '') })
    const text = cut(message.text, 200)
    this.#unread = [...this.#unread.filter((one) => one.text !== text), { kind, text, loads: this.loads }].slice(-MOST)
  }

  // Starts a new report on the same page.
  forget() {
    const { url, status, html } = this.report
    this.report = { url, status, html, ...emptyLists() }
  }

  #isPage(sent) {
    return sent.isNavigationRequest() && frameOf(sent) === this.currentPage().mainFrame()
  }

  #dropRequestsOf(page) {
    for (const sent of this.pending.keys()) if (frameOf(sent)?.page() === page) this.pending.delete(sent)
  }

  #onRequest(sent) {
    if (!['GET', 'HEAD', 'OPTIONS'].includes(sent.method()) && isOwn(sent.url())) this.onWrite()
    // An address that the visitor typed has no referrer.
    const from = sent.isNavigationRequest() ? (sent.redirectedFrom()?.url() ?? sent.headers().referer) : frameOf(sent)?.url()
    this.#notePort(from, sent.url())
    if (this.#isPage(sent)) {
      this.#dropRequestsOf(this.currentPage())
      this.#loaded = false
      this.loads++
      // Vite reloads the page once it has bundled new dependencies. What went wrong before that is void.
      if (this.loading && sent.url() === this.currentPage().url()) this.forgetFaults()
    }
    if (!['eventsource', 'media'].includes(sent.resourceType())) this.pending.set(sent, Date.now())
    this.lastActivity = Date.now()
  }

  #notePort(from, to) {
    if (!isOwn(from) || !isOwn(to)) return
    const url = new URL(to)
    const part = url.hostname.endsWith('.localhost') ? 'port' : 'host' // An app may have subdomains.
    if (url[part] !== new URL(from)[part]) add(this.report.other_ports, cut(url.origin + url.pathname, 300))
  }

  forgetFaults() {
    for (const list of ['console', 'errors', 'refusals', 'requests']) this.report[list].length = 0
  }

  #onEnd(sent) {
    if (!this.pending.delete(sent)) return
    this.lastActivity = Date.now()
    if (this.#loaded && sent.resourceType() === 'script') this.lastLateScript = Date.now()
  }

  #onResponse(response) {
    const [sent, status] = [response.request(), response.status()]
    const type = response.headers()['content-type'] ?? ''
    const html = type.includes('text/html')
    const attached = response.headers()['content-disposition']?.startsWith('attachment')
    if (this.#isPage(sent) && (this.loading || !attached)) Object.assign(this.report, { status, html })
    if (type.includes('text/event-stream')) this.#onEnd(sent)
    if (status === 504 && sent.url().includes('/.vite/')) this.staleDependencies = true
    if (status === 200 && isRemoteCode(sent)) this.#remoteCode.set((sent.redirectedFrom() ?? sent).url(), response)
    if (response.headers()[PLACEHOLDER_HEADER]) {
      this.#noteFailure(sent, null, 'a remote picture, shown as a placeholder in the sandbox; this is no fault', 'placeholder')
    } else if (status >= 400) this.#noteFailure(sent, status, `HTTP ${status} ${isOwn(sent.url()) ? '' : response.statusText()}`.trim())
    else if (status === 200 && html && ['script', 'stylesheet'].includes(sent.resourceType())) {
      this.#noteFailure(sent, null, 'answered with an HTML page, so the file is probably missing')
    }
  }

  // A page that still waits for a CDN is not to blame for what it lacks.
  noteOverdue() {
    for (const sent of this.pending.keys()) if (isRemoteCode(sent)) this.#noteFailure(sent, null, 'it had not arrived in time')
  }

  #onNotLoaded(how, url) {
    const response = this.#remoteCode.get(url)
    if (!response) return // It is the app's own, or it did not arrive at all.
    if (response.headers()['hutch-stand-in'] === 'similar') {
      const what = how === 'threw' ? 'threw an error as it loaded' : 'does not fit the integrity attribute'
      this.#noteFailure(response.request(), null, `Hutch's copy ${what}, and may differ from the CDN's`)
    } else if (how === 'rejected') {
      const problem = 'its integrity attribute does not match the file, or it lacks a crossorigin attribute'
      this.#noteFailure(response.request(), null, problem, 'integrity')
    }
  }

  #noteFailure(sent, status, problem, cause = null) {
    const failed = { url: cut(sent.url(), 300), kind: sent.resourceType(), status, problem: cut(problem, 200), cause }
    // Missing pictures must not crowd out a missing script.
    const alike = this.report.requests.filter((one) => one.kind === failed.kind)
    const known = alike.some((one) => one.url === failed.url && one.status === status)
    if (alike.length < MOST && !known) this.report.requests.push(failed)
  }
}
