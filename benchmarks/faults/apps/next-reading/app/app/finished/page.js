import { load } from '../books'

export default function Finished() {
  const books = load().filter((book) => book.read)
  return (
    <main>
      <h1>Books finished: {books.length}</h1>
      <ul>{books.map((book) => <li key={book.id}>{book.title}</li>)}</ul>
    </main>
  )
}
