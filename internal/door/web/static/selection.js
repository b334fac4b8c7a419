// Selects rows of the Tasks page. The selection is a set of ids, so it follows a task from one list to another.
const bar = document.getElementById('selection')
const selected = new Set()
// A click with Shift selects from the last box that was clicked.
let lastClicked

const boxesIn = root => [...root.querySelectorAll('[data-row]:not([inert]) [data-select]')]

function show() {
  const boxes = [...document.querySelectorAll('[data-select]')]
  for (const box of boxes) box.checked = selected.has(box.dataset.select)
  for (const all of document.querySelectorAll('[data-select-all]')) {
    const below = boxesIn(all.closest('section'))
    all.checked = below.length > 0 && below.every(box => box.checked)
    all.indeterminate = !all.checked && below.some(box => box.checked)
  }
  const gone = selected.size - boxes.filter(box => box.checked).length
  const count = `${selected.size} selected${gone > 0 ? `, ${gone} not shown` : ''}`
  const output = bar.querySelector('output')
  if (output.value !== count) output.value = count
  bar.elements.ids.value = [...selected].join(' ')
  if (!selected.size && bar.contains(document.activeElement)) document.getElementById('main').focus({ preventScroll: true })
  if (bar.hidden !== !selected.size) bar.hidden = !selected.size
}

function set(boxes, isSelected) {
  for (const box of boxes) selected[isSelected ? 'add' : 'delete'](box.dataset.select)
  show()
}

function clear() {
  selected.clear()
  show()
}

function upTo(box) {
  const boxes = boxesIn(document)
  const ends = [boxes.indexOf(box), boxes.findIndex(other => other.dataset.select === lastClicked)]
  return ends.includes(-1) ? [box] : boxes.slice(Math.min(...ends), Math.max(...ends) + 1)
}

document.addEventListener('click', ({ target, shiftKey }) => {
  if (target.matches('[data-select]')) {
    set(shiftKey ? upTo(target) : [target], target.checked)
    lastClicked = target.dataset.select
  }
  if (target.matches('[data-select-all]')) set(boxesIn(target.closest('section')), target.checked)
  if (target.closest('#select-all')) set(boxesIn(document), true)
  if (target.closest('#select-none')) clear()
})

document.addEventListener('keydown', ({ key, target, ctrlKey, metaKey, altKey }) => {
  if (ctrlKey || metaKey || altKey || target.matches('input:not([type=checkbox]), textarea, select')) return
  if (key === 'x') target.closest('[data-row]')?.querySelector('[data-select]')?.click()
  if (key === 'a') document.getElementById('select-all').focus()
  if (key === 'Escape') clear()
})

document.addEventListener('redrawn', show)
bar.addEventListener('posted', clear)
// Another filter shows other rows, and nobody should act on those that it hides.
document.querySelector('[data-filter]').addEventListener('input', clear)
addEventListener('popstate', clear)
// A box may have been ticked before this script came.
set(boxesIn(document).filter(box => box.checked), true)
