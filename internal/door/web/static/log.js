// Shows the end of a log in its colours. Output only ever becomes text nodes.
import { handlers, query } from './live.js'
import { stick } from './parts.js'

const maxLines = 2000, maxCharacters = 256 << 10, maxLine = 4000
// A colour, any other sequence, or a control character.
const controls = /\x1b\[([\d;:]*)m|\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]P_^X][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]|[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g
const unfinished = /\x1b(?:\[[0-?]{0,64}|\][^\x07\x1b\n]{0,2000})?$/

const box = document.getElementById('log')
let decoder = new TextDecoder(), rest = '', style = {}, line = null, returned = false, characters = 0

// nearest picks one of the eight colours, which are all legible on the log's ground.
function nearest(r, g, b) {
  const most = Math.max(r, g, b), least = Math.min(r, g, b), middle = (most + least) / 2
  if (most - least < 40) return most < 160 ? 0 : 7
  return (r > middle) + 2 * (g > middle) + 4 * (b > middle)
}

function extended(codes) {
  if (codes.shift() === 2) return nearest(...codes.splice(0, 3))
  const n = codes.shift()
  if (n < 16) return n % 8
  if (n >= 232) return n < 248 ? 0 : 7
  return nearest(...[36, 6, 1].map(place => (Math.floor((n - 16) / place) % 6) * 51))
}

function restyle(parameters) {
  const codes = parameters.replace('2::', '2:').replace(/\b4:\d/, '4').split(/[;:]/).map(Number)
  while (codes.length) {
    const code = codes.shift(), tens = Math.floor(code / 10), unit = code % 10
    const layer = { 3: 'c', 9: 'c', 4: 'g', 10: 'g' }[tens]
    if (code === 0) style = {}
    else if (code <= 4) style[`s${code}`] = ''
    else if (code === 22) style.s1 = style.s2 = undefined
    else if (code === 23 || code === 24) style[`s${unit}`] = undefined
    else if (layer) style[layer] = unit === 9 ? undefined : unit === 8 ? extended(codes) : unit
  }
}

function print(text, fresh) {
  for (let at = 0; at < text.length; ) {
    if (!line || line.size >= maxLine) fresh.push((line = Object.assign(document.createElement('div'), { size: 0 })))
    if (returned) {
      characters -= line.size
      line.replaceChildren()
      line.size = 0
      returned = false
    }
    const piece = text.slice(at, at + maxLine - line.size)
    const className = Object.entries(style).filter(([, value]) => value !== undefined).map(pair => pair.join('')).join(' ')
    line.append(className ? Object.assign(document.createElement('span'), { className, textContent: piece }) : piece)
    line.size += piece.length
    characters += piece.length
    at += piece.length
  }
}

function write(text) {
  text = rest + text
  rest = text.slice(-2100).match(unfinished)?.[0] ?? ''
  text = text.slice(0, text.length - rest.length)
  const fresh = []
  let at = 0
  for (const match of text.matchAll(controls)) {
    print(text.slice(at, match.index), fresh)
    at = match.index + match[0].length
    if (match[1] !== undefined) restyle(match[1])
    if (match[0] === '\r') returned = true
    if (match[0] === '\n') {
      if (!line) fresh.push(Object.assign(document.createElement('div'), { size: 0 }))
      line = null
      returned = false
    }
  }
  print(text.slice(at), fresh)
  box.append(...fresh)
}

function receive({ data, cursor, skipped, done }) {
  if (skipped) decoder = new TextDecoder()
  let text = decoder.decode(Uint8Array.from(atob(data ?? ''), c => c.charCodeAt(0)), { stream: true })
  const lines = text.split('\n')
  if (lines.length > maxLines + 1) [text, skipped] = [lines.slice(-maxLines - 1).join('\n'), true]
  stick(() => {
    if (skipped) {
      box.replaceChildren()
      ;[rest, style, line, characters] = ['', {}, null, 0]
    }
    write(text)
    for (let over = box.childElementCount - maxLines; over > 0 || characters > maxCharacters; over--) {
      characters -= box.firstChild.size
      box.firstChild.remove()
      skipped = true
    }
  })
  if (skipped) document.getElementById('log-cut').hidden = false
  box.dataset.state = done ? 'done' : 'open'
  query.log = cursor
}

export function startLog() {
  handlers.log = receive
}
