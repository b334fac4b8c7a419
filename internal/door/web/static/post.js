const note = document.getElementById('toast')
let fading

export function toast(message, bad = false) {
  note.textContent = message ?? ''
  note.classList.toggle('bad', bad)
  clearTimeout(fading)
  fading = setTimeout(() => (note.textContent = ''), bad ? 10000 : 4000)
}

// post returns the action's outcome, or shows why there is none.
export async function post(url, fields = {}) {
  try {
    const headers = { 'X-Errand-CSRF': document.body.dataset.csrf }
    const response = await fetch(url, { method: 'POST', headers, body: new URLSearchParams(fields) })
    if (response.ok) return await response.json()
    const reason = await response.text()
    toast(reason.charAt(0).toUpperCase() + reason.slice(1, 500), true)
  } catch {
    toast('The gateway did not answer. Look at the page before you try again.', true)
  }
}
