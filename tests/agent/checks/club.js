// A model-written app with accounts, notes, a deadline and mail. `FAULTS` lists what is wrong with it.
const { createServer } = require('node:http')
const { connect } = require('node:net')
const { existsSync, readFileSync, writeFileSync } = require('node:fs')

/** @type {string[]} */
const FAULTS = []
/** @type {{ users: string[], notes: any[], sessions: Record<string, string> }} */
const data = existsSync('data.json') ? JSON.parse(readFileSync('data.json', 'utf8')) : { users: [], notes: [], sessions: {} }
if (FAULTS.includes('sessions in memory')) data.sessions = {}
if (FAULTS.includes('notes in memory')) data.notes = []

const PAGE = `<!doctype html><meta charset=utf-8><title>Club</title><h1>Club</h1>
<input aria-label=Name id=who><button id=join>Join</button><p id=hello></p>
<input aria-label=Note id=note><input aria-label=Due type=date id=due><button id=save>Save</button><ul id=list></ul>
<p id=members></p><p id=day></p><p id=timer></p>
<script>
const api = (path, body) => fetch('/api/' + path, {
  method: body ? 'POST' : 'GET', body: JSON.stringify(body), headers: { authorization: 'Bearer ' + localStorage.token },
}).then((answer) => answer.json())
async function show() {
  const { user, notes = [], error } = await api('notes')
  hello.textContent = error ?? 'Hello ' + user
  list.replaceChildren(...notes.map((it) => Object.assign(document.createElement('li'), { textContent: it.text + (it.late ? ' is late' : '') })))
}
join.onclick = async () => {
  const { token, error } = await api('join', { name: who.value })
  who.value = ''
  if (error) return (hello.textContent = error)
  localStorage.token = token
  show()
}
save.onclick = () => api('notes', { text: note.value, due: due.value }).then(() => (note.value = '', show()))
new EventSource('/api/members').onmessage = (event) => (members.textContent = event.data + ' members')
day.textContent = 'It is ' + new Date().toLocaleDateString('en-US', { dateStyle: 'medium' })
let left = 300
const ticking = setInterval(() => --left || (timer.textContent = 'Time is up', clearInterval(ticking)), 1000)
show()
</script>`

/** @param {string} to @param {string} text */
function mail(to, text) {
  const lines = ['HELO club', 'MAIL FROM:<club@example.com>', `RCPT TO:<${to}>`, 'DATA', `To: ${to}\r\nSubject: Welcome\r\n\r\n${text}\r\n.`, 'QUIT']
  const socket = connect(1025, 'localhost').on('error', () => {})
  socket.on('data', () => lines.length && socket.write(`${lines.shift()}\r\n`))
}

const listeners = new Set()
const announce = () => listeners.forEach((listener) => listener.write(`data: ${data.users.length}\n\n`))

/** @param {string} route @param {string | undefined} user @param {any} body @returns {[number, object]} */
function answer(route, user, body) {
  if (route === 'POST /api/join') {
    if (data.users.includes(body.name)) return [409, { error: 'That name is taken' }]
    const token = crypto.randomUUID()
    data.users.push((data.sessions[token] = body.name))
    if (body.name.includes('@')) mail(body.name, `See http://localhost:3000/ or confirm at http://localhost:3000/confirm?token=${token}.`)
    announce()
    return [201, { token }]
  }
  if (!user) return [401, { error: 'Please join' }]
  if (route === 'POST /api/notes') return [201, data.notes[data.notes.push({ ...body, user, id: data.notes.length + 1 }) - 1]]
  const mine = data.notes.filter((note) => note.user === user || FAULTS.includes('shared notes'))
  if (route === 'GET /api/notes') return [200, { user, notes: mine.map((note) => ({ ...note, late: Date.parse(note.due) < Date.now() })) }]
  const note = mine.find((it) => route === `GET /api/notes/${it.id}`)
  return note ? [200, note] : [403, { error: 'Not yours' }]
}

createServer(async (request, response) => {
  const url = new URL(request.url ?? '/', 'http://localhost')
  if (url.pathname === '/api/members') return listeners.add(response.writeHead(200, { 'content-type': 'text/event-stream' })), announce()
  if (!url.pathname.startsWith('/api/')) {
    const confirmed = data.sessions[url.searchParams.get('token') ?? '']
    return response.writeHead(200, { 'content-type': 'text/html' }).end(confirmed ? '<p>Confirmed</p>' : PAGE)
  }
  const body = JSON.parse(Buffer.concat(await request.toArray()).toString() || '{}')
  const [status, json] = answer(`${request.method} ${url.pathname}`, data.sessions[request.headers.authorization?.slice(7) ?? ''], body)
  if (request.method === 'POST') writeFileSync('data.json', JSON.stringify(data))
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(json))
}).listen(3000)
