// The service's HTTP API. See docs/service.md.

import { language, t } from './language.js'

const RETRY_MS = 1500
const SEND_TRIES = 4
const SILENCE_MS = 40_000 // The service writes to a quiet stream every 15 s.

/** Announces `change` when `state` has changed. It is `up`, `lost` or `refused`, which means a wrong token. */
export const connection = Object.assign(new EventTarget(), { state: 'up' })

function setConnection(state) {
  if (connection.state === state) return
  connection.state = state
  connection.dispatchEvent(new Event('change'))
}

/** Moves the token out of the address, where the history and a shared screen would keep it. */
export function takeToken() {
  const fragment = new URLSearchParams(location.hash.slice(1))
  if (!fragment.has('token')) return
  sessionStorage.setItem('token', fragment.get('token'))
  fragment.delete('token')
  history.replaceState(null, '', fragment.size ? `/#${fragment}` : '/')
}

const token = () => encodeURIComponent(sessionStorage.getItem('token') ?? '')
const pause = () => new Promise((resolve) => setTimeout(resolve, RETRY_MS))

async function call(path, options = {}) {
  const headers = { ...options.headers, Authorization: `Bearer ${token()}`, 'Accept-Language': language }
  const response = await fetch(`/api/${path}`, { ...options, headers, credentials: 'omit' }).catch((error) => {
    if (error.name === 'AbortError') throw error
    setConnection('lost')
    throw new Error(t("Hutch can't be reached. Is it still running?"))
  })
  setConnection(response.status === 401 ? 'refused' : 'up')
  if (response.ok) return response
  const { error } = await response.json().catch(() => ({ error: { message: response.statusText } }))
  throw Object.assign(new Error(error.message), { status: response.status })
}

export const getJson = async (path) => (await call(path)).json()
export const getText = async (path) => (await call(path)).text()
export const getBlob = async (path) => (await call(path)).blob()
export const encodePath = (path) => path.split('/').map(encodeURIComponent).join('/')

async function write(method, path, body) {
  const headers = { 'Content-Type': 'application/json' }
  return (await call(path, { method, headers, body: JSON.stringify(body) })).json()
}

export const put = (path, body) => write('PUT', path, body)
export const remove = (path) => write('DELETE', path)

/** The service carries out a body with a `key` only once, so that is sent again if no answer comes. */
export async function post(path, body = {}) {
  for (let tries = body.key ? SEND_TRIES : 1; ; await pause()) {
    try {
      return await write('POST', path, body)
    } catch (error) {
      if (error.status || !--tries) throw error
    }
  }
}

export function toAttachment(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader()
    reader.onload = () => resolve({ name: file.name, data: reader.result.split(';base64,')[1] ?? '' })
    reader.onerror = () => reject(reader.error)
    reader.readAsDataURL(file)
  })
}

/** A WebSocket, as a browser allows only six HTTP streams to a host. Resolves when it has closed or fallen silent. */
function readLines(path, signal, take) {
  const socket = new WebSocket(`ws://${location.host}/api/${path}`, ['hutch', token()])
  return new Promise((resolve) => {
    let silence = setTimeout(end, SILENCE_MS)
    function end() {
      clearTimeout(silence)
      signal.removeEventListener('abort', end)
      socket.onmessage = null
      socket.close()
      resolve()
    }
    signal.addEventListener('abort', end)
    socket.onclose = end
    socket.onopen = () => take({ connected: true })
    socket.onmessage = ({ data }) => {
      clearTimeout(silence)
      silence = setTimeout(end, SILENCE_MS)
      for (const line of data.split('\n').filter(Boolean)) take(JSON.parse(line))
    }
  })
}

/** Gives `take` each line of a run's stream, and `{connected}` at its start and after each break. Throws if there is no such run. */
export async function follow(run, signal, take) {
  for (let next = 0; !signal.aborted; await pause()) {
    // A WebSocket never says why it was refused.
    const found = await getJson(run).catch((error) => {
      if (error.status === 400 || error.status === 404) throw error
    })
    if (!found || signal.aborted) continue
    await readLines(`${run}/events?from=${next}`, signal, (line) => {
      if (line.event) next = line.position + 1
      try {
        take(line)
      } catch (error) {
        reportError(error) // A fault in showing one line must not lose the others.
      }
    })
  }
}
