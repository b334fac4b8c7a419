package web

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand-run/errand/task"
)

const (
	chartHours  = 24
	chartHeight = 40
	// recountEvery is how often past hours are counted again. Only an import or a sweep changes them.
	recountEvery = time.Minute
)

type tally = map[task.Status]int

// pastHours keeps the counts of the hours that are over, since a busy day is too many
// rows to count for each page.
type pastHours struct {
	mu      sync.Mutex
	counted time.Time
	hours   []tally
}

func (u *UI) drawChart(ctx context.Context) (parts, error) {
	now := time.Now()
	hour := now.Truncate(time.Hour)
	u.past.mu.Lock()
	defer u.past.mu.Unlock()
	// The end of a task may be recorded a moment after the hour that it falls in.
	kept := chartHours - 1
	if now.Sub(hour) < recountEvery {
		kept--
	}
	hours := slices.Clone(u.past.hours)
	if now.Sub(u.past.counted) > recountEvery || u.past.counted.Before(hour) {
		hours, u.past.hours, u.past.counted = nil, nil, now
	}
	for i := len(hours); i < chartHours; i++ {
		counts, err := u.Service.Outcomes(ctx, task.TimeOf(hour.Add(time.Duration(i+1-chartHours)*time.Hour)))
		if err != nil {
			return nil, err
		}
		hours = append(hours, counts)
	}
	u.past.hours = hours[:kept]
	return parts{"chart": dayChart(newChart(hours))}, nil
}

// chart is the last day's outcomes: a bar for each hour.
type chart struct {
	total tally
	bars  []bar
}

type bar struct {
	title  string
	slices []slice
}

type slice struct {
	status    task.Status
	y, height int
}

func endings() []task.Status { return slices.DeleteFunc(task.Statuses(), task.Status.Active) }

func newChart(hours []tally) chart {
	c, most := chart{total: tally{}}, 1
	for _, counts := range hours {
		sum := 0
		for status, n := range counts {
			c.total[status] += n
			sum += n
		}
		most = max(most, sum)
	}
	// Any outcome gets two units, so that one failure shows among a thousand successes.
	const least = 2
	room := chartHeight - least*len(endings())
	for i, counts := range hours {
		b, y := bar{title: "This hour: "}, chartHeight
		ago := len(hours) - 1 - i
		if ago > 0 {
			b.title = fmt.Sprintf("%dh ago: ", ago)
		}
		for _, status := range endings() {
			n := counts[status]
			if n > 0 {
				height := least + n*room/most
				y -= height
				b.slices = append(b.slices, slice{status, y, height})
			}
		}
		b.title += sumUp(counts)
		c.bars = append(c.bars, b)
	}
	return c
}

func sumUp(counts tally) string {
	var all []string
	for _, status := range endings() {
		if counts[status] > 0 {
			all = append(all, comma(counts[status])+" "+words(status))
		}
	}
	if all == nil {
		return "nothing ended"
	}
	return strings.Join(all, ", ")
}
