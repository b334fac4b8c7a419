// The chat's message box and its commands.
import { stick } from './parts.js'
import { newID, post } from './post.js'
import { startRail } from './rail.js'

const byID = id => document.getElementById(id)

// keep stores a conversation's unsent message in this browser.
function keep(name, unsent) {
  try {
    if (unsent.text) localStorage[name] = JSON.stringify(unsent)
    else delete localStorage[name]
  } catch {
    delete localStorage[name] // The storage is full. An older text must not come back in place of this one.
  }
}

function startBox() {
  const form = byID('say'), box = form.elements.text, commands = byID('commands'), refusal = byID('refusal')
  const storedAs = `unsent ${form.dataset.session}`
  const offered = () => (commands.hidden ? [] : [...commands.children].filter(command => !command.hidden))
  // The id stays until the text changes, even through a reload, so that a second try cannot say it twice.
  let { id, text: unsent = '' } = JSON.parse(localStorage[storedAs] ?? '{}')
  let sending
  const show = () => {
    const typed = box.value.toLowerCase()
    for (const command of commands.children) {
      command.hidden = !command.value.startsWith(typed) || command.value.trim() === typed.trim()
    }
    commands.hidden = !typed.startsWith('/') || !commands.querySelector(':scope > :not([hidden])')
    stick(() => {
      refusal.textContent = ''
      box.style.height = 'auto'
      box.style.height = `${box.scrollHeight}px`
    })
  }
  const edited = () => {
    id = newID()
    keep(storedAs, { id, text: box.value })
    show()
  }
  const fill = text => {
    box.value = text
    box.focus()
    edited()
  }
  box.addEventListener('input', edited)
  // Another window on this conversation may have stored its own text since. After a sign-out nothing is kept.
  addEventListener('pagehide', () => box.value && localStorage.signInKey && keep(storedAs, { id, text: box.value }))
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
    // The start of a command is completed and not run, since /s could be /stop as well as /status.
    const [highlighted] = offered()
    if (highlighted) return fill(highlighted.value)
    const text = box.value
    if (sending || !text.trim()) return
    sending = true
    const outcome = await post(form.action, { id, text }, reason => stick(() => (refusal.textContent = reason)))
    sending = false
    if (!outcome) return
    fill(box.value.startsWith(text) ? box.value.slice(text.length) : box.value)
    stick(() => {}, true)
  })
  // Somebody may have begun to type before this script was loaded.
  box.value ||= unsent
  if (box.value === unsent && id) show()
  else edited()
}

// When a keyboard opens or the window shrinks, the newest message stays in sight if it was.
function keepEndInSight() {
  const talk = byID('talk')
  let height = talk.clientHeight
  new ResizeObserver(() => {
    if (talk.scrollHeight - talk.scrollTop - height < 40) talk.scrollTop = talk.scrollHeight
    height = talk.clientHeight
  }).observe(talk)
}

export function startChat() {
  if (!byID('chat')) return
  startRail()
  startBox()
  keepEndInSight()
}
