package layered

import (
	"cmp"
	"slices"
)

// This file leads the lines from each layer to the next: down from a slot, sideways on a track that no other slot's
// lines use there, and down again to an entry that no other line has.

// route gives each link its entry, each slot its track and each layer its top. It returns the drawing's height.
func (g *graph) route() (height int) {
	for depth := range g.layers {
		if depth > 0 {
			upper := g.layers[depth-1].slots
			setEntries(upper, g.layers[depth].slots)
			height += setTracks(upper, height)
		}
		g.layers[depth].top = height
		height += g.height
	}
	return height
}

func setEntries(upper, lower []*slot) {
	leavesAt := map[int]*slot{}
	for _, s := range upper {
		if len(s.out) > 0 {
			leavesAt[s.x] = s
		}
	}
	for _, s := range lower {
		spreadEntries(s)
		for _, l := range s.in {
			// Right below another slot's line, the two could overlap. No line leaves between the grid's places.
			other, taken := leavesAt[l.entryX]
			if taken && other != l.from {
				l.entryX += grid / 2
			}
		}
	}
}

// spreadEntries gives each link into a slot a place of its own on the grid, if possible straight below its start.
func spreadEntries(s *slot) {
	reach := max(s.width/2-corner, 0) / grid * grid
	links := slices.SortedFunc(slices.Values(s.in), func(a, b *link) int { return cmp.Compare(a.from.x, b.from.x) })
	least := s.x - reach
	for i, l := range links {
		wanted := l.from.x
		if wanted < s.x-reach || wanted > s.x+reach {
			wanted = s.x + (2*i+1-len(links))*grid // Evenly about the middle.
		}
		most := s.x + reach - (len(links)-1-i)*grid
		l.entryX = min(max(wanted, least), most)
		least = l.entryX + grid
	}
}

// run is the stretch over which a slot's lines go sideways.
type run struct {
	from        *slot
	left, right int
	track       int
}

// goesRight is true for a run that reaches further to the right of its start than to the left.
func (r run) goesRight() bool { return r.right-r.from.x > r.from.x-r.left }

// foremostFirst puts first, and so highest, the run that starts furthest in its direction. Runs that go the same
// way then do not cross.
func foremostFirst(a, b run) int {
	switch {
	case a.goesRight() && b.goesRight():
		return cmp.Compare(b.from.x, a.from.x)
	case a.goesRight():
		return 1
	case b.goesRight():
		return -1
	}
	return cmp.Compare(a.from.x, b.from.x)
}

// setTracks puts runs that would touch on different tracks, and returns the room that they need below a layer.
func setTracks(slots []*slot, bottom int) (room int) {
	var runs []run
	for _, s := range slots {
		r := run{from: s, left: s.x, right: s.x}
		for _, l := range s.out {
			r.left, r.right = min(r.left, l.entryX), max(r.right, l.entryX)
		}
		if r.left < r.right {
			runs = append(runs, r)
		}
	}
	slices.SortFunc(runs, foremostFirst)
	lowest := 0
	for i := range runs {
		r := &runs[i]
		for _, higher := range runs[:i] {
			if r.left < higher.right+grid && higher.left < r.right+grid {
				r.track = max(r.track, higher.track+1)
			}
		}
		r.from.trackY = bottom + clearance + r.track*trackGap
		lowest = max(lowest, r.track)
	}
	return 2*clearance + lowest*trackGap
}

// course follows a node's trunk down to the link that ends an edge.
func (g *graph) course(node int, last *link) (points []Point) {
	trunk := g.trunks[node]
	for i, s := range trunk {
		depth, l := g.layerOf[node]+i, last
		if s != last.from {
			l = trunk[i+1].in[0]
		}
		points = extend(points, Point{s.x, g.layers[depth].top + g.height})
		if l.entryX != s.x {
			points = extend(points, Point{s.x, s.trackY})
			points = extend(points, Point{l.entryX, s.trackY})
		}
		points = extend(points, Point{l.entryX, g.layers[depth+1].top})
		if l == last {
			break
		}
	}
	return points
}

// extend adds a point to a course, in place of the last one if the course goes straight on.
func extend(points []Point, next Point) []Point {
	n := len(points)
	if n > 1 && points[n-2].X == next.X && points[n-1].X == next.X {
		points = points[:n-1]
	}
	return append(points, next)
}
