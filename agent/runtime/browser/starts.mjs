// Keeps the visitors' side of a named start, so that a later flow need not play its steps.

/** @typedef {import('./party.mjs').Party} Party */

/** @type {Map<string, { present: string, visitors: { name: string, storageState: object, page: string, url: string }[] }>} */
const saved = new Map()

/** All that must come back after a load. @param {any} tab */
async function pageOf(tab) {
  const hidden = await tab.page.evaluate(() => [{ ...sessionStorage }, innerWidth, innerHeight])
  return JSON.stringify([tab.page.url(), hidden, await tab.page.locator(':root').ariaSnapshot({ timeout: 10_000 })])
}

/** @param {string} label @param {Party} party */
export async function saveStart(label, party) {
  await party.settle()
  const visitors = [...party.visitors].map(async ([name, { tab }]) => ({
    name,
    storageState: await tab.context.storageState({ indexedDB: true }),
    page: await pageOf(tab),
    url: tab.page.url(),
  }))
  saved.set(label, { present: party.name, visitors: await Promise.all(visitors) })
}

/** Throws if a visitor does not find their page as they left it, as when a server kept sessions in memory. */
export async function restoreStart(/** @type {string} */ label, /** @type {Party} */ party) {
  const start = saved.get(label)
  if (!start) throw new Error('The start was not saved.')
  for (const { name, storageState, page, url } of start.visitors) {
    party.name = name
    const { tab } = await party.arrive(false, storageState)
    await tab.load(url)
    tab.base = party.app.url
    if ((await pageOf(tab)) !== page) throw new Error('The page is not as the start left it.')
  }
  party.name = start.present
}
