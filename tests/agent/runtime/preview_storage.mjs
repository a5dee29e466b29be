// The steps of test_preview_storage.py, which supplies these names.
/** @type {{page: any, page_port: number, api_port: number}} */
const given = /** @type {any} */ (globalThis)
const control = given.page.url()
const addresses = { self: `http://localhost:${given.page_port}`, api: `http://localhost:${given.api_port}` }

/** @param {string} query */
const serve = async (query) => (await fetch(`${control}serve?version=${query}`)).text()

/** @param {{name: string, api: string}} app */
async function store({ name, api }) {
  localStorage.setItem('name', name)
  document.cookie = `theme=${name}; path=/`
  await new Promise((resolve) => (indexedDB.open(name).onsuccess = resolve))
  await fetch(api, { method: 'POST', body: name, credentials: 'include' })
  const controlled = new Promise((resolve) => (navigator.serviceWorker.oncontrollerchange = resolve))
  await navigator.serviceWorker.register('/worker.js')
  await controlled
}

/** @param {{self: string, api: string}} app */
async function look({ self, api }) {
  return {
    script: Reflect.get(window, 'version'),
    local: localStorage.getItem('name'),
    databases: (await indexedDB.databases()).map(({ name }) => name),
    cookie: document.cookie,
    api: await (await fetch(new Request(api, { credentials: 'include' }))).json(),
    socket: await new Promise((resolve, reject) => {
      const socket = new WebSocket(`${api.replace('http', 'ws')}/socket`)
      socket.onmessage = ({ data }) => resolve(data)
      socket.onerror = reject
    }),
    self: await (await fetch(`${self}/self`, { method: 'POST' })).text(),
    worker: navigator.serviceWorker.controller && (await (await fetch('/mocked')).text()),
  }
}

/** @param {string} url */
async function open(url) {
  await given.page.goto(url)
  return given.page.evaluate(look, addresses)
}

await open(await serve('a1'))
await given.page.evaluate(store, { name: 'a', ...addresses })
const second = await open(await serve('b1'))
await given.page.evaluate(store, { name: 'b', ...addresses })
const address = await serve('a2')
const again = await open(address)
const byNumber = await open(addresses.self)
await given.page.goto(control)
const frame = given.page.frames()[1]
await frame.goto(address)
const framed = await frame.evaluate(look, addresses)
const beside = await open(await serve('b2&beside'))
console.log(JSON.stringify({ second, again, byNumber, framed, beside }))

export {}
