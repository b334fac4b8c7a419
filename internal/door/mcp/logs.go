package mcp

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

type logsInput struct {
	TaskInput
	Tail      int    `json:"tail,omitempty" doc:"How many of the last lines to read. The default is 100."`
	FromStart bool   `json:"fromStart,omitempty" doc:"Read the first page instead."`
	Cursor    string `json:"cursor,omitempty" doc:"The nextCursor of an earlier call, to read what follows it."`
}

type logPage struct {
	Text       string      `json:"text"`
	Cut        bool        `json:"cut,omitempty" doc:"The lines did not fit, and their start is left out."`
	More       bool        `json:"more,omitempty" doc:"More has been written after this page."`
	NextCursor string      `json:"nextCursor"`
	Status     task.Status `json:"status,omitempty" doc:"The task's status, if the page reaches the end of the log so far."`
}

func (t tools) getLogs(ctx context.Context, _ progress, in logsInput) (logPage, error) {
	if err := inRange("tail", in.Tail, maxLines); err != nil {
		return logPage{}, err
	}
	if in.FromStart || in.Cursor != "" {
		return t.page(ctx, in.TaskID, in.Cursor)
	}
	return t.tail(ctx, in.TaskID, cmp.Or(in.Tail, usualLines), maxText)
}

// tail returns the last lines of a log, or as much of their end as there is room for.
func (t tools) tail(ctx context.Context, lookup string, lines, room int) (page logPage, err error) {
	var data []byte
	err = t.gateway.Logs(ctx, lookup, api.LogQuery{Tail: &lines}, func(chunk api.LogChunk) error {
		data = append(data, chunk.Data...)
		if len(data) > room {
			data, page.Cut = data[runeEdge(data, len(data)-room, +1):], true
		}
		page.advance(chunk)
		return nil
	})
	page.Text = logText(data)
	return page, err
}

var errPageFull = errors.New("the page is full")

// page reads on from a cursor. A chunk may be larger than a page, so a cursor is the
// gateway's, perhaps with "+" and a number of bytes to skip after it.
func (t tools) page(ctx context.Context, lookup, cursor string) (page logPage, err error) {
	after, within, _ := strings.Cut(cursor, "+")
	skip, err := strconv.Atoi(cmp.Or(within, "0"))
	if err != nil || skip < 0 {
		return page, errors.New("the cursor is not one that errand gave out; pass nextCursor as it is")
	}
	var data []byte
	page.NextCursor = after
	err = t.gateway.Logs(ctx, lookup, api.LogQuery{After: after}, func(chunk api.LogChunk) error {
		if chunk.Dropped > 0 {
			skip = 0 // What was to be skipped is gone.
		}
		from := min(skip, len(chunk.Data))
		skip -= from
		to := from + maxText - len(data)
		if to < len(chunk.Data) {
			to = max(from, runeEdge(chunk.Data, to, -1))
			data, page.More = append(data, chunk.Data[from:to]...), true
			page.NextCursor += "+" + strconv.Itoa(to)
			return errPageFull
		}
		data = append(data, chunk.Data[from:]...)
		page.advance(chunk)
		return nil
	})
	page.Text = logText(data)
	if page.More {
		return page, nil
	}
	return page, err
}

// advance moves the page's cursor past a chunk that it holds in full.
func (p *logPage) advance(chunk api.LogChunk) {
	p.NextCursor = chunk.Cursor
	if chunk.Task != nil {
		p.Status = chunk.Task.Status
	}
}

// runeEdge moves an index in one direction until it splits no character.
func runeEdge(data []byte, i, direction int) int {
	for range utf8.UTFMax - 1 {
		if i > 0 && i < len(data) && !utf8.RuneStart(data[i]) {
			i += direction
		}
	}
	return i
}

// logText is plain.Text that keeps the white space at each end, so that pages join up.
func logText(data []byte) string {
	return strings.TrimSuffix(plain.Text("|" + string(data) + "|")[1:], "|")
}
