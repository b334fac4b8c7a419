package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

const header = "| measure | errand | beside it | ratio | target | |\n| --- | --- | --- | --- | --- | --- |"

// note prints a figure that has no target.
func (b *bench) note(measure, result string) { fmt.Printf("| %s | %s | | | | |\n", measure, result) }

// beside is note for a figure that another program has too.
func (b *bench) beside(measure, ours, theirs string) {
	fmt.Printf("| %s | %s | %s | | | |\n", measure, ours, theirs)
}

func (b *bench) judge(measure, result, target string, met bool) {
	fmt.Printf("| %s | %s | | | %s | %s |\n", measure, result, target, b.verdict(met))
}

func (b *bench) within(measure string, s samples, limit time.Duration) {
	b.judge(measure, s.String(), "within "+millis(limit), s.median() <= limit)
}

// compare prints errand's figure beside another program's. ratio is how many times better it is.
func (b *bench) compare(measure, ours, theirs string, ratio, target float64) {
	digits := 0
	if ratio < 30 {
		digits = 1
	}
	fmt.Printf("| %s | %s | %s | %.*f× | %g× | %s |\n", measure, ours, theirs, digits, ratio, target,
		b.verdict(ratio >= target))
}

// faster compares errand's times with OpenClaw's, if that has any.
func (b *bench) faster(measure string, ours, theirs samples, target float64) {
	if theirs == nil {
		b.note(measure, ours.String())
		return
	}
	b.compare(measure, ours.String(), "OpenClaw "+theirs.String(), theirs.median().Seconds()/ours.median().Seconds(),
		target)
}

func (b *bench) verdict(met bool) string {
	if met {
		return "met"
	}
	b.missed = true
	return "MISSED"
}

// samples are the times of repeated runs.
type samples []time.Duration

// repeat times n runs, after one that warms the caches.
func repeat(n int, run func() (time.Duration, error)) (samples, error) {
	if _, err := run(); err != nil {
		return nil, err
	}
	return sample(n, run)
}

// sample times n runs.
func sample(n int, run func() (time.Duration, error)) (samples, error) {
	var s samples
	for range n {
		took, err := run()
		if err != nil {
			return nil, err
		}
		s = append(s, took)
	}
	return s, nil
}

func (s samples) median() time.Duration { return slices.Sorted(slices.Values(s))[len(s)/2] }

func (s samples) String() string {
	if len(s) == 1 {
		return millis(s[0])
	}
	return fmt.Sprintf("%s (worst of %d: %s)", millis(s.median()), len(s), millis(slices.Max(s)))
}

func millis(d time.Duration) string {
	if d >= 2*time.Second {
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
	return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
}

func count(n int) string { return humanize.Comma(int64(n)) }

func perSecond(rate float64) string {
	if rate < 10 {
		return fmt.Sprintf("%.2f a second", rate)
	}
	return count(int(rate)) + " a second"
}

func megabytes(n int64) string { return fmt.Sprintf("%.1f MB", float64(n)/1e6) }
