// Keeps times up to date, by the gateway's clock.
let skew = Number(document.body.dataset.now) - Date.now()

export function setClock(now) {
  skew = now - Date.now()
}

const units = [['d', 86400], ['h', 3600], ['m', 60], ['s', 1]]
const moment = new Intl.DateTimeFormat(undefined, {
  month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23',
})

// dueTime is a time to come, in this browser's zone. The year and the seconds show only where they matter.
function dueTime(ms) {
  const at = new Date(ms)
  return at.toLocaleString(undefined, {
    weekday: 'short', month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit', hourCycle: 'h23',
    year: at.getFullYear() === new Date().getFullYear() ? undefined : 'numeric',
    second: at.getSeconds() ? '2-digit' : undefined,
    timeZoneName: 'short',
  })
}

function relative(ms) {
  const seconds = -ms / 1000
  if (seconds <= -1) return `in ${duration(ms)}`
  if (seconds < 60) return 'just now'
  const [name, size] = units.find(([name, size]) => seconds >= (name === 'd' ? 2 * size : size))
  return `${Math.floor(seconds / size)}${name} ago`
}

// duration gives the two largest units, as the gateway does.
function duration(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000))
  const i = units.findIndex(([, size]) => seconds >= size)
  if (i < 0 || i === 3) return `${seconds}s`
  const [[big, bigSize], [small, smallSize]] = units.slice(i)
  const rest = Math.floor((seconds % bigSize) / smallSize)
  return Math.floor(seconds / bigSize) + big + (rest ? rest + small : '')
}

export function tick(root) {
  const now = Date.now() + skew
  for (const time of root.querySelectorAll('time')) {
    const { ago, since, due, at } = time.dataset
    const text = ago ? relative(ago - now) : since ? duration(now - since) : due ? dueTime(Number(due)) : moment.format(Number(at))
    if (time.textContent !== text) time.textContent = text
    if (ago && !time.title) time.title = moment.format(Number(ago))
  }
}
