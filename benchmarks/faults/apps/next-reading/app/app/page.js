import { revalidatePath } from 'next/cache'
import { load, save } from './books'

async function add(form) {
  'use server'
  save([...load(), { id: crypto.randomUUID(), title: form.get('title'), read: false }])
  revalidatePath('/')
}

async function finish(id) {
  'use server'
  save(load().map((book) => (book.id === id ? { ...book, read: true } : book)))
  revalidatePath('/')
}

export default function Books() {
  return (
    <main>
      <h1>Reading list</h1>
      <form action={add}><label>Title <input name="title" required /></label> <button>Add</button></form>
      <ul>
        {load().filter((book) => !book.read).map((book) => (
          <li key={book.id}><b>{book.title}</b><form action={finish.bind(null, book.id)}><button>Mark as read</button></form></li>
        ))}
      </ul>
    </main>
  )
}
