// Draws the lines between a flow's steps, wherever the layout has put them.
function draw() {
  const graph = document.querySelector('.graph')
  if (!graph) return
  const frame = graph.getBoundingClientRect(), down = getComputedStyle(graph).flexDirection === 'column'
  const port = (id, side) => {
    const box = document.getElementById(id).getBoundingClientRect()
    return [box.x - frame.x + box.width * (down ? 0.5 : side), box.y - frame.y + box.height * (down ? side : 0.5)]
  }
  for (const edge of graph.querySelectorAll('[data-from]')) {
    const [x1, y1] = port(edge.dataset.from, 1), [x2, y2] = port(edge.dataset.to, 0)
    const bend = down ? `${x1} ${y2 - 18} ${x2} ${y2 - 26}` : `${x2 - 20} ${y1} ${x2 - 30} ${y2}`
    const straight = down ? `V${Math.max(y1, y2 - 40)}` : `H${Math.max(x1, x2 - 48)}`
    edge.setAttribute('d', `M${x1} ${y1}${straight}C${bend} ${x2} ${y2}`)
  }
}

export function startGraph() {
  document.addEventListener('redrawn', draw)
  addEventListener('resize', draw)
  draw()
}
