// Filters a batch's cards. It only hides and shows what the page already holds.
const PAGE = 120
const filters = document.querySelector('.filters')
const more = document.getElementById('more')
const cards = [...document.querySelectorAll('.attempt')].map((element) => ({
  element,
  ...element.dataset,
  search: element.dataset.search.toLowerCase(),
  kinds: element.dataset.kinds.split(' ').filter(Boolean),
}))
let most = PAGE

function show() {
  const { search, result, label, kind } = Object.fromEntries(new FormData(filters))
  const words = search.toLowerCase().split(/\s+/)
  const matches = cards.filter(
    (card) =>
      words.every((word) => card.search.includes(word)) &&
      (!result || card.result.split(' ').includes(result)) &&
      (!label || card.label === label) &&
      (!kind || (kind === 'any' ? card.kinds.length : card.kinds.includes(kind))),
  )
  const shown = new Set(matches.slice(0, most))
  for (const card of cards) card.element.classList.toggle('shown', shown.has(card))
  const { count } = filters.elements
  count.value = count.dataset.format.replace('{count}', matches.length).replace('{total}', cards.length)
  more.hidden = matches.length <= most
}

filters.addEventListener('submit', (event) => event.preventDefault())
filters.addEventListener('input', () => {
  most = PAGE
  show()
})
more.addEventListener('click', () => {
  most += 4 * PAGE
  show()
})
// Requirements are most of the page. In a template they cost the browser little until they are opened.
const unpack = ({ target }) => {
  const template = target.querySelector(':scope > template')
  template?.replaceWith(template.content)
}
document.addEventListener('toggle', unpack, true)
// Going back to this page brings back what the filters held.
addEventListener('pageshow', show)
show()
