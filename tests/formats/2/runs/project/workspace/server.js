const fs = require('fs')
const db = new (require('node:sqlite').DatabaseSync)('shop.db')
db.exec('CREATE TABLE IF NOT EXISTS orders (item)')
const name = 'Tea shop'
require('http').createServer((request, response) => {
  const notes = JSON.parse(fs.readFileSync('notes.json'))
  if (request.method === 'POST') {
    db.exec("INSERT INTO orders VALUES ('tea')")
    fs.writeFileSync('notes.json', JSON.stringify([...notes, 'ordered']))
  }
  response.setHeader('content-type', 'application/json')
  response.end(JSON.stringify({name, notes}))
}).listen(process.env.PORT || 3000)
