// Sends the key that opener.js has stored when this browser signed in.

// signedOut takes the page away at once, and has the sign-in page shown in its place.
export function signedOut() {
  document.documentElement.hidden = true
  location.reload()
}

// fetchWithKey is fetch for a browser that is signed in.
export async function fetchWithKey(url, options = {}) {
  const headers = { ...options.headers, 'X-Errand-Key': localStorage.signInKey ?? '' }
  const response = await fetch(url, { ...options, headers })
  if (response.status === 401) signedOut()
  return response
}
