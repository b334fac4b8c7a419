// Gives the lines of a diff their syntax colours.
import { tokenizerFor } from './syntax.js'

// A line longer than this is data, and would only slow the parser down.
const longestLine = 1000
// Each line that is coloured has to be laid out again.
const linesPerFrame = 50
const queue = []

export function colour(piece) {
  if (queue.push(piece) === 1) work()
}

async function work() {
  for (; queue.length; queue.shift()) {
    const tokenize = tokenizerFor(queue[0].closest('[data-path]').dataset.path)
    const lines = (tokenize ? runsOf(queue[0]) : []).flatMap(run => {
      const texts = run.map(({ textContent }) => (textContent.length > longestLine ? '' : textContent))
      return tokenize(texts).map((tokens, i) => [run[i], tokens])
    })
    while (lines.length) {
      for (const [code, tokens] of lines.splice(0, linesPerFrame)) paint(code, tokens)
      await new Promise(requestAnimationFrame)
    }
  }
}

// runsOf returns each hunk's lines twice, as they read after the change and before it. Mixed, they are not valid code.
function runsOf(piece) {
  const hunks = [[]]
  for (const line of piece.querySelectorAll('.diff-line')) {
    if (line.matches('.hunk')) hunks.push([])
    else hunks.at(-1).push(line)
  }
  const without = (lines, kind) => lines.filter(line => !line.matches(kind)).map(line => line.querySelector('code'))
  return hunks.flatMap(lines => [without(lines, '.removed'), without(lines, '.added')]).filter(run => run.length)
}

// paint wraps parts of a line in spans. It leaves a line alone if that has marks, or if its text would change.
function paint(code, tokens) {
  if (code.firstElementChild || tokens.map(({ text }) => text).join('') !== code.textContent) return
  code.replaceChildren(...tokens.map(({ text, kind }) =>
    kind ? Object.assign(document.createElement('span'), { className: `code-${kind}`, textContent: text }) : text))
}
