import { existsSync, readFileSync, writeFileSync } from 'node:fs'

export const load = () => (existsSync('books.json') ? JSON.parse(readFileSync('books.json', 'utf8')) : [])
export const save = (books) => writeFileSync('books.json', JSON.stringify(books))
