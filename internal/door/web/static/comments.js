// Comments on a diff's lines. The gateway keeps them and lists them, and this shows each under its line too.
const page = document.getElementById('diff')
// copies has each comment that is shown under a line, by its id and text.
const copies = new Map()
// openers has the control that each open editor came from.
const openers = new WeakMap()
// strays has the editors of drafts whose lines are not on the page, or not yet.
const strays = new Set()
const draftsKey = `draft ${document.getElementById('editor').content.firstElementChild.dataset.post}`
const confirmation = document.getElementById('confirm')

const fieldsOf = form => Object.fromEntries(new FormData(form))
const drafts = () => [...page.querySelectorAll('form.remark')].map(fieldsOf).filter(({ text }) => text.trim())

// keepDrafts keeps what is typed for as long as the tab is open, until it has been saved or given up.
function keepDrafts() {
  sessionStorage[draftsKey] = JSON.stringify(drafts())
}

// lineOf finds a comment's line. A file's id changes with its content, so this never finds another text's line.
function lineOf({ file, side, line }) {
  const kind = side === 'old' ? '.removed' : '.diff-line'
  return document.getElementById(`f-${file}`)?.querySelector(`${kind} > [data-${side}="${line}"]`)?.parentElement
}

// lastUnder returns the last of a line's comments, or the line.
function lastUnder(line) {
  return line.nextElementSibling?.matches('.remark') ? lastUnder(line.nextElementSibling) : line
}

export function placeComments() {
  const listed = new Map([...page.querySelectorAll('#comments [data-comment]')]
    .map(comment => [`${comment.dataset.comment} ${comment.querySelector('p').textContent}`, comment]))
  for (const [key, copy] of copies) {
    if (listed.has(key)) continue
    if (copy.contains(document.activeElement)) lineOf(copy.dataset).querySelector('.gutter').focus()
    copy.remove()
    copies.delete(key)
  }
  for (const [key, comment] of listed) {
    const line = !copies.has(key) && lineOf(comment.dataset)
    if (!line) continue
    copies.set(key, comment.cloneNode(true))
    lastUnder(line).after(copies.get(key))
  }
  for (const form of strays) {
    const line = lineOf(fieldsOf(form))
    if (!line || form.contains(document.activeElement)) continue
    strays.delete(form)
    if (!form.elements.comment.value) openers.set(form, line.querySelector('.gutter'))
    lastUnder(line).after(form)
  }
}

function newEditor(fields) {
  const form = document.getElementById('editor').content.firstElementChild.cloneNode(true)
  for (const [name, value] of Object.entries(fields)) form.elements[name].value = value
  form.querySelector('[data-place]').textContent = `${fields.path}, line ${fields.line}: ${fields.quote}`
  return form
}

function openEditor(opener, after, fields) {
  let form = [...page.querySelectorAll('form.remark')].find(open => openers.get(open) === opener)
  if (!form) {
    form = newEditor(fields)
    openers.set(form, opener)
    after.after(form)
  }
  form.elements.text.focus()
  form.scrollIntoView({ block: 'nearest' })
}

function closeEditor(form) {
  const line = lineOf(fieldsOf(form))
  // A comment under a line is replaced when it is edited, and its buttons with it.
  const heir = form.closest('#files') ? line.querySelector('.gutter') : openers.get(form)
  form.remove()
  strays.delete(form)
  keepDrafts()
  heir?.focus({ preventScroll: true })
}

function addComment(gutter) {
  const line = gutter.parentElement, file = line.closest('[data-path]')
  const side = line.matches('.removed') ? 'old' : 'new'
  openEditor(gutter, lastUnder(line), {
    path: file.dataset.path,
    file: file.id.slice('f-'.length),
    revision: page.dataset.shown,
    side,
    line: gutter.dataset[side],
    quote: line.querySelector('code').textContent,
  })
}

function editComment(button) {
  const comment = button.closest('[data-comment]')
  // A redraw of the list would remove an editor inside it.
  openEditor(button, comment.closest('.part') ?? comment, { ...comment.dataset, text: comment.querySelector('p').textContent })
}

// askFirst holds back a decision on the change while there are comments that the agent has not seen.
function askFirst(event) {
  const button = event.target.closest('#land, #propose, #discard')
  if (!button || (!page.querySelector('#comments [data-comment]') && !drafts().length)) return
  event.stopPropagation()
  const goAhead = document.getElementById('go-ahead')
  goAhead.dataset.post = button.dataset.post
  goAhead.textContent = `${button.textContent.replace(' anyway', '')} anyway`
  confirmation.showModal()
}

page.addEventListener('click', askFirst)
// The dialog closes at once, as it would cover a refusal.
confirmation.addEventListener('click', ({ target }) => {
  if (target.matches('#go-ahead')) confirmation.close()
})
page.addEventListener('input', keepDrafts)

page.addEventListener('click', ({ target }) => {
  if (target.matches('button.gutter')) addComment(target)
  else if (target.matches('[data-edit]')) editComment(target)
  else if (target.matches('[data-close]')) closeEditor(target.form)
})

page.addEventListener('posted', ({ target }) => {
  if (target.matches('form.remark')) closeEditor(target)
})

page.addEventListener('keydown', event => {
  const { target, key } = event
  const step = { ArrowDown: 1, ArrowUp: -1 }[key]
  if (step && target.matches('button.gutter')) {
    event.preventDefault()
    const gutters = [...page.querySelectorAll('[open] button.gutter')]
    gutters[gutters.indexOf(target) + step]?.focus()
  }
  const form = target.closest('form.remark')
  if (form && key === 'Escape' && !event.isComposing) closeEditor(form)
})

for (const fields of JSON.parse(sessionStorage[draftsKey] ?? '[]')) strays.add(newEditor(fields))
document.getElementById('gathered').prepend(...strays)
document.addEventListener('redrawn', placeComments)
placeComments()
