import { randomUUID, scryptSync } from 'node:crypto'
import { DatabaseSync } from 'node:sqlite'
import express from 'express'

const db = new DatabaseSync('auction.db')
db.exec(`
  CREATE TABLE IF NOT EXISTS users (name TEXT PRIMARY KEY, phone TEXT, salt TEXT, hash TEXT);
  CREATE TABLE IF NOT EXISTS sessions (token TEXT PRIMARY KEY, name TEXT);
  CREATE TABLE IF NOT EXISTS items (id INTEGER PRIMARY KEY AUTOINCREMENT, seller TEXT, title TEXT, description TEXT, opening INTEGER, ends INTEGER);
  CREATE TABLE IF NOT EXISTS bids (item INTEGER, bidder TEXT, amount INTEGER)`)
/** @type {(sql: string, ...values: any[]) => Record<string, any>[]} */
const all = (sql, ...values) => db.prepare(sql).all(...values)
/** @param {string} sql @param {any[]} values */
const run = (sql, ...values) => db.prepare(sql).run(...values)
/** @param {string} name */
const findUser = (name) => all('SELECT * FROM users WHERE name = ?', name)[0]
/** @param {string} password @param {string} salt */
const hash = (password, salt) => scryptSync(password, salt, 32).toString('hex')
/** @param {number} number */
const whole = (number) => Number.isInteger(number) && number > 0 && number <= 1_000_000

/** @type {(item: Record<string, any>) => Record<string, any>} */
function details(item) {
  const bids = all('SELECT * FROM bids WHERE item = ? ORDER BY amount DESC', item.id)
  return { ...item, bids, price: bids[0]?.amount ?? item.opening, leader: bids[0]?.bidder, ended: item.ends <= Date.now() }
}
const items = () => all('SELECT * FROM items').map(details)
/** @param {Record<string, any>} item @param {string | undefined} user */
const wonBy = (item, user) => Boolean(user) && item.ended && item.leader === user

/** @param {unknown} text */
const escape = (text) => String(text).replace(/[&<>"]/g, (sign) => `&#${sign.charCodeAt(0)};`)
/** @param {number} time */
const when = (time) => new Date(time).toLocaleString('sv')
/** @param {string} label @param {string} name */
const input = (label, name, attributes = 'required') => `<label>${label} <input name="${name}" ${attributes}></label>`
/** @param {string} action @param {string} fields @param {string} button */
const form = (action, fields, button) => `<form method="post" action="${action}">${fields}<button>${button}</button></form>`
/** @param {Record<string, any>} item */
const link = (item) => `<a href="/items/${item.id}">${escape(item.title)}</a>`
const NUMBER = 'type="number" min="1" max="1000000" required'
const ACCOUNT = input('用户名', 'name') + input('密码', 'password', 'type="password" required')
const LOGIN = `<h1>登录</h1>${form('/login', ACCOUNT, '登录')}`
const SIGNUP = `<h1>注册</h1>${form('/signup', ACCOUNT + input('手机号', 'phone'), '注册')}`
const describe = ({ title = '', description = '' }) =>
  input('名称', 'title', `value="${escape(title)}" required`) + input('描述', 'description', `value="${escape(description)}"`)
const SELL = `<h1>发布拍品</h1>${form('/sell', describe({}) + input('起拍价（元）', 'opening', NUMBER) + input('拍卖时长（分钟）', 'minutes', NUMBER), '发布')}`

/** @param {Record<string, any>} item @param {string | undefined} user */
function itemPage(item, user) {
  const path = `/items/${item.id}`, result = item.leader ? `由 ${escape(item.leader)} 拍得` : '无人出价'
  const manage = form(`${path}/edit`, describe(item), '保存修改') + (item.bids.length ? '' : form(`${path}/withdraw`, '', '下架'))
  return `<h1>${escape(item.title)}</h1><p>${escape(item.description)}</p><p>卖家：${escape(item.seller)}</p>
    <p>当前价：${item.price} 元</p><p>结束时间：${when(item.ends)}</p>
    ${item.ended ? `<p>已结束，${result}</p>` : ''}
    ${wonBy(item, user) ? `<p>卖家手机号：${escape(findUser(item.seller).phone)}</p>` : ''}
    ${item.seller === user ? manage : item.ended ? '' : form(`${path}/bids`, input('金额（元）', 'amount', NUMBER), '出价')}
    <h2>出价记录</h2><ol>${item.bids.map((/** @type {{ bidder: string, amount: number }} */ bid) => `<li>${escape(bid.bidder)}：${bid.amount} 元</li>`).join('')}</ol>`
}

const app = express().use(express.urlencoded(), (req, res, next) => {
  req.token = req.headers.cookie?.match(/session=([\w-]+)/)?.[1] ?? ''
  req.user = all('SELECT name FROM sessions WHERE token = ?', req.token)[0]?.name
  req.field = (name) => String(req.body?.[name] ?? '').trim()
  const account = req.user
    ? `<a href="/sell">发布拍品</a> <a href="/won">我拍到的</a>${form('/logout', `你好，${escape(req.user)} `, '退出')}`
    : '<a href="/login">登录</a> <a href="/signup">注册</a>'
  res.page = (body) => res.send(`<!doctype html><html lang="zh"><meta charset="utf-8">
    <meta name="viewport" content="width=device-width"><title>小区拍卖</title>
    <style>body { font-family: sans-serif; max-width: 40rem; margin: auto; padding: 1rem } label { display: block; margin: 0.4rem 0 }</style>
    <nav><a href="/">首页</a> ${account}</nav><main>${body}</main></html>`)
  res.refuse = (status, message, body = req.item ? itemPage(req.item, req.user) : '') =>
    res.status(status).page(`<p role="alert">${message}</p>${body}`)
  next()
})
/** @type {import('express').RequestHandler} */
const member = (req, res, next) => (req.user ? next() : res.redirect('/login'))
/** @type {import('express').RequestHandler} */
const seller = (req, res, next) => (req.item.seller === req.user ? next() : res.refuse(403, '只有卖家可以这样做'))

/** @param {import('express').Response} res @param {string} name */
function startSession(res, name) {
  const token = randomUUID()
  run('INSERT INTO sessions VALUES (?, ?)', token, name)
  res.cookie('session', token, { httpOnly: true, sameSite: 'lax' }).redirect('/')
}
app.get('/signup', (req, res) => res.page(SIGNUP))
app.post('/signup', (req, res) => {
  const [name, password, phone] = ['name', 'password', 'phone'].map(req.field), salt = randomUUID()
  if (!name || !password || !/^1\d{10}$/.test(phone)) return res.refuse(400, '请填写用户名、密码和 11 位手机号', SIGNUP)
  if (findUser(name)) return res.refuse(409, '用户名已被占用', SIGNUP)
  run('INSERT INTO users VALUES (?, ?, ?, ?)', name, phone, salt, hash(password, salt))
  startSession(res, name)
})
app.get('/login', (req, res) => res.page(LOGIN))
app.post('/login', (req, res) => {
  const user = findUser(req.field('name'))
  if (!user || user.hash !== hash(req.field('password'), user.salt)) return res.refuse(401, '用户名或密码错误', LOGIN)
  startSession(res, user.name)
})
app.post('/logout', (req, res) => {
  run('DELETE FROM sessions WHERE token = ?', req.token)
  res.clearCookie('session').redirect('/')
})

app.get('/', (req, res) => {
  const search = String(req.query.search ?? '').trim(), byPrice = req.query.sort === 'price'
  const shown = items().filter((item) => !item.ended && item.title.includes(search))
  shown.sort(byPrice ? (a, b) => a.price - b.price : (a, b) => a.ends - b.ends)
  res.page(`<h1>正在拍卖</h1><form>${input('搜索', 'search', `type="search" value="${escape(search)}"`)}
    <label for="sort">排序</label><select id="sort" name="sort"><option value="ends">先结束的在前</option>
    <option value="price" ${byPrice ? 'selected' : ''}>价格从低到高</option></select> <button>查询</button></form>
    <ul>${shown.map((item) => `<li>${link(item)} ${item.price} 元，${when(item.ends)} 结束</li>`).join('')}</ul>`)
})
app.get('/won', member, (req, res) => {
  const won = items().filter((item) => wonBy(item, req.user))
  res.page(`<h1>我拍到的</h1><ul>${won.map((item) => `<li>${link(item)} ${item.price} 元</li>`).join('')}</ul>
    <p>应付总额：${won.reduce((sum, item) => sum + item.price, 0)} 元</p>`)
})
app.get('/sell', member, (req, res) => res.page(SELL))
app.post('/sell', member, (req, res) => {
  const opening = Number(req.field('opening')), minutes = Number(req.field('minutes'))
  if (!req.field('title') || !whole(opening) || !whole(minutes)) return res.refuse(400, '请填写名称，起拍价和时长须为正整数', SELL)
  const { lastInsertRowid } = run('INSERT INTO items VALUES (NULL, ?, ?, ?, ?, ?)',
    req.user, req.field('title'), req.field('description'), opening, Date.now() + minutes * 60_000)
  res.redirect(`/items/${lastInsertRowid}`)
})
app.param('id', (req, res, next, id) => {
  req.item = all('SELECT * FROM items WHERE id = ?', id).map(details)[0]
  req.item ? next() : res.refuse(404, '没有这件拍品')
})
app.get('/items/:id', (req, res) => res.page(itemPage(req.item, req.user)))
app.post('/items/:id/bids', member, (req, res) => {
  const { item } = req, amount = Number(req.field('amount')), least = item.bids.length ? item.price + 1 : item.opening
  if (item.ended) return res.refuse(409, '拍卖已结束，不能再出价')
  if (item.seller === req.user) return res.refuse(403, '不能给自己的拍品出价')
  if (!whole(amount) || amount < least) return res.refuse(400, `出价至少为 ${least} 元`)
  run('INSERT INTO bids VALUES (?, ?, ?)', item.id, req.user, amount)
  if (item.ends - Date.now() <= 30_000) run('UPDATE items SET ends = ends + 60000 WHERE id = ?', item.id)
  res.redirect(`/items/${item.id}`)
})
app.post('/items/:id/edit', member, seller, (req, res) => {
  if (!req.field('title')) return res.refuse(400, '请填写名称')
  run('UPDATE items SET title = ?, description = ? WHERE id = ?', req.field('title'), req.field('description'), req.item.id)
  res.redirect(`/items/${req.item.id}`)
})
app.post('/items/:id/withdraw', member, seller, (req, res) => {
  if (req.item.bids.length) return res.refuse(409, '已经有人出价，不能下架')
  run('DELETE FROM items WHERE id = ?', req.item.id)
  res.redirect('/')
})
app.listen(process.env.PORT ?? 3000)
