import { randomUUID, scryptSync } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { DatabaseSync } from 'node:sqlite'
import { json } from 'node:stream/consumers'

const db = new DatabaseSync('tasks.db')
db.exec(`
  CREATE TABLE IF NOT EXISTS users (name TEXT PRIMARY KEY, salt TEXT, hash TEXT);
  CREATE TABLE IF NOT EXISTS sessions (token TEXT PRIMARY KEY, name TEXT);
  CREATE TABLE IF NOT EXISTS shares (owner TEXT, member TEXT, access TEXT, PRIMARY KEY (owner, member));
  CREATE TABLE IF NOT EXISTS tasks (id INTEGER PRIMARY KEY, owner TEXT, title TEXT, priority TEXT, due TEXT, done INTEGER DEFAULT 0)`)
/** @type {(sql: string, ...values: any[]) => Record<string, any>[]} */
const all = (sql, ...values) => db.prepare(sql).all(...values)
/** @type {(sql: string, ...values: any[]) => Record<string, any> | undefined} */
const get = (sql, ...values) => db.prepare(sql).get(...values)
/** @param {string} sql @param {any[]} values */
const run = (sql, ...values) => db.prepare(sql).run(...values)
/** @param {string} password @param {string} salt */
const hash = (password, salt) => scryptSync(password, salt, 32).toString('hex')

/** @param {Omit<import('node:http').IncomingMessage, 'url'> & { url?: any }} req @param {import('node:http').ServerResponse} res */
async function handle(req, res) {
  /** @param {number} status */
  const reply = (status, body = {}) => res.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body))
  /** @param {number} status @param {string} message */
  const refuse = (status, message) => reply(status, { message })
  const url = new URL(req.url, 'http://localhost'), route = `${req.method} ${url.pathname}`
  if (route === 'GET /') return res.writeHead(200, { 'content-type': 'text/html' }).end(readFileSync('page.html'))
  if (!url.pathname.startsWith('/api/')) return refuse(404, '页面不存在')
  const /** @type {any} */ body = await json(req).catch(() => ({})), field = (/** @type {string} */ name) => String(body?.[name] ?? '').trim()
  const name = field('name'), named = get('SELECT * FROM users WHERE name = ?', name)

  function startSession() {
    const token = randomUUID()
    run('INSERT INTO sessions VALUES (?, ?)', token, name)
    res.setHeader('set-cookie', `session=${token}; HttpOnly; SameSite=Lax; Path=/`)
    reply(200)
  }
  if (route === 'POST /api/signup') {
    if (!name || !field('password')) return refuse(400, '请填写用户名和密码')
    if (named) return refuse(409, '用户名已被占用')
    const salt = randomUUID()
    run('INSERT INTO users VALUES (?, ?, ?)', name, salt, hash(field('password'), salt))
    return startSession()
  }
  if (route === 'POST /api/login') {
    return named && named.hash === hash(field('password'), named.salt) ? startSession() : refuse(401, '用户名或密码错误')
  }
  const token = req.headers.cookie?.match(/session=([\w-]+)/)?.[1] ?? ''
  const user = get('SELECT name FROM sessions WHERE token = ?', token)?.name
  if (!user) return route === 'GET /api/tasks' ? reply(200) : refuse(401, '请先登录')
  if (route === 'POST /api/logout') {
    run('DELETE FROM sessions WHERE token = ?', token)
    return reply(200)
  }
  if (route === 'POST /api/shares') {
    if (!named || name === user) return refuse(400, '请填写另一位已注册的用户')
    run('INSERT OR REPLACE INTO shares VALUES (?, ?, ?)', user, name, field('access') === '可编辑' ? '可编辑' : '只读')
    return reply(200, { message: '已共享' })
  }
  if (route === 'DELETE /api/shares') {
    run('DELETE FROM shares WHERE owner = ? AND member = ?', user, name)
    return reply(200, { message: '已取消共享' })
  }

  const owner = url.searchParams.get('list') || user
  const access = owner === user ? '可编辑' : get('SELECT access FROM shares WHERE owner = ? AND member = ?', owner, user)?.access
  if (!access) return refuse(403, '你无权查看这份清单')
  if (route === 'GET /api/tasks') {
    const lists = [user, ...all('SELECT owner FROM shares WHERE member = ?', user).map((share) => share.owner)]
    const shares = all('SELECT member, access FROM shares WHERE owner = ?', user)
    return reply(200, { user, owner, access, lists, shares, tasks: all('SELECT * FROM tasks WHERE owner = ?', owner) })
  }
  if (access !== '可编辑') return refuse(403, '你只能查看这份清单')
  const id = field('id'), title = field('title'), priority = field('priority'), due = field('due')
  if (route === 'POST /api/tasks' || route === 'PUT /api/tasks') {
    if (!title || !/^[高中低]$/.test(priority) || !/^(\d{4}-\d\d-\d\d)?$/.test(due)) return refuse(400, '请检查标题、优先级和日期')
    if (req.method === 'POST') run('INSERT INTO tasks (owner, title, priority, due) VALUES (?, ?, ?, ?)', owner, title, priority, due)
    else run('UPDATE tasks SET title = ?, priority = ?, due = ? WHERE id = ? AND owner = ?', title, priority, due, id, owner)
    return reply(200, { message: '已保存' })
  }
  if (route === 'PATCH /api/tasks') run('UPDATE tasks SET done = ? WHERE id = ? AND owner = ?', body?.done ? 1 : 0, id, owner)
  else if (route === 'DELETE /api/tasks') run('DELETE FROM tasks WHERE id = ? AND owner = ?', id, owner)
  else if (route === 'DELETE /api/finished') run('DELETE FROM tasks WHERE done AND owner = ?', owner)
  else return refuse(404, '页面不存在')
  reply(200)
}

createServer((req, res) => handle(req, res).catch((error) => {
  console.error(error)
  res.writeHead(500).end('Server error')
})).listen(process.env.PORT ?? 3000)
