package web

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/errand-run/errand/internal/util/layered"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// The measures of a flow's graph, in pixels.
const (
	stepHeight = 52
	// leastStepWidth has room for the longest word for a state, and puts two steps side by side on any phone.
	leastStepWidth = 112
	stepPadding    = 10
	// letterWidth is that of a step's name, whose letters are all equally wide.
	letterWidth = 7.6
	bendRadius  = 5
)

// mostNameLetters is how much of a step's id its box shows.
const mostNameLetters = 22

// graph is a flow's steps, laid out. They are in the order of the drawing's boxes.
type graph struct {
	layered.Drawing
	steps   []task.Step
	isDrawn bool
}

func graphOf(steps []task.Step) graph {
	needs, position, letters := make([][]int, len(steps)), map[string]int{}, 0
	for i, s := range steps {
		for _, id := range s.Needs {
			need, isKnown := position[id]
			if isKnown && !slices.Contains(needs[i], need) {
				needs[i] = append(needs[i], need)
			}
		}
		position[s.ID] = i
		letters = max(letters, utf8.RuneCountInString(nameInGraph(s)))
	}
	width := max(leastStepWidth, int(float64(letters)*letterWidth)+2*stepPadding)
	drawing, isDrawn := layered.Draw(needs, width, stepHeight)
	return graph{Drawing: drawing, steps: steps, isDrawn: isDrawn}
}

// nameInGraph keeps the end of a long id, which is where the steps for the items of a list differ.
func nameInGraph(s task.Step) string {
	name := []rune(plain.Line(s.ID))
	if len(name) <= mostNameLetters {
		return string(name)
	}
	const half = mostNameLetters / 2
	return string(name[:half-1]) + "…" + string(name[len(name)-half:])
}

// pathOf returns an edge's course as SVG, with its right angles rounded.
func pathOf(course []layered.Point) string {
	var path strings.Builder
	fmt.Fprintf(&path, "M%d %d", course[0].X, course[0].Y)
	for i := 1; i < len(course); i++ {
		at := course[i]
		if i == len(course)-1 || course[i-1].Y != at.Y && at.Y != course[i+1].Y {
			fmt.Fprintf(&path, "L%d %d", at.X, at.Y)
			continue
		}
		from, to := towards(at, course[i-1]), towards(at, course[i+1])
		fmt.Fprintf(&path, "L%d %dQ%d %d %d %d", from.X, from.Y, at.X, at.Y, to.X, to.Y)
	}
	return path.String()
}

// towards returns where a bend's curve meets the straight line to the next point.
func towards(bend, next layered.Point) layered.Point {
	offset := func(from, to int) int { return cmp.Compare(to, from) * min(bendRadius, max(to-from, from-to)/2) }
	return layered.Point{X: bend.X + offset(bend.X, next.X), Y: bend.Y + offset(bend.Y, next.Y)}
}
