package importer

import "strings"

// Report says what an import did.
type Report struct {
	Sources []Source `json:"sources"`
	Tasks   Counts   `json:"tasks"`
	Flows   Counts   `json:"flows"`
	Jobs    Counts   `json:"jobs"`
	// PastRetention counts the newly imported tasks that the next sweep will delete.
	PastRetention int `json:"pastRetention"`
	// Active counts the newly imported tasks that are queued or running.
	Active int `json:"active"`
	// Skipped are the rows that were not imported.
	Skipped []Problem `json:"skipped"`
	// Damaged are the newly imported rows that have an unknown value, which they
	// keep, or whose delivery state could not be read, and the jobs that have lost a setting.
	Damaged []Problem `json:"damaged"`
}

// Source is a file that was read.
type Source struct {
	Path string `json:"path"`
	// Error is set when the file, or a part of it, could not be read.
	Error string `json:"error,omitempty"`
}

// Counts says what became of the rows of one kind.
type Counts struct {
	Imported int `json:"imported"`
	// AlreadyThere counts those that the ledger has, or had and has pruned.
	AlreadyThere int `json:"alreadyThere"`
	// Repaired counts those of Imported in which a value was changed or set aside.
	Repaired int `json:"repaired"`
	Skipped  int `json:"skipped"`
}

// Problem is what is wrong with one row. Its text is safe to print.
type Problem struct {
	// Kind is "task", "flow" or "job".
	Kind string `json:"kind"`
	// ID is the row's id or, when it has none that can be read, its place in the
	// table, as in "row 17".
	ID     string `json:"id"`
	Reason string `json:"reason"`
}

func (report *Report) countImported(kind string, counts *Counts, r *row) {
	if len(r.notes) > 0 {
		counts.Repaired++
	}
	if len(r.damage) > 0 {
		report.Damaged = append(report.Damaged, Problem{kind, r.name(), strings.Join(r.damage, "; ")})
	}
}

func (report *Report) skipped(kind string, counts *Counts, r *row) {
	counts.Skipped++
	report.Skipped = append(report.Skipped, Problem{kind, r.name(), r.unusable})
}
