// Serves the test pages from the workspace, some failing endpoints, and a small site with accounts.
import { existsSync, readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'

let users = new Map()
let posts = 0
const form = (name, extra = '') => `<h1>${name}</h1><form method=post><input name=email type=email required>
<input name=password type=password required>${extra}<button>${name}</button></form>`

createServer(async (request, response) => {
  const path = new URL(request.url, 'http://localhost').pathname
  const send = (status, body, headers) => response.writeHead(status, { 'content-type': 'text/html; charset=utf-8', ...headers }).end(body)
  const redirect = (location, cookie) => send(303, '', { location, ...(cookie && { 'set-cookie': `${cookie}; Path=/` }) })
  const sent = request.method === 'POST' && new URLSearchParams(await text(request))
  if (path === '/reset') return void ((users = new Map()), send(200, ''))
  if (path === '/posts') return send(200, String(sent ? ++posts : posts))
  if (path === '/once') return send(posts++ ? 200 : 500, '')
  if (path === '/away') return redirect('https://login.example.com/')
  if (path === '/weather') return fetch('https://weather.example.com/').catch(() => send(500, 'No forecast'))
  if (path === '/chat') return send(500, 'Set CHAT_API_KEY')
  if (path === '/coupons' && sent) return send(404, 'No coupon has this code')
  if (path === '/orders' && request.method === 'OPTIONS') return send(200, '', { allow: 'POST' })
  if (path === '/prices' && sent) return send(405, '', { allow: 'GET' })
  if (path === '/hang-up') return request.socket.destroy()
  if (path.startsWith('/status/')) return send(Number(path.slice(8)), '<h1>No</h1>')
  if (path === '/club/join' && sent) return void (users.set(sent.get('email'), sent.get('password')), redirect('/club/login'))
  if (path === '/club/join') return send(200, form('Join', '<label><input type=checkbox required> I agree</label>'))
  if (path === '/club/login' && sent && users.get(sent.get('email')) === sent.get('password')) return redirect('/club/', 'in=1')
  if (path === '/club/login') return send(sent ? 401 : 200, `${form('Log in')}<a href=join>New here?</a>`)
  if (path === '/club/logout') return redirect('/club/login', 'in=0')
  if (path.startsWith('/club/') && !request.headers.cookie?.includes('in=1')) return redirect('/club/login')
  if (path === '/club/') return send(200, '<a href=logout>Log out</a> <a href=profile>Profile</a>')
  if (path === '/club/profile') return send(200, '<button onclick="save()">Save</button>')
  const file = `.${path.endsWith('/') ? `${path}index.html` : path}`
  if (!existsSync(file)) return send(404, 'Not found')
  send(200, readFileSync(file), file.endsWith('.css') && { 'content-type': 'text/css' })
}).listen(3000)
