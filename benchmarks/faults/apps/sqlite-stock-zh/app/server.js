import { randomUUID } from 'node:crypto'
import { createServer } from 'node:http'
import { DatabaseSync } from 'node:sqlite'
import { text } from 'node:stream/consumers'

const db = new DatabaseSync('stock.db')
db.exec('CREATE TABLE IF NOT EXISTS goods (id INTEGER PRIMARY KEY, name TEXT, amount INTEGER)')
const sessions = new Set()
const escape = (value) => String(value).replace(/[&<>"]/g, (sign) => `&#${sign.charCodeAt(0)};`)
const form = (action, fields, button) => `<form method="post" action="${action}">${fields}<button>${button}</button></form>`
const login = form('/login', `<label>用户名 <input name="user" required></label>
  <label>密码 <input name="password" type="password" required></label>`, '登录')
const nav = '<nav><a href="/">库存</a> <a href="/low">缺货预警</a></nav>'
const row = ({ id, name, amount }) => `<tr><td>${escape(name)}</td><td>${amount} 件</td>
  <td>${form(`/take?id=${id}`, '', '出库')}</td><td>${form(`/delete?id=${id}`, '', '删除')}</td></tr>`
const table = (query) => `<table>${db.prepare(query).all().map(row).join('')}</table>`

async function handle(req, res) {
  const show = (body, status = 200) => res.writeHead(status, { 'content-type': 'text/html; charset=utf-8' })
    .end(`<!doctype html><html lang="zh"><title>库存管理</title><h1>库存管理</h1>${body}</html>`)
  const home = (headers) => res.writeHead(303, { location: '/', ...headers }).end()
  const url = new URL(req.url, 'http://localhost'), fields = new URLSearchParams(await text(req))
  const route = `${req.method} ${url.pathname}`, id = url.searchParams.get('id')
  if (route === 'POST /login') {
    if (fields.get('user') !== 'admin' || fields.get('password') !== 'stock2024') return show(`<p>用户名或密码错误</p>${login}`, 401)
    const token = randomUUID()
    sessions.add(token)
    return home({ 'set-cookie': `session=${token}; HttpOnly` })
  }
  if (!sessions.has(req.headers.cookie?.match(/session=([\w-]+)/)?.[1])) return show(login)
  if (route === 'GET /') {
    const inputs = `<label>商品名 <input name="name" required></label>
      <label>数量 <input name="amount" type="number" min="0" required></label>`
    return show(nav + form('/add', inputs, '添加') + table('SELECT * FROM goods'))
  }
  if (route === 'GET /low') return show(`${nav}<h2>少于 5 件的商品</h2>${table('SELECT * FROM goods WHERE amount < 5')}`)
  if (route === 'POST /add') db.prepare('INSERT INTO goods (name, amount) VALUES (?, ?)').run(fields.get('name'), Number(fields.get('amount')))
  else if (route === 'POST /take') db.prepare('UPDATE goods SET amount = max(amount - 1, 0) WHERE id = ?').run(id)
  else if (route === 'POST /delete') db.prepare('DELETE FROM goods WHERE id = ?').run(id)
  else return show('<p>页面不存在</p>', 404)
  home()
}

createServer((req, res) => handle(req, res).catch((error) => {
  console.error(error)
  res.writeHead(500).end('Server error')
})).listen(process.env.PORT ?? 3000)
