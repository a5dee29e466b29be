// Runs in the page. Tells the driver of each script or stylesheet with an `integrity` attribute that did not load.
// A wrong hash fails no request, so the driver would not know.
export function reportIntegrity() {
  const { debug } = console
  /** @param {Event} event */
  const report = ({ target }) => {
    if (target instanceof HTMLScriptElement && target.integrity) debug.call(console, 'hutch-integrity', target.src)
    if (target instanceof HTMLLinkElement && target.integrity) debug.call(console, 'hutch-integrity', target.href)
  }
  addEventListener('error', report, true)
}
