// A change's page: reads each piece of a file when the reader comes near it.
import { colour } from './colour.js'
import { placeComments } from './comments.js'
import { read } from './post.js'

// A browser has six connections to a host, and the reader's next press needs one.
const maxReads = 2
// near has the pieces that are on the screen or about to be, and have yet to be shown in full.
const near = new Set()
let reads = 0

const nearness = new IntersectionObserver(entries => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) near.add(target)
    else near.delete(target)
  }
  showNear()
}, { rootMargin: '100% 0px' })

function showNear() {
  for (const piece of near) {
    if (piece.dataset.from && reads === maxReads) continue
    near.delete(piece)
    nearness.unobserve(piece)
    if (piece.dataset.from) load(piece)
    else colour(piece)
  }
}

async function load(piece) {
  reads++
  const lines = await read(piece.dataset.from, why => offerRetry(piece, why))
  reads--
  if (lines !== undefined) {
    piece.innerHTML = lines
    delete piece.dataset.from
    placeComments()
    colour(piece)
  }
  showNear()
}

function offerRetry(piece, why) {
  const note = document.createElement('p')
  const retry = document.createElement('button')
  retry.textContent = 'Try again'
  retry.onclick = () => {
    piece.replaceChildren()
    nearness.observe(piece)
  }
  note.append(`These lines are missing. ${why} `, retry)
  piece.replaceChildren(note)
}

for (const piece of document.querySelectorAll('.diff-piece')) {
  piece.style.setProperty('--lines', piece.dataset.count)
  nearness.observe(piece)
}

document.querySelector('.diff-index')?.addEventListener('click', ({ target }) => {
  const link = target.closest('a')
  if (link) document.querySelector(link.hash).open = true
})
