// Keeps the rows on the screen in their place while others come and go above them. A browser's own anchoring
// follows a task that moves to another list, and Safari has none.
let places = new Map()
let scrolled = scrollY

const listOf = row => row.closest('section')?.id
const rows = () => document.querySelectorAll('main [data-row]')

function measure() {
  places = new Map([...rows()].map(row => [row, { top: row.getBoundingClientRect().top + scrollY, list: listOf(row) }]))
  scrolled = scrollY
}

function keepPlace() {
  // A page that has grown shorter may have been scrolled back already.
  const isAtEnd = scrollY + innerHeight >= document.documentElement.scrollHeight - 1
  const from = isAtEnd ? Math.max(scrolled, scrollY) : scrollY
  // While the first row is in view, so is the place where new ones come.
  const [first] = places.values()
  if (first?.top < from) {
    const [row, before] = [...places].find(([row, { top, list }]) => top >= from && row.isConnected && listOf(row) === list) ?? []
    const to = row ? from + row.getBoundingClientRect().top + scrollY - before.top : scrollY
    if (Math.abs(to - scrollY) >= 1) scrollTo(scrollX, to)
  }
  measure()
}

document.documentElement.style.overflowAnchor = 'none'
document.addEventListener('redrawn', keepPlace)
addEventListener('scroll', () => (scrolled = scrollY), { passive: true })
addEventListener('resize', measure)
measure()
