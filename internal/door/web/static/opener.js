// Asks for the page at this address with the browser's key, and writes it into the empty document.
//
// The request is synchronous on purpose. The parser waits for it and then reads the page as if the gateway had sent
// it, so nothing is painted before, and the browser itself restores the scroll position and the fields.
{
  const signInPath = '/ui/signin'
  // For how long signing in leads to the address that was asked for. It is as long as a link lasts.
  const askedLife = 10 * 60 * 1000
  // The key that this page was opened with.
  let key

  const send = method => {
    const request = new XMLHttpRequest()
    request.open(method, location.href, false)
    request.setRequestHeader('X-Errand-Opener', '1')
    if (key) request.setRequestHeader('X-Errand-Key', key)
    request.send()
    return request
  }

  const showText = text => {
    document.write('<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">')
    document.write('<title>errand</title><body>')
    document.body.textContent = text
  }

  const rememberAddress = () => {
    if (location.pathname === signInPath) return
    const address = location.pathname + location.search + location.hash
    localStorage.asked = JSON.stringify({ address, until: Date.now() + askedLife })
  }

  const takeAddress = () => {
    const { address, until } = JSON.parse(localStorage.asked ?? '{}')
    delete localStorage.asked
    return until > Date.now() && address.startsWith('/ui/') ? address : '/ui/tasks'
  }

  const forgetKey = () => {
    // Unsent messages and drafts go with the key, unless another tab has signed in meanwhile.
    // Deleting the key makes the hidden tabs reload, and each then clears its own drafts.
    if (localStorage.signInKey === key) {
      for (const name of Object.keys(localStorage)) if (name !== 'asked') delete localStorage[name]
    }
    sessionStorage.clear()
    key = undefined
    // A page that was open when its sign-in ended has reloaded itself, and nobody has asked for it.
    if (performance.getEntriesByType('navigation')[0]?.type !== 'reload') rememberAddress()
    addEventListener('submit', rememberAddress)
  }

  const fetchPage = () => {
    if (location.pathname === signInPath) {
      const answer = send('POST')
      if (answer.status !== 200) return answer
      key = JSON.parse(answer.responseText).key
      localStorage.signInKey = key
      history.replaceState(null, '', takeAddress())
    }
    return send('GET')
  }

  const openPage = () => {
    key = localStorage.signInKey
    const answer = fetchPage()
    // The address is a file's, and this is the same with its grant.
    if (answer.status === 204) return location.replace(answer.getResponseHeader('Location'))
    if (answer.status === 401) forgetKey()
    if (!answer.getResponseHeader('Content-Type')?.startsWith('text/html')) return showText(answer.responseText)
    const redirected = answer.responseURL !== location.href.split('#')[0]
    if (redirected) history.replaceState(null, '', answer.responseURL + location.hash)
    document.write(answer.responseText)
  }

  // When one tab signs in or out, the others follow, as does a page that Back brings out of the browser's memory.
  const followKey = () => {
    if (localStorage.signInKey === key) return
    document.documentElement.hidden = true
    location.reload()
  }

  try {
    openPage()
    addEventListener('storage', followKey)
    addEventListener('pageshow', followKey)
  } catch (error) {
    showText(error.name === 'NetworkError'
      ? 'The gateway did not answer. Reload the page.'
      : `errand keeps its sign-in in this site's storage. Allow that, and reload the page. (${error.message})`)
  }
}
