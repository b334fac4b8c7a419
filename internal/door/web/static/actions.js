// Buttons and forms with a data-post, which is the address of their action.
import { post, toast } from './post.js'

// act sends a control's action. The control gets a "posted" event, with the outcome, if that is done.
async function act(control, fields, refused) {
  if (control.ariaBusy) return
  // Not disabled, which would take the focus away.
  control.ariaBusy = 'true'
  const outcome = await post(control.dataset.post, fields, refused)
  control.ariaBusy = null
  if (!outcome) return
  control.dispatchEvent(new CustomEvent('posted', { detail: outcome, bubbles: true }))
  if (!outcome.open || 'stay' in control.dataset) return toast(outcome.message)
  sessionStorage.toast = outcome.message ?? ''
  location.assign(outcome.open)
}

function submit(event) {
  const form = event.target
  if (!form.dataset.post) return
  event.preventDefault()
  const note = form.querySelector('[data-error]')
  const show = message => {
    note.textContent = message
    note.scrollIntoView({ block: 'nearest' })
  }
  note?.replaceChildren()
  act(form, new FormData(form, event.submitter), note ? show : undefined)
}

export function startActions() {
  document.addEventListener('click', ({ target }) => {
    const button = target.closest('[data-post]:not(form)')
    if (button) act(button)
    document.getElementById(target.closest('[data-opens]')?.dataset.opens)?.showModal()
  })
  document.addEventListener('submit', submit)
  document.addEventListener('keydown', ({ target, key, ctrlKey, metaKey, isComposing }) => {
    if (key === 'Enter' && (ctrlKey || metaKey) && !isComposing) target.closest('form[data-post]:has(textarea)')?.requestSubmit()
  })
  // What the last page did is said on the page that it led to.
  toast(sessionStorage.toast)
  sessionStorage.removeItem('toast')
}
