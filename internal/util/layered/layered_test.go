package layered_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/errand-run/errand/internal/util/layered"
)

const (
	nodeWidth, nodeHeight = 112, 52
	// apart is the least distance at which two lines still read as two.
	apart = 6
	// mostNodes is the limit on a flow's steps.
	mostNodes = 500
)

// area is a rectangle with its borders. That of a piece of an edge has no width or no height, unless it slants.
type area struct{ left, top, right, bottom int }

func areaOf(b layered.Box) area { return area{b.X, b.Y, b.X + b.Width, b.Y + b.Height} }

func pieces(e layered.Edge) (all []area) {
	for i, to := range e.Course[1:] {
		from := e.Course[i]
		all = append(all, area{min(from.X, to.X), from.Y, max(from.X, to.X), to.Y})
	}
	return all
}

func (a area) isWithin(distance int, b area) bool {
	return a.left < b.right+distance && b.left < a.right+distance &&
		a.top < b.bottom+distance && b.top < a.bottom+distance
}

// crosses reports whether a is horizontal, and goes through b at a right angle, well away from the ends of both.
func (a area) crosses(b area) bool {
	return a.top == a.bottom && b.left == b.right &&
		a.left+apart <= b.left && b.left <= a.right-apart && b.top+apart <= a.top && a.top <= b.bottom-apart
}

func faultOf(needs [][]int, d layered.Drawing) error {
	if len(d.Boxes) != len(needs) {
		return fmt.Errorf("there are %d boxes", len(d.Boxes))
	}
	for i, box := range d.Boxes {
		if box.X < 0 || box.Y < 0 || box.X+box.Width > d.Width || box.Y+box.Height > d.Height {
			return fmt.Errorf("node %d is outside the drawing", i)
		}
		for j, other := range d.Boxes[:i] {
			if areaOf(box).isWithin(apart, areaOf(other)) {
				return fmt.Errorf("nodes %d and %d overlap", i, j)
			}
		}
	}
	drawn := make([][]int, len(needs))
	for _, e := range d.Edges {
		drawn[e.To] = append(drawn[e.To], e.From)
		if err := faultOfEdge(d, e); err != nil {
			return fmt.Errorf("the edge %+v %w", e, err)
		}
	}
	if !slices.EqualFunc(drawn, needs, slices.Equal) {
		return fmt.Errorf("the edges are %v", drawn)
	}
	return faultBetweenEdges(d.Edges)
}

func faultOfEdge(d layered.Drawing, e layered.Edge) error {
	start, end := e.Course[0], e.Course[len(e.Course)-1]
	from, to := areaOf(d.Boxes[e.From]), areaOf(d.Boxes[e.To])
	if start.Y != from.bottom || start.X <= from.left || start.X >= from.right ||
		end.Y != to.top || end.X <= to.left || end.X >= to.right {
		return fmt.Errorf("does not lead from %v to %v", from, to)
	}
	for _, piece := range pieces(e) {
		if piece.top > piece.bottom || piece.left < 0 || piece.right > d.Width {
			return fmt.Errorf("goes up, or out of the drawing, at %v", piece)
		}
		for node, box := range d.Boxes {
			room := apart
			if node == e.From || node == e.To {
				room = 0
			}
			if piece.isWithin(room, areaOf(box)) {
				return fmt.Errorf("passes behind node %d", node)
			}
		}
	}
	return nil
}

// faultBetweenEdges finds edges from different nodes that meet in any way but a plain crossing.
func faultBetweenEdges(edges []layered.Edge) error {
	all := make([][]area, len(edges))
	for i, e := range edges {
		all[i] = pieces(e)
		for j, other := range edges[:i] {
			if e.From != other.From && merge(all[i], all[j]) {
				return fmt.Errorf("the edges %+v and %+v merge", e, other)
			}
		}
	}
	return nil
}

func merge(one, other []area) bool {
	return slices.ContainsFunc(one, func(a area) bool {
		return slices.ContainsFunc(other, func(b area) bool {
			return a.isWithin(apart, b) && !a.crosses(b) && !b.crosses(a)
		})
	})
}

func check(t *testing.T, needs [][]int, width int) {
	t.Helper()
	d, ok := layered.Draw(needs, width, nodeHeight)
	if !ok {
		t.Fatalf("%v was not drawn", needs)
	}
	if err := faultOf(needs, d); err != nil {
		t.Fatalf("with the needs %v: %v", needs, err)
	}
	again, _ := layered.Draw(needs, width, nodeHeight)
	if !reflect.DeepEqual(d, again) {
		t.Fatalf("%v was drawn in two ways", needs)
	}
}

func graphOf(nodes int, needs func(node, earlier int) bool) [][]int {
	graph := make([][]int, nodes)
	for node := range graph {
		for earlier := range node {
			if needs(node, earlier) {
				graph[node] = append(graph[node], earlier)
			}
		}
	}
	return graph
}

func TestRandomGraphsAreDrawnAsTheyAre(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(21, 1))
	for range 1500 {
		density := random.Float64() * random.Float64()
		needs := graphOf(random.IntN(20), func(int, int) bool { return random.Float64() < density })
		check(t, needs, nodeWidth+random.IntN(100))
	}
}

func TestGraphsAtTheLimitOfStepsAreDrawn(t *testing.T) {
	t.Parallel()
	const last = mostNodes - 1
	random := rand.New(rand.NewPCG(21, 2))
	for name, needs := range map[string]func(node, earlier int) bool{
		"side by side":   func(int, int) bool { return false },
		"a chain":        func(node, earlier int) bool { return earlier == node-1 },
		"out and in":     func(node, earlier int) bool { return (earlier == 0) != (node == last) },
		"the long way":   func(node, earlier int) bool { return earlier == node-1 || node == last && earlier < 2 },
		"sparse, random": func(node, _ int) bool { return random.IntN(node+1) == 0 },
	} {
		t.Run(name, func(t *testing.T) { check(t, graphOf(mostNodes, needs), nodeWidth) })
	}
}

func TestATangleIsNotDrawn(t *testing.T) {
	t.Parallel()
	_, ok := layered.Draw(graphOf(mostNodes, func(node, earlier int) bool { return node-earlier <= 20 }), 1, 1)
	if ok {
		t.Error("10,000 needs were drawn")
	}
}

func TestAChainIsStraightAndCrossedNeedsAreUncrossed(t *testing.T) {
	t.Parallel()
	d, _ := layered.Draw([][]int{nil, nil, {1}, {0}, {2}, {3}}, nodeWidth, nodeHeight)
	for _, e := range d.Edges {
		if len(e.Course) != 2 {
			t.Errorf("the edge %+v bends", e)
		}
	}
}
