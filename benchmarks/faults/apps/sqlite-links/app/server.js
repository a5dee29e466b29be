import { readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { DatabaseSync } from 'node:sqlite'
import { json } from 'node:stream/consumers'

const db = new DatabaseSync('links.db')
db.exec('CREATE TABLE IF NOT EXISTS links (slug TEXT PRIMARY KEY, url TEXT, visits INTEGER DEFAULT 0)')
const find = (slug) => db.prepare('SELECT * FROM links WHERE slug = ?').get(slug)

createServer(async (req, res) => {
  const reply = (status, body) => res.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body))
  if (req.url === '/') return res.writeHead(200, { 'content-type': 'text/html' }).end(readFileSync('page.html'))
  if (req.url === '/api/links' && req.method === 'GET') return reply(200, db.prepare('SELECT * FROM links').all())
  if (req.url === '/api/links') {
    const { slug = '', url = '' } = await json(req).catch(() => ({}))
    if (!/^[\w-]+$/.test(slug) || !URL.canParse(url)) return reply(400, { error: 'Give a one-word name and a full address' })
    if (find(slug)) return reply(409, { error: 'That name is taken' })
    db.prepare('INSERT INTO links (slug, url) VALUES (?, ?)').run(slug, new URL(url).href)
    return reply(201, {})
  }
  const link = req.url.startsWith('/s/') && find(req.url.slice(3))
  if (!link) return reply(404, { error: 'No such link' })
  db.prepare('UPDATE links SET visits = visits + 1 WHERE slug = ?').run(link.slug)
  res.writeHead(302, { location: link.url }).end()
}).listen(process.env.PORT ?? 3000)
