// Follows the page's own address as an event stream, and says when it cannot.
import { setClock } from './clock.js'
import { update } from './parts.js'
import { fetchWithKey, signedOut } from './signin.js'

// The gateway says "current" every ten seconds.
const silenceLimit = 25000
const banner = document.getElementById('stale')
let connection, retry, watchdog, pause = 0

// query is added to the stream's address, so that a part of it can resume.
export const query = {}

export const handlers = {
  parts: update,
  current({ version, now }) {
    if (version !== document.body.dataset.version) location.reload()
    setClock(now)
    pause = 0
    mark('live')
  },
  problem({ status, message }) {
    throw Object.assign(new Error(message), { status })
  },
}

function mark(state, message = '') {
  document.body.dataset.state = state
  banner.hidden = !message
  if (banner.textContent !== message) banner.textContent = message
}

function disconnect() {
  clearTimeout(retry)
  clearTimeout(watchdog)
  connection?.abort()
  connection = null
}

async function follow(signal, heard) {
  const url = new URL(location.href)
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value)
  const response = await fetchWithKey(url, { headers: { Accept: 'text/event-stream' }, signal, cache: 'no-store' })
  if (!response.ok) handlers.problem({ status: response.status, message: await response.text() })
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader()
  let rest = ''
  for (let read; !(read = await reader.read()).done && !signal.aborted; ) {
    heard()
    const events = (rest + read.value).split('\n\n')
    rest = events.pop()
    for (const event of events) {
      const [name, data] = event.split('\n')
      handlers[name.slice('event: '.length)](JSON.parse(data.slice('data: '.length)))
    }
  }
}

export async function connect() {
  disconnect()
  const mine = (connection = new AbortController())
  if (document.body.dataset.state !== 'stale') mark('connecting')
  const heard = () => {
    clearTimeout(watchdog)
    watchdog = setTimeout(() => mine.abort(), silenceLimit)
  }
  heard()
  const failure = await follow(mine.signal, heard).catch(error => error)
  if (connection !== mine) return
  disconnect()
  if (failure?.status === 401) return signedOut()
  // The record is gone, as the page itself will say.
  if (failure?.status === 404) return location.reload()
  if (failure?.status < 500) return mark('stale', `This view is stale: ${failure.message}`)
  mark('stale', 'This view is stale: the gateway is not answering. Reconnecting…')
  pause = Math.min(2 * pause || 200, 3000)
  retry = setTimeout(connect, pause)
}

export function startLive() {
  // A browser has six connections to a host, so a hidden tab gives its own up.
  const onVisibility = () => (document.hidden ? disconnect() : connect())
  document.addEventListener('visibilitychange', onVisibility)
  addEventListener('online', onVisibility)
  addEventListener('offline', () => connection?.abort())
  addEventListener('pagehide', disconnect)
  addEventListener('pageshow', ({ persisted }) => persisted && connect())
  onVisibility()
}
