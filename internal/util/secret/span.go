package secret

import (
	"cmp"
	"slices"
	"strings"
)

// Span is the place of a secret in a text, from the byte Start up to End.
type Span struct {
	Start, End int
	// Continued marks a later part of a secret that lies in several places. One mask stands for all parts.
	Continued bool
}

// Merge sorts spans, and joins those that overlap.
func Merge(spans []Span) []Span {
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	var merged []Span
	for _, span := range spans {
		last := len(merged) - 1
		if last >= 0 && span.Start < merged[last].End {
			merged[last].End = max(merged[last].End, span.End)
		} else {
			merged = append(merged, span)
		}
	}
	return merged
}

// replace puts Mask in the place of each span. The spans are in order, and do not overlap.
func replace(text string, spans []Span) string {
	if len(spans) == 0 {
		return text
	}
	var masked strings.Builder
	at := 0
	for _, span := range spans {
		masked.WriteString(text[at:span.Start])
		if !span.Continued {
			masked.WriteString(Mask)
		}
		at = span.End
	}
	masked.WriteString(text[at:])
	return masked.String()
}

// Excerpt is a piece of text, with the places of its secrets.
type Excerpt struct {
	Text string
	// Spans are in order, and do not overlap.
	Spans []Span
}

// Slice returns the part of the excerpt from one byte up to another.
func (e Excerpt) Slice(from, to int) Excerpt {
	part := Excerpt{Text: e.Text[from:to]}
	for _, span := range e.Spans {
		span.Start = max(span.Start, from) - from
		span.End = min(span.End, to) - from
		if span.Start < span.End {
			part.Spans = append(part.Spans, span)
		}
	}
	return part
}

// EdgeAt returns the first position, from this one on, that does not cut a secret in two.
func (e Excerpt) EdgeAt(position int) int {
	for _, span := range e.Spans {
		if span.Start < position && position < span.End {
			return span.End
		}
	}
	return position
}

// Masked returns the text with Mask for each secret.
func (e Excerpt) Masked() []byte { return []byte(replace(e.Text, e.Spans)) }

// Blanked returns the text with each secret overwritten by asterisks, which keeps its length.
func (e Excerpt) Blanked() []byte {
	data := []byte(e.Text)
	for _, span := range e.Spans {
		copy(data[span.Start:], strings.Repeat("*", span.End-span.Start))
	}
	return data
}
