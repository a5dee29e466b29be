import { useState } from 'react'
import { createRoot } from 'react-dom/client'

const PRICES = { Mug: 10, Poster: 15, Notebook: 5 }

function Shop() {
  const [cart, setCart] = useState({})
  const [code, setCode] = useState('')
  const [discount, setDiscount] = useState(0)
  const [message, setMessage] = useState('')
  const lines = Object.entries(cart).filter(([, quantity]) => quantity > 0)
  const count = lines.reduce((sum, [, quantity]) => sum + quantity, 0)
  const total = lines.reduce((sum, [name, quantity]) => sum + PRICES[name] * quantity, 0) * (1 - discount)

  function applyCoupon() {
    setDiscount(code === 'SAVE10' ? 0.1 : 0)
    setMessage(code === 'SAVE10' ? 'Coupon applied' : 'Unknown coupon')
  }
  function checkOut() {
    setMessage(`Order placed for $${total.toFixed(2)}`)
    setCart({})
  }
  return (
    <main>
      <h1>Shop</h1>
      {Object.entries(PRICES).map(([name, price]) => (
        <p key={name}>
          ${price} <button onClick={() => setCart({ ...cart, [name]: (cart[name] ?? 0) + 1 })}>Add {name}</button>
        </p>
      ))}
      <h2>Cart ({count})</h2>
      <ul>
        {lines.map(([name, quantity]) => (
          <li key={name}>
            <span>{name} x {quantity}</span> <button onClick={() => setCart({ ...cart, [name]: 0 })}>Remove</button>
          </li>
        ))}
      </ul>
      <input aria-label="Coupon" value={code} onChange={(event) => setCode(event.target.value)} />
      <button onClick={applyCoupon}>Apply</button>
      <p>Total: ${total.toFixed(2)}</p>
      <button disabled={!count} onClick={checkOut}>Check out</button>
      <p role="status">{message}</p>
    </main>
  )
}

createRoot(document.getElementById('root')).render(<Shop />)
