// The forms for a task, a job and a reply: drafts, the defaults that apply, and a schedule's next times.
import { tick } from './clock.js'
import { read } from './post.js'

const byID = id => document.getElementById(id)

// keepDraft keeps what is typed for as long as the tab is open, until it has been sent or given up.
function keepDraft(form) {
  const key = `draft ${form.dataset.post}`
  for (const [name, value] of Object.entries(JSON.parse(sessionStorage[key] ?? '{}'))) {
    const field = form.elements[name]
    const isOffered = !field?.options || [...field.options].some(option => option.value === value)
    if (field && isOffered) field.value = value
  }
  const forget = () => sessionStorage.removeItem(key)
  form.addEventListener('input', () => (sessionStorage[key] = JSON.stringify(Object.fromEntries(new FormData(form)))))
  form.addEventListener('posted', forget)
  form.querySelector('[data-discard]')?.addEventListener('click', forget)
}

// showDefaults has each empty field say what it stands for, with the chosen work and project.
function showDefaults(form) {
  const { kind, agent, project } = form.elements
  const chosenProject = project?.selectedOptions[0]
  const ofWork = kind.value === 'agent' ? agent.selectedOptions[0].dataset.defaults : form.querySelector('[data-command]').dataset.command
  const defaults = { ...JSON.parse(ofWork), ...JSON.parse(chosenProject?.dataset.defaults ?? '{}') }
  for (const name of ['cwd', 'check', 'timeout']) byID(name).placeholder = defaults[name] ?? ''
  for (const name of ['worktree', 'sandbox', 'approve']) {
    byID(name).options[0].text = defaults[name] ? `Default: ${defaults[name]}` : 'Default'
  }
  for (const facts of form.querySelectorAll('[data-project]')) facts.hidden = facts.dataset.project !== project.value
}

function startWork(form) {
  const { agent, project } = form.elements
  let isAgentChosen = false
  agent.addEventListener('input', () => (isAgentChosen = true))
  project?.addEventListener('input', () => {
    const wanted = project.selectedOptions[0].dataset.agent?.toLowerCase()
    const option = [...agent.options].find(({ value }) => value.toLowerCase() === wanted)
    if (option && !isAgentChosen) option.selected = true
  })
  form.addEventListener('input', () => showDefaults(form))
  showDefaults(form)
}

function startSchedule(section) {
  const zone = byID('zone'), times = byID('times')
  const viewer = Intl.DateTimeFormat().resolvedOptions().timeZone
  if ('fill' in zone.dataset) zone.value ||= viewer
  byID('zones').append(...Intl.supportedValuesOf('timeZone').map(name => new Option('', name)))
  let typing, latest
  const preview = async () => {
    const fields = [...section.querySelectorAll('input:not([type=radio]), :checked')].map(({ name, value }) => [name, value])
    const url = (latest = `${section.dataset.times}&${new URLSearchParams([...fields, ['viewer', viewer]])}`)
    const html = await read(url, problem => url === latest && times.replaceChildren(problem))
    if (html === undefined || url !== latest) return
    times.innerHTML = html
    tick(times)
  }
  section.addEventListener('input', () => {
    clearTimeout(typing)
    typing = setTimeout(preview, 120)
  })
  preview()
}

for (const form of document.querySelectorAll('form.form')) {
  if ('draft' in form.dataset) keepDraft(form)
  if (form.elements.kind) startWork(form)
  // A form that has led to another page takes no second press, however long that page takes to load.
  form.addEventListener('posted', ({ detail }) => (detail.open ? (form.inert = true) : form.reset()))
  addEventListener('pageshow', () => form.inert && location.reload())
  form.dataset.ready = ''
}
if (byID('schedule')) startSchedule(byID('schedule'))
