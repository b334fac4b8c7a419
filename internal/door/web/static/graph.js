// Scrolls a flow's graph, if it is larger than its box, to the step that matters most when the page opens.
export function startGraph() {
  const box = document.querySelector('.canvas')
  const step = box?.querySelector('.step:is(.waiting, .failed, .timed_out, .lost, .running)') ?? box?.querySelector('.step')
  if (!step) return
  const frame = box.getBoundingClientRect(), { x, y, width, height } = step.getBoundingClientRect()
  box.scrollTo(x + width / 2 - frame.x - frame.width / 2, y + height / 2 - frame.y - frame.height / 2)
}
