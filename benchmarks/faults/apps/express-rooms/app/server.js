import { randomUUID, scryptSync } from 'node:crypto'
import { DatabaseSync } from 'node:sqlite'
import express from 'express'

const ROOMS = ['Atlas', 'Birch', 'Cedar']
const db = new DatabaseSync('rooms.db')
db.exec(`
  CREATE TABLE IF NOT EXISTS users (name TEXT PRIMARY KEY, salt TEXT, hash TEXT, role TEXT);
  CREATE TABLE IF NOT EXISTS sessions (token TEXT PRIMARY KEY, name TEXT);
  CREATE TABLE IF NOT EXISTS bookings (id INTEGER PRIMARY KEY, owner TEXT, room TEXT, topic TEXT, note TEXT,
    starts INTEGER, ends INTEGER, cancelled INTEGER DEFAULT 0)`)
/** @type {(sql: string, ...values: any[]) => Record<string, any> | undefined} */
const get = (sql, ...values) => db.prepare(sql).get(...values)
/** @param {string} sql @param {any[]} values */
const run = (sql, ...values) => db.prepare(sql).run(...values)
/** @param {string} password @param {string} salt */
const hash = (password, salt) => scryptSync(String(password), salt, 32).toString('hex')
/** @param {string} name */
const findUser = (name) => get('SELECT * FROM users WHERE name = ?', name)
/** @param {import('express').Response} res @param {number} status @param {string} error */
const refuse = (res, status, error) => res.status(status).json({ error })

/** @param {string} name @param {string} password @param {string} role */
function addUser(name, password, role) {
  const salt = randomUUID()
  run('INSERT INTO users VALUES (?, ?, ?, ?)', name, salt, hash(password, salt), role)
}
if (!findUser('admin')) addUser('admin', 'rooms2027', 'manager')

/** @param {import('express').Response} res @param {string} name */
function startSession(res, name) {
  const token = randomUUID()
  run('INSERT INTO sessions VALUES (?, ?)', token, name)
  res.cookie('session', token, { httpOnly: true, sameSite: 'lax' }).json({})
}
/** @param {Record<string, string>} body */
const read = ({ room, topic = '', note = '', starts, ends }) =>
  ({ room, topic: String(topic).trim(), note: String(note), starts: Date.parse(starts), ends: Date.parse(ends) })

/** @param {ReturnType<typeof read>} booking @param {Record<string, any>} [before] */
function problem({ room, topic, starts, ends }, before) {
  if (!ROOMS.includes(room) || !topic) return 'Choose a room and give a topic'
  if (!(starts < ends)) return 'The end must be after the start'
  if (starts !== before?.starts && starts < Date.now()) return 'That time is in the past'
  /** @type {Record<string, any>[]} */
  const others = db.prepare('SELECT * FROM bookings WHERE room = ? AND NOT cancelled').all(room)
    .filter((other) => other.id !== before?.id)
  if (others.some((other) => other.starts < ends && starts < other.ends)) return `${room} is already booked then`
}

const app = express().use(express.json(), express.static('public'))
app.post('/api/signup', (req, res) => {
  const name = String(req.body.name ?? '').trim()
  if (!name || !req.body.password) return refuse(res, 400, 'Give a name and a password')
  if (findUser(name)) return refuse(res, 409, 'That name is taken')
  addUser(name, req.body.password, 'colleague')
  startSession(res, name)
})
app.post('/api/login', (req, res) => {
  const user = findUser(String(req.body.name).trim())
  if (!user || user.hash !== hash(req.body.password, user.salt)) return refuse(res, 401, 'Wrong name or password')
  startSession(res, user.name)
})
app.use('/api', (req, res, next) => {
  req.token = req.headers.cookie?.match(/session=([\w-]+)/)?.[1] ?? ''
  req.user = get('SELECT name, role FROM sessions JOIN users USING (name) WHERE token = ?', req.token)
  req.user ? next() : refuse(res, 401, 'Log in first')
})
app.post('/api/logout', (req, res) => {
  run('DELETE FROM sessions WHERE token = ?', req.token)
  res.clearCookie('session').json({})
})
app.get('/api/bookings', (req, res) => {
  const rows = db.prepare('SELECT * FROM bookings WHERE NOT cancelled AND ends > ? ORDER BY starts').all(Date.now())
  res.json({ user: req.user, bookings: rows.map((row) => (row.owner === req.user.name ? row : { ...row, note: '' })) })
})
app.post('/api/bookings', (req, res) => {
  const booking = read(req.body), error = problem(booking)
  if (error) return refuse(res, 400, error)
  run('INSERT INTO bookings (owner, room, topic, note, starts, ends) VALUES (?, :room, :topic, :note, :starts, :ends)',
    booking, req.user.name)
  res.status(201).json({ message: 'Booking saved' })
})
app.param('id', (req, res, next, id) => {
  req.booking = get('SELECT * FROM bookings WHERE id = ? AND NOT cancelled', id)
  req.booking ? next() : refuse(res, 404, 'No such booking')
})
app.put('/api/bookings/:id', (req, res) => {
  if (req.booking.owner !== req.user.name) return refuse(res, 403, 'You can only edit your own bookings')
  const booking = read(req.body), error = problem(booking, req.booking)
  if (error) return refuse(res, 400, error)
  run('UPDATE bookings SET room = :room, topic = :topic, note = :note, starts = :starts, ends = :ends WHERE id = ?',
    booking, req.booking.id)
  res.json({ message: 'Booking updated' })
})
app.delete('/api/bookings/:id', (req, res) => {
  if (req.booking.owner !== req.user.name && req.user.role !== 'manager') return refuse(res, 403, 'That is not your booking')
  run('UPDATE bookings SET cancelled = 1 WHERE id = ?', req.booking.id)
  res.json({ message: 'Booking cancelled' })
})
app.listen(process.env.PORT ?? 3000)
