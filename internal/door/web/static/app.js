// Starts a page, and handles what all pages have: filters and keys.
import { startActions } from './actions.js'
import './approval.js'
import { startChat } from './chat.js'
import { tick } from './clock.js'
import { startGraph } from './graph.js'
import { connect, query, startLive } from './live.js'
import { startLog } from './log.js'
import { release, stick } from './parts.js'
import { startSteady } from './steady.js'

document.addEventListener('click', ({ target }) => {
  if (!target.closest('[data-refresh]')) return
  release()
  connect()
})

const filters = document.querySelector('[data-filter]')
if (filters) {
  let typing
  const filter = method => {
    clearTimeout(typing)
    const url = new URL(filters.action)
    url.search = new URLSearchParams([...new FormData(filters)].filter(([, value]) => value))
    if (url.href === location.href) return
    history[method](null, '', url)
    release()
    connect()
  }
  filters.addEventListener('input', ({ target }) => {
    if (target.matches('select')) return filter('pushState')
    clearTimeout(typing)
    // One search is one step back, however many keys it took.
    typing = setTimeout(filter, 200, new URLSearchParams(location.search).has('q') ? 'replaceState' : 'pushState')
  })
  filters.addEventListener('submit', event => {
    event.preventDefault()
    filter('pushState')
  })
  addEventListener('popstate', () => {
    const query = new URLSearchParams(location.search)
    for (const field of filters.querySelectorAll('[name]')) field.value = query.get(field.name) ?? ''
    release()
    connect()
  })
}

document.addEventListener('keydown', event => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches('input:not([type=checkbox]), textarea, select')) return
  if (event.key === '/') {
    event.preventDefault()
    document.querySelector('#search, #say textarea')?.focus()
  }
  const step = { j: 1, k: -1 }[event.key]
  if (step) {
    const titles = [...document.querySelectorAll('[data-row] .title')]
    const here = titles.findIndex(title => title.closest('[data-row]').contains(event.target))
    titles[Math.max(here + step, 0)]?.focus()
  }
})

tick(document)
setInterval(tick, 1000, document)
stick(() => {}, true)
startChat()
startGraph()
startLog()
startActions()
startSteady()
if (document.querySelector('form.form')) import('./forms.js')
if (document.querySelector('#selection')) import('./selection.js')
if (document.querySelector('[data-anchored]')) import('./anchor.js')
if (document.querySelector('#usage, #to-usage')) import('./usage.js')
const diff = document.getElementById('diff')
if (diff) {
  query.shown = diff.dataset.shown
  import('./diff.js')
}
if ('follow' in document.body.dataset) startLive()
