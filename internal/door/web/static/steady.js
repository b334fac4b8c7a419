// Keeps a press from a control that has just appeared, moved or changed, since it was meant for something else.
import { toast } from './post.js'

const controls = '[data-post]:not(form), form[data-post] button:not([type=button])'
// A person needs this long to see that a control has changed, and to stop.
const reactionTime = 700
// A second press in one place, this soon after the first, is a repeat of it.
const repeatTime = 1500
const fingerRadius = 24
// seen has where each control was, and what it did, when it last changed.
const seen = new WeakMap()
// The last press outlives its page, as a double click on a link lands on the next one.
let lastPress = JSON.parse(sessionStorage.lastPress ?? '{"at": 0}')

const purposeOf = control => `${control.closest('[data-post]').dataset.post} ${control.value}`

function hasMoved(from, to) {
  return !from.width !== !to.width ||
    Math.abs(to.x + to.width / 2 - from.x - from.width / 2) > to.width / 4 ||
    Math.abs(to.y - from.y) > to.height / 4
}

// repeatTimeLeft is how much longer a press on a box would be a repeat of the last one.
function repeatTimeLeft({ left, right, top, bottom }) {
  const { x, y, at } = lastPress
  const isUnderIt = x > left - fingerRadius && x < right + fingerRadius && y > top - fingerRadius && y < bottom + fingerRadius
  return isUnderIt ? Math.min(at + repeatTime - Date.now(), repeatTime) : 0
}

// disableChanged disables each control that differs from how it was last seen, for minimumTime or longer.
function disableChanged(minimumTime) {
  const boxes = [...document.querySelectorAll(controls)].map(control => [control, control.getBoundingClientRect()])
  for (const [control, box] of boxes) {
    const before = seen.get(control), purpose = purposeOf(control)
    if (before?.purpose === purpose && !hasMoved(before.box, box)) continue
    const time = Math.max(minimumTime, repeatTimeLeft(box))
    clearTimeout(before?.timer)
    control.ariaDisabled = time > 0 ? 'true' : null
    seen.set(control, { box, purpose, timer: setTimeout(() => (control.ariaDisabled = null), time) })
  }
}

// Scrolling does not count as moving, since the reader does it.
function followScroll() {
  for (const control of document.querySelectorAll(controls)) {
    if (seen.has(control)) seen.get(control).box = control.getBoundingClientRect()
  }
}

function blockUnreadyPress(event) {
  const control = event.target.closest(controls)
  // A key goes to the control that has the focus, wherever that has moved. One that does something else is a new element.
  if (event.detail === 0) return
  if (control?.ariaDisabled) {
    event.preventDefault()
    event.stopImmediatePropagation()
    // The toast of the press that caused the change says more.
    if (!repeatTimeLeft(control.getBoundingClientRect()) || !document.getElementById('toast').textContent) {
      toast('That had just changed, so nothing was done. Look, and press it again.')
    }
  } else {
    lastPress = { x: event.clientX, y: event.clientY, at: Date.now() }
    sessionStorage.lastPress = JSON.stringify(lastPress)
  }
}

export function startSteady() {
  const onChange = () => disableChanged(reactionTime)
  disableChanged(0)
  new MutationObserver(onChange).observe(document.body, {
    subtree: true,
    childList: true,
    characterData: true,
    attributeFilter: ['class', 'data-post', 'hidden', 'open', 'style'],
  })
  // A picture has no height until it has loaded, and a popover has no place until it is open.
  for (const type of ['load', 'loadedmetadata', 'toggle']) document.addEventListener(type, onChange, true)
  addEventListener('resize', onChange)
  addEventListener('scroll', followScroll, { capture: true, passive: true })
  addEventListener('click', blockUnreadyPress, true)
}
