package metrics

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// This file writes Prometheus's text format. The official library takes 2 ms to
// initialise, and its encoder alone 0.9 ms, which every command and shim would pay.

const contentType = "text/plain; version=0.0.4; charset=utf-8"

// labels tells a metric's series apart. It is the text between the braces.
type labels string

const unlabelled labels = ""

var escapeLabel = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func label[T ~string](name string, value T) labels {
	return labels(name + `="` + escapeLabel.Replace(strings.ToValidUTF8(string(value), "?")) + `"`)
}

func (l labels) and(more labels) labels { return labels(strings.TrimPrefix(string(l+","+more), ",")) }

// values holds a counter or a gauge.
type values map[labels]float64

// addIfKnown counts only in a series that was declared, so no record can make a new one.
func (v values) addIfKnown(l labels, n float64) {
	if _, known := v[l]; known {
		v[l] += n
	}
}

// bounds are the buckets of every histogram, in seconds: from a start that had no wait
// to a day's work.
var bounds = [...]float64{0.01, 0.05, 0.25, 1, 5, 15, 60, 300, 900, 3600, 14400, 86400}

type histogram struct {
	upTo       [len(bounds)]float64
	count, sum float64
}

// histograms holds the declared series of one histogram.
type histograms map[labels]*histogram

func (hs histograms) observe(l labels, seconds float64) {
	h, known := hs[l]
	if !known {
		return
	}
	h.count, h.sum = h.count+1, h.sum+seconds
	for i, bound := range bounds {
		if seconds <= bound {
			h.upTo[i]++
		}
	}
}

// page is the answer to a scrape.
type page struct{ bytes.Buffer }

func (p *page) gauge(name, help string, v values)   { p.plain(name, "gauge", help, v) }
func (p *page) counter(name, help string, v values) { p.plain(name, "counter", help, v) }

func (p *page) plain(name, kind, help string, v values) {
	p.heading(name, kind, help)
	for _, l := range slices.Sorted(maps.Keys(v)) {
		p.sample(name, l, v[l])
	}
}

func (p *page) histogram(name, help string, hs histograms) {
	p.heading(name, "histogram", help)
	for _, l := range slices.Sorted(maps.Keys(hs)) {
		h := hs[l]
		for i, bound := range bounds {
			p.sample(name+"_bucket", l.and(label("le", decimal(bound))), h.upTo[i])
		}
		p.sample(name+"_bucket", l.and(label("le", "+Inf")), h.count)
		p.sample(name+"_sum", l, h.sum)
		p.sample(name+"_count", l, h.count)
	}
}

func (p *page) heading(name, kind, help string) {
	fmt.Fprintf(p, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
}

func (p *page) sample(name string, l labels, value float64) {
	if l != unlabelled {
		name += "{" + string(l) + "}"
	}
	fmt.Fprintln(p, name, decimal(value))
}

func decimal(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
