// Shows a placeholder in place of each remote picture that could not be fetched, so that the page keeps its layout.
import { PLACEHOLDER_HEADER, isOwn } from './watching.mjs'

const PLACEHOLDER = Buffer.from(
  `<svg xmlns="http://www.w3.org/2000/svg" width="800" height="600" viewBox="0 0 800 600">
    <rect width="800" height="600" fill="#cbd5e1"/>
    <text x="400" y="310" font-family="sans-serif" font-size="32" text-anchor="middle" fill="#475569">Placeholder for a remote picture</text>
  </svg>`,
).toString('base64')
const HEADERS = { 'content-type': 'image/svg+xml', 'access-control-allow-origin': '*', [PLACEHOLDER_HEADER]: '1' }

/** @param {string} url */
const isRemote = (url) => /^https?:\/\//.test(url) && !isOwn(url)

/** @typedef {{ requestId: string, request: { url: string }, responseErrorReason?: string, responseStatusCode?: number }} Paused */

/** @param {Paused} paused */
function wasRefused({ request, responseErrorReason, responseStatusCode = 0 }) {
  // The proxy answers 403 to plain HTTP, and the mirror 424 if it could not fetch.
  if (isRemote(request.url)) return Boolean(responseErrorReason) || [403, 424].includes(responseStatusCode)
  // The app's own server may fetch the picture to resize it, as Next.js does.
  return responseStatusCode >= 500 && [...new URL(request.url).searchParams.values()].some(isRemote)
}

/**
 * Playwright's own routes would hold up every request, and turn the cache off.
 * @param {{ on(event: string, listener: (paused: Paused) => void): void, send(method: string, parameters: object): Promise<unknown> }} session
 *   The browser's DevTools session.
 */
export async function showPlaceholders(session) {
  const responseHeaders = Object.entries(HEADERS).map(([name, value]) => ({ name, value }))
  session.on('Fetch.requestPaused', (paused) => {
    const { requestId } = paused
    const sent = wasRefused(paused)
      ? session.send('Fetch.fulfillRequest', { requestId, responseCode: 200, responseHeaders, body: PLACEHOLDER })
      : session.send('Fetch.continueRequest', { requestId })
    sent.catch(() => {}) // The page may have closed.
  })
  await session.send('Fetch.enable', { patterns: [{ resourceType: 'Image', requestStage: 'Response' }] })
}
