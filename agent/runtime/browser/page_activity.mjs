// Runs in the page before its own scripts: keeps count of the work that the page has yet to finish.
export function trackActivity(hutch) {
  // With only a loopback interface Chromium says that it is offline, and apps then hold their requests back.
  Object.defineProperty(Navigator.prototype, 'onLine', { get: () => true })

  const [later, onIdle, onFrame] = [setTimeout, requestIdleCallback, requestAnimationFrame].map((native) => native.bind(window))
  const postTask = scheduler.postTask.bind(scheduler)
  const wrap = (owner, name, apply) => (owner[name] = new Proxy(owner[name], { apply }))
  const timers = new Map()
  let [depth, storing, opened, skipped] = [0, 0, 0, 0]
  let [changed, awaitsIdle, leftAt] = [true, false, -Infinity]
  const now = performance.now.bind(performance)

  wrap(window, 'setTimeout', (set, _, [work, delay, ...rest]) => {
    if (typeof work !== 'function') return set(work, delay, ...rest)
    const level = depth + 1
    const run = () => {
      timers.delete(id)
      depth = level
      try {
        work.apply(window, rest)
      } finally {
        depth = 0
      }
    }
    const id = set(run, delay)
    const span = Number(delay) || 0
    // A timer that keeps setting itself is a clock, and never ends.
    if (level < 3) timers.set(id, { delay: span, due: now() + skipped + span, level, run })
    return id
  })
  for (const name of ['clearTimeout', 'clearInterval']) {
    wrap(window, name, (clear, _, [id]) => {
      timers.delete(id)
      clear(id)
    })
  }

  // Fires the next timer of up to `longest` ms now, and gives the time that this saved. No clock is moved. A debounce
  // that finds itself early sets another timer, and that one takes its true time.
  hutch.skipTimer = (longest) => {
    const [id, next] = [...timers].filter(([, { delay }]) => delay <= longest).sort(([, one], [, other]) => one.due - other.due)[0] ?? []
    if (next?.level !== 1) return 0
    const saved = Math.max(0, next.due - skipped - now())
    skipped += saved
    clearTimeout(id)
    queueMicrotask(next.run) // What it throws stays uncaught.
    return saved
  }

  const countUntil = (ends) => (begin, owner, values) => {
    const work = begin.apply(owner, values)
    storing++
    new Promise((resolve) => ends.forEach((end) => (work ?? owner).addEventListener(end, resolve))).then(() => storing--)
    return work
  }
  wrap(IDBFactory.prototype, 'open', countUntil(['success', 'error', 'blocked']))
  wrap(IDBDatabase.prototype, 'transaction', countUntil(['complete', 'abort']))
  for (const form of ['Text', 'DataURL', 'ArrayBuffer']) wrap(FileReader.prototype, `readAs${form}`, countUntil(['loadend']))
  const countPromise = (begin, owner, values) => (storing++, begin.apply(owner, values).finally(() => storing--))
  for (const name of ['text', 'arrayBuffer']) wrap(Blob.prototype, name, countPromise)
  for (const name of Object.keys(window.SubtleCrypto?.prototype ?? {})) wrap(SubtleCrypto.prototype, name, countPromise)

  wrap(window, 'requestIdleCallback', (ask, _, values) => ((awaitsIdle = true), ask(...values)))
  wrap(window, 'requestAnimationFrame', (ask, _, values) => {
    if (!hutch.awaitsFrame) onFrame(() => (hutch.awaitsFrame = false))
    hutch.awaitsFrame = true
    return ask(...values)
  })
  // A tab that is not shown gets no frames, and a busy one is never idle.
  const within = (ms, wait) => new Promise((resolve) => (later(resolve, ms), wait(resolve)))
  hutch.nextFrame = () => within(500, onFrame)

  // Playwright hears of a navigation only once its request is sent. One that gets no page back never ends.
  for (const name of ['back', 'forward', 'go']) wrap(History.prototype, name, (go, owner, values) => ((leftAt = now()), go.apply(owner, values)))
  window.navigation?.addEventListener('navigate', (event) => event.downloadRequest === null && event.destination.url.startsWith('http') && (leftAt = now()))
  for (const end of ['navigatesuccess', 'navigateerror']) window.navigation?.addEventListener(end, () => (leftAt = -Infinity))

  // Playwright hears of a new tab only some time after the click that opened it.
  wrap(window, 'open', (open, _, values) => {
    const other = open(...values)
    if (other !== window) opened++
    return other
  })
  addEventListener('click', (event) => {
    if (!event.defaultPrevented && event.composedPath().some((node) => node.matches?.('a[href][target=_blank]:not([download])'))) opened++
  })

  // A button that disables itself while a timer runs is pretending to wait for a server.
  const LONGEST_PRETENCE = 2500
  let [pressed, earlierTimers] = [null, new Set()]
  const onPress = (event) => ([pressed, earlierTimers] = [event.composedPath().find((node) => node.matches?.('button, input, [role=button]')), new Set(timers.keys())])
  addEventListener('click', onPress, true)
  const isSubmitting = () =>
    Boolean(pressed?.isConnected && pressed.matches(':disabled, [aria-disabled=true], [aria-busy=true]')) &&
    [...timers].some(([id, { delay }]) => !earlierTimers.has(id) && delay <= LONGEST_PRETENCE)

  const observer = new MutationObserver(() => (changed = true))

  const STREAMLIT_RUNS = '[data-testid=stApp]:is([data-test-script-state=initial], [data-test-script-state$=Requested], [data-test-script-state=running])'

  // Resolves when the main thread has nothing left to do. `changed` counts from this call, and `opened` from the last.
  hutch.activity = async () => {
    observer.observe(document, { subtree: true, childList: true, characterData: true })
    const [needsFrame, needsIdle] = [changed || hutch.awaitsFrame, awaitsIdle]
    ;[changed, awaitsIdle] = [false, false]
    if (needsFrame) await hutch.nextFrame() // Observers of size and of visibility are told only then.
    // After a click, Chromium may not call itself idle for long, though it has nothing to do.
    await within(200, needsIdle ? onIdle : (resolve) => postTask(resolve, { priority: 'background' }))
    const state = {
      ...hutch.inspect(),
      working: document.readyState !== 'complete' || storing > 0 || now() - leftAt < 1000,
      serverWorking: !!document.querySelector(STREAMLIT_RUNS),
      shortestTimer: Math.min(1e9, ...[...timers.values()].map(({ delay }) => delay)),
      submitting: isSubmitting(),
      changed,
      opened,
    }
    opened = 0
    hutch.rendered ||= !state.blank
    return { ...state, rendered: hutch.rendered }
  }
}
