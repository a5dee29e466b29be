// Runs in the page. Tells the driver of code that arrived and still did not load, as that fails no request: a file
// that its `integrity` attribute rejected, or a script that threw at once.
export function reportLoading() {
  const { debug } = console
  /** @type {(how: string, url: string) => void} */
  const report = (how, url) => debug.call(console, 'hutch-not-loaded', how, url)
  /** @param {Event} event */
  const onError = ({ target }) => {
    const running = document.currentScript
    if (target instanceof HTMLScriptElement && target.integrity) report('rejected', target.src)
    if (target instanceof HTMLLinkElement && target.integrity) report('rejected', target.href)
    if (target === window && running instanceof HTMLScriptElement && running.src) report('threw', running.src)
  }
  addEventListener('error', onError, true)
}
