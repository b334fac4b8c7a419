package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
)

// appendJSON appends a value, indented by two spaces for each level from depth on.
func appendJSON[T any](out []byte, value T, depth int) ([]byte, error) {
	var compact bytes.Buffer
	encoder := json.NewEncoder(&compact)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return out, err
	}
	return appendIndented(out, bytes.TrimSpace(compact.Bytes()), depth), nil
}

// appendIndented does what json.Indent does, for compact JSON that is known to be
// valid. json.Indent parses its input again, which is a third of the time that a
// long list takes.
func appendIndented(out, compact []byte, depth int) []byte {
	newline := func() {
		out = append(out, '\n')
		for range depth {
			out = append(out, "  "...)
		}
	}
	for i := 0; i < len(compact); i++ {
		c := compact[i]
		switch c {
		case '"':
			start := i
			for i++; compact[i] != '"'; i++ {
				if compact[i] == '\\' {
					i++
				}
			}
			out = append(out, compact[start:i+1]...)
		case '{', '[':
			out = append(out, c)
			next := compact[i+1]
			if next == '}' || next == ']' {
				out, i = append(out, next), i+1
				continue
			}
			depth++
			newline()
		case '}', ']':
			depth--
			newline()
			out = append(out, c)
		case ',':
			out = append(out, c)
			newline()
		case ':':
			out = append(out, ": "...)
		default:
			out = append(out, c)
		}
	}
	return out
}

func printJSON[T any](w io.Writer, value T) error {
	out, err := appendJSON(nil, value, 0)
	if err == nil {
		_, err = w.Write(append(out, '\n'))
	}
	return err
}

// printJSONList prints head's fields, then a list that may be too long to hold in
// memory, then its count.
func printJSONList[Head, T any](w io.Writer, head Head, name string, pages pages[T]) error {
	out, err := appendJSON(nil, head, 0)
	if err != nil {
		return err
	}
	// Nothing is written until the first page is there, so an error stands alone.
	out = fmt.Appendf(bytes.TrimSuffix(out, []byte("\n}")), ",\n  %q: [", name)
	count := 0
	for page, err := range pages {
		for i := 0; err == nil && i < len(page); i++ {
			count++
			if count > 1 {
				out = append(out, ',')
			}
			out, err = appendJSON(append(out, "\n    "...), &page[i], 2)
		}
		if err == nil {
			_, err = w.Write(out)
		}
		if err != nil {
			return err
		}
		out = out[:0]
	}
	if count > 0 {
		out = append(out, "\n  "...)
	}
	_, err = w.Write(fmt.Appendf(out, "],\n  \"count\": %d\n}\n", count))
	return err
}
