package process

import (
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/util/secret"
)

// streamedChunk is the text of a transcript's entry for a message or a thought. An agent streams
// those a few characters at a time, so a secret in them is spread over several lines.
type streamedChunk struct {
	// line is the offset of the entry's line, and start that of text, which is still escaped.
	line, start int
	text        string
}

// scanTranscript is Scan for a transcript. It also finds the secrets that only show once
// the chunks are joined, and leaves out a last line that is still being written.
func scanTranscript(scanner *secret.Scanner, w secret.Window) secret.Excerpt {
	if !w.Final {
		w.Text = w.Text[:strings.LastIndexByte(w.Text, '\n')+1]
	}
	spans := scanner.Scan(secret.Window{Text: w.Text, AfterGap: w.AfterGap, Final: true}).Spans

	var run []streamedChunk // the latest chunks, which are all of one type
	var runType acp.EntryType
	offset := 0
	for line := range strings.Lines(w.Text) {
		entryType, chunk := streamedChunkIn(line, offset)
		if entryType != runType {
			found, _ := scanRun(scanner, run, true)
			spans = append(spans, found...)
			run, runType = nil, entryType
		}
		if entryType != "" {
			run = append(run, chunk)
		}
		offset += len(line)
	}
	found, unsettled := scanRun(scanner, run, w.Final)
	excerpt := secret.Excerpt{Text: w.Text, Spans: secret.Merge(append(spans, found...))}
	if len(unsettled) > 0 {
		return excerpt.Slice(0, unsettled[0].line)
	}
	return excerpt
}

// streamedChunkIn returns the chunk in the line at an offset. The type is empty if the line has none.
func streamedChunkIn(line string, offset int) (acp.EntryType, streamedChunk) {
	_, afterType, _ := strings.Cut(line, `"type":"`)
	name, rest, _ := strings.Cut(afterType, `"`)
	entryType := acp.EntryType(name)
	if entryType != acp.EntryMessage && entryType != acp.EntryThought {
		return "", streamedChunk{}
	}
	_, text, _ := strings.Cut(rest, `"text":"`)
	end := 0
	for end < len(text) && text[end] != '"' {
		if text[end] == '\\' {
			end++
		}
		end++
	}
	return entryType, streamedChunk{
		line:  offset,
		start: offset + len(line) - len(text),
		text:  text[:min(end, len(text))],
	}
}

// scanRun finds the secrets in the joined text of some chunks, and returns their places in the
// transcript. Unless the run is final, it also returns the last chunks if a secret may begin in them.
func scanRun(
	scanner *secret.Scanner, run []streamedChunk, final bool,
) (spans []secret.Span, unsettled []streamedChunk) {
	var joined strings.Builder
	ends := make([]int, len(run)) // of each chunk, in joined
	for i, chunk := range run {
		joined.WriteString(chunk.text)
		ends[i] = joined.Len()
	}
	chunkAt := func(position int) int {
		i, _ := slices.BinarySearch(ends, position+1)
		return i
	}
	excerpt := scanner.Scan(secret.Window{Text: joined.String(), Final: final})
	for _, span := range excerpt.Spans {
		for at := span.Start; at < span.End; {
			i := chunkAt(at)
			end := min(span.End, ends[i])
			shift := run[i].start + len(run[i].text) - ends[i]
			spans = append(spans, secret.Span{Start: at + shift, End: end + shift, Continued: at > span.Start})
			at = end
		}
	}
	return spans, run[chunkAt(len(excerpt.Text)):]
}
