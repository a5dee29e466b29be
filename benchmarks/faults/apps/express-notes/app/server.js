import { randomUUID, scryptSync } from 'node:crypto'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import express from 'express'

const saved = existsSync('data.json') ? JSON.parse(readFileSync('data.json')) : { users: [], notes: [] }
const users = new Map(saved.users), sessions = new Map()
let notes = saved.notes
const hash = ({ email, password }) => scryptSync(String(password), String(email), 32).toString('hex')
const app = express().use(express.json(), express.static('public'))
app.use((req, res, next) => {
  res.on('finish', () => writeFileSync('data.json', JSON.stringify({ users: [...users], notes })))
  next()
})

function startSession(req, res) {
  const token = randomUUID()
  sessions.set(token, req.body.email)
  res.cookie('session', token, { httpOnly: true }).json({})
}
app.post('/api/signup', (req, res) => {
  if (users.has(req.body.email)) return res.status(409).json({ error: 'That email is taken' })
  users.set(req.body.email, hash(req.body))
  startSession(req, res)
})
app.post('/api/login', (req, res) => {
  if (users.get(req.body.email) !== hash(req.body)) return res.status(401).json({ error: 'Wrong email or password' })
  startSession(req, res)
})
app.post('/api/logout', (req, res) => res.clearCookie('session').json({}))
app.use('/api', (req, res, next) => {
  req.user = sessions.get(req.headers.cookie?.match(/session=([\w-]+)/)?.[1])
  req.user ? next() : res.status(401).json({})
})
app.get('/api/notes', (req, res) => res.json({ user: req.user, notes: notes.filter((note) => note.owner === req.user) }))
app.post('/api/notes', (req, res) => {
  notes.push({ id: randomUUID(), owner: req.user, text: String(req.body.text) })
  res.status(201).json({})
})
app.delete('/api/notes/:id', (req, res) => {
  notes = notes.filter((note) => note.id !== req.params.id || note.owner !== req.user)
  res.json({})
})
app.listen(process.env.PORT ?? 3000)
