// Tells a POST to a route that does not exist from one whose route ran and found nothing. Both answer 404.
import { isOwn } from './watching.mjs'

const NOWHERE = 'no/such/route'

/** @param {import('playwright-core').Response} response */
export const isSuspect = (response) => [404, 405].includes(response.status()) && response.request().method() === 'POST' && isOwn(response.url())

/**
 * Whether the server treats this address just as it treats one that surely has no route.
 * @param {import('playwright-core').APIRequestContext} client It shares the page's cookies.
 * @param {import('playwright-core').Response} response
 * @param {Set<string>} typed What the visitor made up. An address that holds any of it is a lookup.
 * @returns {Promise<boolean>}
 */
export async function hasNoRoute(client, response, typed) {
  const sent = response.request()
  const url = new URL(sent.url())
  const parts = url.pathname.split('/').map(decodeURIComponent)
  if (response.status() === 405) return !/\bPOST\b/i.test(response.headers().allow ?? '')
  if (parts.some((part) => typed.has(part.toLowerCase()))) return false
  const nowhere = new URL(url)
  nowhere.pathname = `${url.pathname.replace(/\/$/, '')}/${NOWHERE}`
  /** @param {URL} address @param {string} method @param {Buffer} [data] */
  const ask = (address, method, data) => client.fetch(address.href, { method, data, headers: sent.headers(), maxRedirects: 0, timeout: 15_000 })
  // A server's answer often quotes the path, and may hold a time or an id.
  const wordsOf = (/** @type {string} */ text) => text.replace(/<script[^]*?<\/script>|<[^>]*>/g, ' ').match(/[\p{L}\d]+/gu) ?? []
  const quoted = new Set(wordsOf(`${nowhere.pathname} ${decodeURIComponent(nowhere.pathname)}`))
  /** @param {{ status: () => number, text: () => Promise<string> }} answer */
  const gist = async (answer) => String([answer.status(), wordsOf(await answer.text()).filter((word) => !quoted.has(word) && !/\d/.test(word))])
  if ((await gist(response)) !== (await gist(await ask(nowhere, 'POST', sent.postDataBuffer() ?? undefined)))) return false
  // Flask and FastAPI give their standard 404 from within a route too, but they answer OPTIONS for a route that they have.
  return (await ask(url, 'OPTIONS')).status() === (await ask(nowhere, 'OPTIONS')).status()
}
