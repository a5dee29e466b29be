import Link from 'next/link'

export const dynamic = 'force-dynamic'

export default function Layout({ children }) {
  return (
    <html lang="en">
      <body>
        <nav><Link href="/">Books</Link> <Link href="/finished">Finished</Link></nav>
        {children}
      </body>
    </html>
  )
}
