// Sends actions to the gateway, and says what came of them.
import { fetchWithKey } from './signin.js'

const note = document.getElementById('toast')
// An action that is repeated this soon after its answer is a double click.
const doubleClick = 2000
// recent has the id of each action that may be sent again, by its address and fields.
const recent = new Map()
let fading

export function toast(message, bad = false) {
  note.textContent = message ?? ''
  note.classList.toggle('bad', bad)
  clearTimeout(fading)
  fading = setTimeout(() => (note.textContent = ''), bad ? 10000 : 5000)
}

const complain = message => toast(message, true)
const sentence = reason => reason.charAt(0).toUpperCase() + reason.slice(1, 500).trimEnd()

export const newID = () => crypto.getRandomValues(new Uint32Array(4)).join('-')

// actionFor returns the record of an action. One that got no answer keeps its id for as long as the page is open.
function actionFor(request) {
  for (const [other, { answeredAt }] of recent) {
    if (answeredAt && (other !== request || performance.now() - answeredAt > doubleClick)) recent.delete(other)
  }
  if (!recent.has(request)) recent.set(request, { id: newID() })
  return recent.get(request)
}

// post returns the action's outcome, or passes to refused why there is none.
export async function post(url, fields = {}, refused = complain) {
  const body = new URLSearchParams(fields)
  const action = actionFor(`${url} ${body}`)
  try {
    const headers = { 'X-Errand-Action': action.id }
    const response = await fetchWithKey(url, { method: 'POST', headers, body })
    if (!response.ok) return void refused(sentence(await response.text()))
    const outcome = await response.json()
    action.answeredAt = performance.now()
    return outcome
  } catch {
    refused('The gateway did not answer. You can try again: it will not be done twice.')
  }
}

// read returns the text at one of the UI's addresses, or passes to refused why there is none.
export async function read(url, refused = complain) {
  try {
    const response = await fetchWithKey(url)
    const text = await response.text()
    if (response.ok) return text
    refused(sentence(text))
  } catch {
    refused('The gateway did not answer.')
  }
}
