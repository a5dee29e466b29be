// Runs in each page before the app's code. It records what the DOM does not tell: who listens, and what an action began.
export function instrument() {
  const state = { listeners: new WeakMap(), firstTick: 0, movedAt: 0, ahead: 0, signs: 0, noRoute: false }
  Object.defineProperty(window, '__hutchEffects', { value: state })
  const INPUT = /^(click|dblclick|mouse|pointer|key|submit|input|change)/
  const duringAction = () => INPUT.test(window.event?.type ?? '')
  const spy = (owner, name, before) => {
    if (typeof owner?.[name] !== 'function') return
    owner[name] = new Proxy(owner[name], { apply: (real, self, args) => (before(self, args), Reflect.apply(real, self, args)) })
  }

  spy(EventTarget.prototype, 'addEventListener', (self, [type, listener]) => {
    const target = self ?? window
    state.listeners.set(target, (state.listeners.get(target) ?? new Map()).set(type, listener))
  })

  // A stopwatch does its work at the first tick, so the driver waits for that.
  spy(window, 'setInterval', (_, [, delay]) => {
    if (duringAction() && delay <= 1000) state.firstTick = Math.max(state.firstTick, performance.now() + Number(delay) + 20)
  })

  // A script animates by setting styles in each frame. What has moved for long may never stop, and is not waited for.
  const motions = new WeakMap()
  new MutationObserver((changes) => {
    const now = performance.now()
    for (const { target } of changes) {
      const { since, last } = motions.get(target) ?? { last: -Infinity }
      motions.set(target, { since: now - last < 500 ? since : now, last: now })
      if (now - motions.get(target).since < 1500) state.movedAt = now
    }
  }).observe(document, { subtree: true, attributeFilter: ['style'] })

  // Scripts animate by these clocks. To put them `ahead` is to drop frames, as a slow machine does.
  const trueNow = performance.now.bind(performance)
  performance.now = () => trueNow() + state.ahead
  const askFrame = requestAnimationFrame.bind(window)
  window.requestAnimationFrame = (draw) => askFrame(typeof draw === 'function' ? (time) => draw(time + state.ahead) : draw)
  for (const [{ prototype }, name] of [[Event, 'timeStamp'], [Animation, 'startTime'], [AnimationTimeline, 'currentTime']]) {
    const { get, set } = Object.getOwnPropertyDescriptor(prototype, name)
    const moved = (time, by) => (typeof time === 'number' ? time + by : time)
    Object.defineProperty(prototype, name, {
      get() {
        return moved(get.call(this), state.ahead)
      },
      set(time) {
        set?.call(this, moved(time, -state.ahead))
      },
    })
  }

  // Effects that leave no mark in the DOM.
  const sign = () => state.signs++
  for (const name of ['setTimeout', 'setInterval', 'clearInterval', 'requestAnimationFrame']) spy(window, name, () => duringAction() && sign())
  for (const name of ['open', 'print', 'alert', 'confirm', 'prompt', 'fetch', 'scrollTo']) spy(window, name, sign)
  spy(XMLHttpRequest.prototype, 'send', sign)
  spy(WebSocket.prototype, 'send', sign)
  spy(URL, 'createObjectURL', sign)
  spy(HTMLElement.prototype, 'click', sign)
  spy(HTMLMediaElement.prototype, 'play', sign)
  spy(AudioNode.prototype, 'connect', sign)
  spy(Document.prototype, 'execCommand', sign)
  for (const name of ['animate', 'requestFullscreen', 'scrollIntoView']) spy(Element.prototype, name, sign)
  spy(navigator.clipboard, 'writeText', sign)
  spy(navigator.geolocation, 'getCurrentPosition', sign)
  spy(navigator.mediaDevices, 'getUserMedia', sign)
  spy(window.speechSynthesis, 'speak', sign)
  spy(window.Notification, 'requestPermission', sign)
  addEventListener('invalid', sign, true)

  // The browser asks the visitor which screen to share, or which file to open. As with a file dialog, no answer comes.
  for (const [owner, name] of [[navigator.mediaDevices, 'getDisplayMedia'], [window, 'showOpenFilePicker'], [window, 'showSaveFilePicker'], [window, 'showDirectoryPicker']]) {
    if (owner?.[name]) owner[name] = () => new Promise(sign)
  }

  // Another site is not the app's, and may be one that the visit should not reach.
  window.navigation?.addEventListener('navigate', (event) => {
    const { protocol, hostname } = new URL(event.destination.url)
    if (!protocol.startsWith('http') || /^(localhost|127\.0\.0\.1)$/.test(hostname) || hostname === location.hostname) return
    sign()
    event.preventDefault()
  })

  // Routers answer an unknown path with a warning and an empty outlet.
  spy(console, 'warn', (_, [text]) => (state.noRoute ||= typeof text === 'string' && /No routes matched location|No match found for location/.test(text)))

  // The same app must take the same turns. Each load has a seed of its own, or ids made after a reload would repeat.
  const loads = Number(/^load (\d+)$/.exec(window.name)?.[1] ?? 0) + 1
  if (window === top) window.name = `load ${loads}`
  let seed = Math.imul(loads, 0x9e3779b1) || 1
  const next = () => ((seed ^= seed << 13), (seed ^= seed >>> 17), (seed ^= seed << 5), seed >>> 0)
  Math.random = () => (next() * 2 ** 21 + (next() >>> 11)) / 2 ** 53
}

// Changes when anything that a visitor can see has changed. Focus and hover alone leave it as it is.
export function fingerprint() {
  let [markup, values] = [0, 0]
  const mix = (hash, text) => {
    for (let index = 0; index < text.length; index++) hash = (Math.imul(hash, 31) + text.charCodeAt(index)) | 0
    return hash
  }
  let draws = false
  const roots = [document]
  for (const root of roots) {
    markup = mix(markup, root === document ? root.documentElement.outerHTML : root.innerHTML)
    for (const element of root.querySelectorAll('*')) {
      if (element.shadowRoot) roots.push(element.shadowRoot)
      if (element.matches('input, textarea, select, :popover-open')) values = mix(values, `${element.value} ${element.checked}`)
      draws ||= element.matches('canvas, iframe, video, audio')
    }
  }
  values = mix(values, window.origin === 'null' ? '' : JSON.stringify([localStorage, sessionStorage]))
  const { signs } = window.__hutchEffects
  return { markup, values, draws, signs, heldText: window.__hutchEffects.heldText, load: performance.timeOrigin, route: location.pathname + location.hash.replace(/^#$/, '') }
}

// Ends the transitions that are under way, so that what slides in can be used at once. Says whether there were any.
// Those of a script are waited for, and go faster if it `hurries`.
export async function finishTransitions(hurries) {
  const [state, hutch] = [window.__hutchEffects, window.__hutch]
  if (state.firstTick > performance.now()) await new Promise((resolve) => setTimeout(resolve, Math.min(1100, state.firstTick - performance.now())))
  const start = performance.now()
  let hasMoved = false
  for (let since = -1; performance.now() - start < 2000; ) {
    // A long one may be a countdown.
    const short = document.getAnimations().filter((one) => one.playState === 'running' && one.playbackRate && one.effect?.getComputedTiming().endTime <= 1500)
    for (const animation of short) animation.finish()
    // A change of colour alone, as under the pointer, uncovers nothing.
    const ends = since < 0 && short.some((one) => !/color|shadow/.test(one.transitionProperty ?? ''))
    const isScripted = hutch.awaitsFrame && (since < 0 || state.movedAt > since)
    hasMoved ||= ends || (isScripted && since > 0)
    if (!ends && !isScripted) break
    since = performance.now()
    if (isScripted && hurries) state.ahead += 200
    await hutch.nextFrame() // The page hears of an animation's end only with a frame.
    if (isScripted) await hutch.nextFrame()
  }
  return hasMoved
}
