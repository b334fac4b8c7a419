// Puts the gateway's new parts into the page, disturbing as little as it can.
import { tick } from './clock.js'

// A pointer that rests this long is taken to have been left there.
const restLimit = 30000
const title = document.title
const hint = document.getElementById('held')
// waiting has the newest content of each part that the pointer holds still.
const waiting = new Map()
// These attributes are set in the browser, and the gateway knows nothing of them.
const browsersOwn = new Set(['open', 'aria-busy', 'aria-disabled'])
let holder, resting

// morph makes a node like another, and keeps the nodes that both have.
function morph(node, to) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== to.data) node.data = to.data
    return
  }
  if (node.isEqualNode(to) || node.hasAttribute('data-error')) return
  for (const name of node.getAttributeNames()) {
    if (!browsersOwn.has(name) && !to.hasAttribute(name)) node.removeAttribute(name)
  }
  for (const { name, value } of to.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value)
  }
  morphChildren(node, to)
}

function morphChildren(parent, to) {
  // A button that does something else is another button.
  const key = node => (node.nodeName === 'BUTTON' && node.dataset.post) || node.id || node.dataset?.post || node.nodeName
  const old = Map.groupBy(parent.childNodes, key)
  const pairs = [...to.childNodes].map(child => [old.get(key(child))?.shift(), child])
  for (const node of [...old.values()].flat()) node.remove()
  let next = parent.firstChild
  for (const [node, child] of pairs) {
    const placed = node ?? child.cloneNode(true)
    if (placed === next) next = next.nextSibling
    else parent.insertBefore(placed, next)
    if (node) morph(node, child)
  }
}

// stick keeps a box that was scrolled to its end there, across a change.
export function stick(change, always = false) {
  const boxes = [...document.querySelectorAll('[data-stick]')]
    .filter(box => always || box.scrollHeight - box.scrollTop - box.clientHeight < 40)
  change()
  for (const box of boxes) box.scrollTop = box.scrollHeight
}

const rowIDs = root => [...root.querySelectorAll('[data-row]')].map(row => row.id).join()

// isUrgent reports whether new content must be shown even under the pointer: it answers a search, or needs the reader.
function isUrgent(content) {
  const needs = [...content.querySelectorAll('.need[data-row], .needs [data-row]')]
  return document.body.dataset.state !== 'live' || needs.some(row => !document.getElementById(row.id))
}

function flush() {
  if ([...waiting.values()].some(isUrgent)) holder = null
  const focused = document.activeElement
  const row = focused.closest('[data-row]')?.id
  let held = false
  for (const [id, content] of waiting) {
    const place = document.getElementById(id)
    if (holder?.contains(place)) {
      held ||= rowIDs(place) !== rowIDs(content)
    } else {
      morphChildren(place, content)
      waiting.delete(id)
    }
  }
  // Rows that are held show what has become of them, where they are.
  for (const [id] of waiting) {
    for (const shown of document.getElementById(id).querySelectorAll('[data-row]')) {
      const fresh = [...waiting.values()].map(content => content.getElementById(shown.id)).find(Boolean)
      if (fresh) morph(shown, fresh)
      else shown.inert = true
    }
  }
  // With the same rows in the same order, the rest can change too.
  if (!held) {
    for (const [id, content] of waiting) morphChildren(document.getElementById(id), content)
    waiting.clear()
  }
  hint.hidden = !held
  if (focused !== document.activeElement && !focused.isConnected) {
    const heir = document.getElementById(row)?.querySelector('.title, summary') ?? document.querySelector('#rail:not([hidden])')
    ;(heir ?? document.getElementById('main')).focus({ preventScroll: true })
  }
  const urgent = document.querySelector('#badge [data-count]')?.dataset.count
  document.title = urgent ? `(${urgent}) ${title}` : title
  document.dispatchEvent(new Event('redrawn'))
}

export function update(parts) {
  for (const [id, html] of Object.entries(parts)) {
    const template = document.createElement('template')
    template.innerHTML = html
    tick(template.content)
    waiting.set(id, template.content)
  }
  stick(flush)
}

export function release() {
  holder = null
  if (waiting.size) stick(flush)
}

function hold({ target, type }) {
  const over = target.closest?.('.rows:has([data-row]), ul:has(> .job), [data-row]')?.closest('[data-hold]')
  if (type === 'pointerdown' && !over) return // Nothing may move between a press and its click.
  if (over !== holder) release()
  holder = over
  clearTimeout(resting)
  resting = setTimeout(release, restLimit)
}

// A picture has no height until it has loaded.
document.addEventListener('load', ({ target }) => {
  const box = target.closest?.('[data-stick]')
  if (box && box.scrollHeight - box.scrollTop - box.clientHeight < target.height + 40) box.scrollTop = box.scrollHeight
}, true)
document.addEventListener('pointermove', hold)
document.addEventListener('pointerdown', hold)
document.addEventListener('keydown', release)
document.documentElement.addEventListener('pointerleave', ({ pointerType }) => {
  clearTimeout(resting)
  // A finger that lifts may be about to tap again.
  resting = setTimeout(release, pointerType === 'touch' ? 800 : 0)
})
