import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import express from 'express'

const posts = existsSync('posts.json') ? JSON.parse(readFileSync('posts.json', 'utf8')) : []
const save = () => writeFileSync('posts.json', JSON.stringify(posts))
const escape = (text) => String(text).replace(/[&<>"]/g, (sign) => `&#${sign.charCodeAt(0)};`)
const page = (body) => `<!doctype html><html lang="zh"><meta charset="utf-8"><title>留言板</title>
  <nav><a href="/">全部留言</a> <a href="/hot">热门</a></nav>${body}</html>`
const card = (post) => `<article><h3>${escape(post.author)}</h3><p>${escape(post.text)}</p>
  <form method="post" action="/posts/${post.id}/like"><span>${post.likes} 个赞</span> <button>点赞</button></form></article>`

const app = express().use(express.urlencoded())
app.get('/', (req, res) => res.send(page(`<h1>留言板</h1>
  <form method="post" action="/posts">
    <label>昵称 <input name="author" required></label> <label>内容 <textarea name="text" required></textarea></label>
    <button>发表</button>
  </form>
  <p>共 ${posts.length} 条留言</p>${posts.toReversed().map(card).join('')}`)))
app.get('/hot', (req, res) => res.send(page(`<h1>热门留言</h1>${posts.filter((post) => post.likes).map(card).join('')}`)))
app.post('/posts', (req, res) => {
  posts.push({ id: posts.length, author: req.body.author, text: req.body.text, likes: 0 })
  save()
  res.redirect('/')
})
app.post('/posts/:id/like', (req, res) => {
  const post = posts.find((post) => post.id === Number(req.params.id))
  if (!post) return res.status(404).send(page('<p>没有这条留言</p>'))
  post.likes += 1
  save()
  res.redirect('/')
})
app.listen(process.env.PORT ?? 3000)
