// The chat's rail of background tasks.
import { connect, query } from './live.js'
import { stick } from './parts.js'

const byID = id => document.getElementById(id)

// In a narrow window the rail covers the chat, so there it is a step in the history, which Back undoes.
function startToggles() {
  const rail = byID('rail'), narrow = matchMedia('(max-width: 900px)')
  const fit = () => stick(() => {
    const open = narrow.matches ? Boolean(history.state?.rail) : localStorage.rail === 'open'
    rail.hidden = !open
    byID('conversation').inert = open && narrow.matches
    for (const toggle of document.querySelectorAll('[data-rail][aria-expanded]')) toggle.ariaExpanded = open
  })
  let goingBack = false
  const show = () => {
    goingBack = false
    fit()
    byID(!rail.hidden ? 'rail' : narrow.matches ? 'rail-float' : 'rail-toggle').focus()
  }
  const toggle = () => {
    byID('menu').togglePopover(false)
    if (narrow.matches && !rail.hidden) {
      // A second step back would leave the chat.
      if (!goingBack) history.back()
      goingBack = true
      return
    }
    if (narrow.matches) history.pushState({ rail: true }, '')
    else localStorage.rail = rail.hidden ? 'open' : ''
    show()
  }
  for (const button of document.querySelectorAll('[data-rail]')) button.addEventListener('click', toggle)
  rail.addEventListener('keydown', ({ key }) => key === 'Escape' && toggle())
  addEventListener('popstate', ({ state }) => narrow.matches && Boolean(state?.rail) === rail.hidden && show())
  narrow.addEventListener('change', fit)
  fit()
}

// A row that is open stays open, and stays where it is on the screen, whatever its task and the others do.
function startRows() {
  const list = byID('rail-list'), open = new Set()
  const rows = () => [...list.querySelectorAll('details')].filter(row => open.has(row.dataset.task))
  const known = new WeakSet(list.querySelectorAll('details'))
  let anchor
  const noteAnchor = () => {
    const view = list.getBoundingClientRect()
    anchor = rows()
      .map(row => ({ id: row.dataset.task, box: row.getBoundingClientRect() }))
      .find(({ box }) => box.bottom > view.top && box.top < view.bottom)
  }
  list.addEventListener('toggle', ({ target }) => {
    const id = target.dataset.task
    if (target.open === open.has(id)) return
    if (target.open) open.add(id)
    else open.delete(id)
    noteAnchor()
    // The gateway sends the output of the open rows alone.
    query.open = rows().map(row => row.dataset.task).join(' ')
    connect()
  }, true)
  list.addEventListener('scroll', noteAnchor, { passive: true })
  document.addEventListener('redrawn', () => {
    for (const row of rows()) {
      // A task that has ended has a new row, in the other list.
      if (!known.has(row)) row.open = true
      if (row.dataset.task === anchor?.id) list.scrollTop += row.getBoundingClientRect().top - anchor.box.top
    }
    for (const row of list.querySelectorAll('details')) known.add(row)
    noteAnchor()
  })
}

export function startRail() {
  startToggles()
  startRows()
}
