import { useEffect, useState } from 'react'
import { createRoot } from 'react-dom/client'
import './style.css'

function Habits() {
  const [habits, setHabits] = useState(() => JSON.parse(localStorage.getItem('habits') ?? '[]'))
  const [tab, setTab] = useState('list')
  useEffect(() => localStorage.setItem('habits', JSON.stringify(habits)), [habits])

  const add = (form) => setHabits([...habits, { id: crypto.randomUUID(), name: form.get('name'), times: 0 }])
  const tick = (id) => setHabits(habits.map((habit) => (habit.id === id ? { ...habit, times: habit.times + 1 } : habit)))
  const remove = (id) => confirm('确定删除吗？') && setHabits(habits.filter((habit) => habit.id !== id))
  return (
    <main className="mx-auto max-w-md space-y-4 p-6">
      <h1 className="text-2xl font-bold text-emerald-700">习惯打卡</h1>
      <nav className="flex gap-4">
        <button className="underline" onClick={() => setTab('list')}>列表</button>
        <button className="underline" onClick={() => setTab('stats')}>统计</button>
      </nav>
      {tab === 'stats' ? (
        <p className="rounded bg-gray-100 p-4">累计打卡 {habits.reduce((sum, habit) => sum + habit.times, 0)} 次</p>
      ) : (
        <>
          <form action={add} className="flex gap-2">
            <input name="name" placeholder="新习惯" required className="flex-1 rounded border px-2" />
            <button className="rounded bg-emerald-600 px-3 py-1 text-white">添加</button>
          </form>
          <ul>
            {habits.map((habit) => (
              <li key={habit.id} className="flex justify-between border-b py-2">
                <b>{habit.name}</b> <span>已坚持 {habit.times} 次</span>
                <button onClick={() => tick(habit.id)}>打卡</button>
                <button className="text-red-600" onClick={() => remove(habit.id)}>删除</button>
              </li>
            ))}
          </ul>
        </>
      )}
    </main>
  )
}

createRoot(document.getElementById('root')).render(<Habits />)
