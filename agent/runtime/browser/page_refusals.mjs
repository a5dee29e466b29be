// Runs in the page. Tells the driver what the browser refused the app: a device, a permission, a codec or WebGL.
// The app still gets each refusal as it came.
export function reportRefusals() {
  const { debug } = console
  /** @param {string} what */
  const report = (what) => debug.call(console, 'hutch-refused', what)
  /** @type {(type: string, method: string, around: (call: (...args: any[]) => any, args: any[]) => any) => void} */
  const wrap = (type, method, around) => {
    const prototype = Reflect.get(window, type)?.prototype
    if (typeof prototype?.[method] !== 'function') return
    prototype[method] = new Proxy(prototype[method], {
      apply: (native, self, args) => around((...given) => Reflect.apply(native, self, given), args),
    })
  }
  const promising = {
    MediaDevices: ['getUserMedia', 'getDisplayMedia'],
    Clipboard: ['read', 'readText', 'write', 'writeText'],
    HTMLMediaElement: ['play'],
    BaseAudioContext: ['decodeAudioData'],
    Element: ['requestFullscreen', 'requestPointerLock'],
    Navigator: ['share', 'requestMIDIAccess'],
    WakeLock: ['request'],
    ScreenOrientation: ['lock'],
  }
  for (const [type, methods] of Object.entries(promising)) {
    for (const method of methods) {
      wrap(type, method, (call, args) =>
        call(...args)?.catch((/** @type {Error} */ error) => {
          // A TypeError is for a wrong argument, except from this one method.
          if (error instanceof DOMException || method === 'requestFullscreen') report(`${error.name}: ${error.message}`)
          throw error
        }),
      )
    }
  }
  for (const method of ['getCurrentPosition', 'watchPosition']) {
    wrap('Geolocation', method, (call, [found, failed, ...rest]) => {
      const refused = (/** @type {GeolocationPositionError} */ error) => {
        report('Uncaught: GeolocationPositionError')
        failed?.(error)
      }
      return call(found, refused, ...rest)
    })
  }
  wrap('HTMLCanvasElement', 'getContext', (call, args) => {
    const context = call(...args)
    if (!context && ['webgl', 'webgl2', 'webgpu'].includes(args[0])) report(`No ${args[0]} context`)
    return context
  })
}
