// The chat's message box, its commands and its rail of background tasks.
import { stick } from './parts.js'
import { post } from './post.js'

const byID = id => document.getElementById(id)
const element = (tag, className, textContent) => Object.assign(document.createElement(tag), { className, textContent })

function startRail() {
  const rail = byID('rail'), narrow = matchMedia('(max-width: 900px)')
  const show = open => stick(() => {
    rail.hidden = !open
    byID('conversation').inert = open && narrow.matches
    for (const toggle of document.querySelectorAll('[data-rail][aria-expanded]')) toggle.ariaExpanded = open
  })
  const toggle = () => {
    const open = rail.hidden
    byID('menu').togglePopover(false)
    show(open)
    localStorage.rail = open ? 'open' : ''
    byID(open ? 'rail' : narrow.matches ? 'rail-float' : 'rail-toggle').focus()
  }
  // In a narrow window the rail covers the chat, so it opens only when asked.
  const fit = () => show(localStorage.rail === 'open' && !narrow.matches)
  for (const button of document.querySelectorAll('[data-rail]')) button.addEventListener('click', toggle)
  rail.addEventListener('keydown', ({ key }) => key === 'Escape' && toggle())
  narrow.addEventListener('change', fit)
  fit()
}

function startBox() {
  const form = byID('say'), box = form.elements.text, commands = byID('commands')
  const offered = () => (commands.hidden ? [] : [...commands.children].filter(command => !command.hidden))
  // The id stays until the text changes, so that a second try cannot say it twice.
  let id, sending
  const edited = () => {
    id = crypto.getRandomValues(new Uint32Array(4)).join('-')
    for (const command of commands.children) command.hidden = !command.value.startsWith(box.value) || command.value === box.value
    commands.hidden = !box.value.startsWith('/') || !commands.querySelector(':scope > :not([hidden])')
    stick(() => {
      box.style.height = 'auto'
      box.style.height = `${box.scrollHeight}px`
    })
  }
  const fill = text => {
    box.value = text
    box.focus()
    edited()
  }
  box.addEventListener('input', edited)
  commands.addEventListener('click', ({ target }) => target.closest('button') && fill(target.closest('button').value))
  form.addEventListener('keydown', event => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key], stops = [...offered(), box]
    if (step && stops.length > 1) {
      event.preventDefault()
      stops.at((stops.indexOf(event.target) + step) % stops.length).focus()
    } else if (event.key === 'Escape') {
      commands.hidden = true
      box.focus()
    } else if (event.key === 'Enter' && event.target === box && !event.shiftKey && !event.isComposing) {
      event.preventDefault()
      form.requestSubmit()
    }
  })
  form.addEventListener('submit', async event => {
    event.preventDefault()
    const text = box.value
    if (sending || !text.trim()) return
    sending = true
    const outcome = await post(form.action, { id, text })
    sending = false
    if (!outcome) return
    fill(box.value.startsWith(text) ? box.value.slice(text.length) : box.value)
    // A command and its answer are not stored, so they stay only until the next message.
    const exchange = outcome.reply ? [element('p', 'said', text), element('pre', 'reply', outcome.reply)] : []
    stick(() => byID('replies').replaceChildren(...exchange), true)
  })
  edited()
}

export function startChat() {
  if (!byID('chat')) return
  startRail()
  startBox()
}
