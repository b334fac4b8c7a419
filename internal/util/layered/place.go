package layered

import (
	"cmp"
	"math"
	"slices"
)

// This file puts the slots of each layer in order, and gives each its x.

const (
	// sweeps is how often the layers are gone through, down and then up. More seldom gains anything.
	sweeps = 3
	// laneWeight makes a lane stay straight, where a node would have to move for it.
	laneWeight = 16
)

func above(s *slot) (slots []*slot) {
	for _, l := range s.in {
		slots = append(slots, l.from)
	}
	return slots
}

func below(s *slot) (slots []*slot) {
	for _, l := range s.out {
		slots = append(slots, l.to)
	}
	return slots
}

// sweep fits each layer to the one above it, then to the one below, and so on. It ends on the way down.
func (g *graph) sweep(fit func(slots []*slot, neighbours func(*slot) []*slot)) {
	for pass := range 2*sweeps + 1 {
		inTurn, neighbours := slices.All(g.layers), above
		if pass%2 == 1 {
			inTurn, neighbours = slices.Backward(g.layers), below
		}
		for _, l := range inTurn {
			fit(l.slots, neighbours)
		}
	}
}

// order makes crossings few, by sorting each layer by the mean rank of its neighbours.
func (g *graph) order() {
	for _, l := range g.layers {
		renumber(l.slots)
	}
	g.sweep(func(slots []*slot, neighbours func(*slot) []*slot) {
		for _, s := range slots {
			others, sum := neighbours(s), 0.0
			for _, other := range others {
				sum += other.rank
			}
			if len(others) > 0 {
				s.rank = sum / float64(len(others))
			}
		}
		slices.SortStableFunc(slots, func(a, b *slot) int { return cmp.Compare(a.rank, b.rank) })
		renumber(slots)
	})
}

// renumber spreads ranks between 0 and 1, so that those of a short layer and a long one can be compared.
func renumber(slots []*slot) {
	for i, s := range slots {
		s.rank = (float64(i) + 0.5) / float64(len(slots))
	}
}

// place moves each slot as near to its neighbours as the order allows, and returns the drawing's width.
func (g *graph) place() (width int) {
	g.sweep(pack)
	left := math.MaxInt
	for _, l := range g.layers {
		left = min(left, l.slots[0].x-l.slots[0].width/2)
	}
	for _, l := range g.layers {
		for _, s := range l.slots {
			s.x -= left
			width = max(width, s.x+(max(s.width, grid)+1)/2)
		}
	}
	return width
}

// block is a run of slots that touch, and move as one.
type block struct {
	slots int
	// pull is the weighted sum of the places that its slots want for the start of their layer.
	pull, weight float64
}

func (b block) start() float64 { return b.pull / b.weight }

// pack gives slots the places nearest to those that they want, at which they keep their order and their distance.
// That is an isotonic regression, solved by pooling adjacent violators.
func pack(slots []*slot, neighbours func(*slot) []*slot) {
	offsets := make([]int, len(slots))
	var blocks []block
	for i, s := range slots {
		if i > 0 {
			offsets[i] = offsets[i-1] + roundUp((slots[i-1].width+s.width+1)/2+grid)
		}
		b := block{slots: 1, weight: 1}
		if s.isLane {
			b.weight = laneWeight
		}
		b.pull = b.weight * (wantedX(s, neighbours(s)) - float64(offsets[i]))
		for len(blocks) > 0 && blocks[len(blocks)-1].start() > b.start() {
			last := blocks[len(blocks)-1]
			b = block{last.slots + b.slots, last.pull + b.pull, last.weight + b.weight}
			blocks = blocks[:len(blocks)-1]
		}
		blocks = append(blocks, b)
	}
	i := 0
	for _, b := range blocks {
		start := grid * int(math.Floor(b.start()/grid+0.5))
		for range b.slots {
			slots[i].x = start + offsets[i]
			i++
		}
	}
}

// wantedX is the median of the neighbours' places.
func wantedX(s *slot, neighbours []*slot) float64 {
	n := len(neighbours)
	if n == 0 {
		return float64(s.x)
	}
	slices.SortFunc(neighbours, func(a, b *slot) int { return cmp.Compare(a.x, b.x) })
	return float64(neighbours[(n-1)/2].x+neighbours[n/2].x) / 2
}

func roundUp(length int) int { return (length + grid - 1) / grid * grid }
