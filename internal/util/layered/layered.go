// Package layered draws a graph with no cycles from the top down, by Sugiyama's method.
//
// Each node is in the layer below the last of those that it needs. An edge that skips a layer has a lane of its
// own there, between the nodes. Between two layers, edges turn at right angles. Only edges that leave the same node
// ever share a line, so each line that a reader can follow downwards is an edge of the graph.
package layered

// MaxSpans limits the edges of a drawing. An edge counts once for each layer that it goes down.
const MaxSpans = 2000

// The measures of a drawing, in pixels.
const (
	// grid is the distance between two places where a line can leave a layer. It is also the least between nodes.
	grid = 12
	// corner is the end of a node's top side, where no edge arrives.
	corner = 14
	// trackGap is the distance between two horizontal lines.
	trackGap = 10
	// clearance is the distance between a layer and the nearest horizontal line.
	clearance = 18
)

// Point is a place in a drawing. Y grows downwards.
type Point struct{ X, Y int }

// Box is where a node is. Its Point is the top left corner.
type Box struct {
	Point
	Width, Height int
}

// Edge leads from the bottom of a node to the top of one that needs it.
type Edge struct {
	From, To int
	// Course has its start, its bends and its end.
	Course []Point
}

// Drawing has a box for each node, and an edge for each need.
type Drawing struct {
	Width, Height int
	Boxes         []Box
	Edges         []Edge
}

// slot is a place in a layer: a node, or the lane in which a node's edges pass that layer.
type slot struct {
	isLane bool
	width  int
	// x is its middle, on the grid. Its lines leave from there.
	x       int
	in, out []*link
	// rank is its place in the order of its layer.
	rank float64
	// trackY is the height at which its lines run sideways, below its layer.
	trackY int
}

// link joins slots of neighbouring layers.
type link struct {
	from, to *slot
	// entryX is where it arrives.
	entryX int
}

type layer struct {
	slots []*slot
	top   int
}

// graph is a drawing in the making.
type graph struct {
	layers  []layer
	layerOf []int
	// trunks has, for each node, its own slot and then its lane in each layer that its edges pass.
	trunks [][]*slot
	height int
}

// Draw lays out nodes of one size. needs lists, for each node, the earlier nodes that it needs, each once. A node is
// made wider if its edges need the room. The same input gives the same drawing. ok is false past MaxSpans.
func Draw(needs [][]int, width, height int) (d Drawing, ok bool) {
	layerOf, spans := assignLayers(needs)
	if spans > MaxSpans {
		return Drawing{}, false
	}
	g := graph{layerOf: layerOf, height: height}
	for node := range needs {
		g.add(node, needs[node], width)
	}
	g.order()
	d.Width = g.place()
	d.Height = g.route()
	for node, trunk := range g.trunks {
		s := trunk[0]
		topLeft := Point{s.x - s.width/2, g.layers[layerOf[node]].top}
		d.Boxes = append(d.Boxes, Box{topLeft, s.width, height})
		for i, need := range needs[node] {
			d.Edges = append(d.Edges, Edge{From: need, To: node, Course: g.course(need, s.in[i])})
		}
	}
	return d, true
}

func assignLayers(needs [][]int) (layerOf []int, spans int) {
	layerOf = make([]int, len(needs))
	for node := range needs {
		for _, need := range needs[node] {
			layerOf[node] = max(layerOf[node], layerOf[need]+1)
		}
		for _, need := range needs[node] {
			spans += layerOf[node] - layerOf[need]
		}
	}
	return layerOf, spans
}

// add gives a node its slot, and leads the trunks of those that it needs down to the layer above it.
func (g *graph) add(node int, needs []int, width int) {
	s := &slot{width: max(width, 2*(len(needs)/2*grid+corner))}
	for _, need := range needs {
		for g.layerOf[need]+len(g.trunks[need]) < g.layerOf[node] {
			g.extendTrunk(need)
		}
		join(g.trunks[need][g.layerOf[node]-g.layerOf[need]-1], s)
	}
	g.trunks = append(g.trunks, []*slot{s})
	g.addSlot(g.layerOf[node], s)
}

func (g *graph) extendTrunk(node int) {
	trunk, lane := g.trunks[node], &slot{isLane: true}
	join(trunk[len(trunk)-1], lane)
	g.addSlot(g.layerOf[node]+len(trunk), lane)
	g.trunks[node] = append(trunk, lane)
}

func (g *graph) addSlot(depth int, s *slot) {
	if depth == len(g.layers) {
		g.layers = append(g.layers, layer{})
	}
	g.layers[depth].slots = append(g.layers[depth].slots, s)
}

func join(from, to *slot) {
	l := &link{from: from, to: to}
	from.out, to.in = append(from.out, l), append(to.in, l)
}
