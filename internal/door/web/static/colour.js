// Gives the lines of a diff their syntax colours. A worker does the parsing, so no file can hold up the page.
const patience = 10000
// A line longer than this is data, and would only slow the parser down.
const longestLine = 1000
// Each line that is coloured has to be laid out again.
const linesPerFrame = 50
const queue = []
let worker

export function colour(piece) {
  if (queue.push(piece) === 1) work()
}

async function work() {
  for (; queue.length; queue.shift()) {
    const runs = runsOf(queue[0])
    const texts = runs.map(run => run.map(({ textContent }) => (textContent.length > longestLine ? '' : textContent)))
    const parsed = await ask({ path: queue[0].closest('[data-path]').dataset.path, texts })
    const lines = parsed?.flatMap((run, i) => run.map((tokens, j) => [runs[i][j], tokens])) ?? []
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

// ask returns the worker's answer, or nothing if it fails or takes too long.
function ask(question) {
  worker ??= new Worker(new URL('colour-worker.js', import.meta.url))
  return new Promise(resolve => {
    const giveUp = () => {
      clearTimeout(timer)
      worker.terminate()
      worker = null
      resolve()
    }
    const timer = setTimeout(giveUp, patience)
    worker.onerror = giveUp
    worker.onmessage = ({ data }) => {
      clearTimeout(timer)
      resolve(data)
    }
    worker.postMessage(question)
  })
}

// paint wraps parts of a line in spans. It leaves a line alone if that has marks, or if its text would change.
function paint(code, tokens) {
  if (code.firstElementChild || tokens.map(({ text }) => text).join('') !== code.textContent) return
  code.replaceChildren(...tokens.map(({ text, scope }) =>
    scope ? Object.assign(document.createElement('span'), { className: scope, textContent: text }) : text))
}
