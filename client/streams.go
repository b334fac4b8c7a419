package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"strconv"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

// Logs gives each chunk of a task's log to each, with no gap and no repeat across
// restarts of the gateway. The last chunk carries the task. An error from each
// ends the call and is returned.
func (c *Client) Logs(ctx context.Context, lookup string, q api.LogQuery, each func(api.LogChunk) error) error {
	lookup, err := c.pin(ctx, lookup)
	if err != nil {
		return err
	}
	r := request{
		method: http.MethodGet, path: taskPath(lookup, "/logs/stream"), lastEventID: q.After,
		query: params("follow", strconv.FormatBool(q.Follow), "tail", optional(q.Tail), "transcript",
			strconv.FormatBool(q.Transcript)),
	}
	if q.Raw {
		r.query.Set("raw", "true")
	}
	if q.AsReader {
		r.query.Set("asReader", "true")
	}
	return follow(ctx, c, r, func(chunk api.LogChunk) (bool, error) { return chunk.Task != nil, each(chunk) })
}

// MoveReader says how far the reader that a task was submitted with has read. See api.Reader.
func (c *Client) MoveReader(ctx context.Context, lookup string, in api.ReaderPosition) error {
	_, err := post[struct{}](ctx, c, repeatable, taskPath(lookup, "/reader"), in)
	return err
}

// Events gives each event to each as it is committed, with no gap and no repeat
// across restarts of the gateway, until ctx ends or each returns an error.
func (c *Client) Events(ctx context.Context, q api.EventQuery, each func(task.Event) error) (err error) {
	if q.Task != "" {
		if q.Task, err = c.pin(ctx, q.Task); err != nil {
			return err
		}
	}
	r := request{
		method:      http.MethodGet,
		path:        "/v1/events",
		query:       params("task", q.Task),
		lastEventID: optional(q.After),
	}
	return follow(ctx, c, r, func(e task.Event) (bool, error) { return false, each(e) })
}

// EventsSeq is Events as an iterator. It yields an error only as its last value.
func (c *Client) EventsSeq(ctx context.Context, q api.EventQuery) iter.Seq2[task.Event, error] {
	return func(yield func(task.Event, error) bool) {
		enough := errors.New("the loop has ended")
		err := c.Events(ctx, q, func(e task.Event) error {
			if !yield(e, nil) {
				return enough
			}
			return nil
		})
		if !errors.Is(err, enough) {
			yield(task.Event{}, err)
		}
	}
}

// pin returns a lookup that still names the same task when a call is repeated.
// A session key names the newest of its tasks, and a prefix can become ambiguous.
func (c *Client) pin(ctx context.Context, lookup string) (string, error) {
	if uuid.Validate(lookup) == nil {
		return lookup, nil
	}
	t, err := c.Task(ctx, lookup)
	return string(t.ID), err
}

// maxLine is above the largest chunk or task that a gateway sends.
const maxLine = 16 << 20

// follow reads server-sent events, resuming after the last one that it handled.
func follow[T any](ctx context.Context, c *Client, r request, each func(T) (last bool, err error)) error {
	var stopped error // Kept apart, so that it is never taken for a lost connection.
	err := c.persist(ctx, waiting, func(to Endpoint) error {
		body, err := c.send(ctx, to, r)
		if err != nil {
			return err
		}
		defer body.Close()
		lines := bufio.NewScanner(body)
		lines.Buffer(nil, maxLine)
		lines.Split(wholeLines)
		var id, name string
		for lines.Scan() {
			field, value, _ := bytes.Cut(lines.Bytes(), []byte(": "))
			switch string(field) {
			case "":
				after, ok := bytes.CutPrefix(value, []byte("after "))
				if ok {
					r.lastEventID = string(after)
				}
			case "id":
				id = string(value)
			case "event":
				name = string(value)
			case "data":
				if name == "error" {
					var e api.Error
					return errors.Join(json.Unmarshal(value, &e), &e)
				}
				var item T
				if err := json.Unmarshal(value, &item); err != nil {
					return err
				}
				if last, err := each(item); last || err != nil {
					stopped = err
					return nil
				}
				r.lastEventID = id
			}
		}
		if errors.Is(lines.Err(), bufio.ErrTooLong) {
			return lines.Err()
		}
		return disconnected{io.ErrUnexpectedEOF}
	})
	return cmp.Or(stopped, err)
}

// wholeLines is bufio.ScanLines, but drops a last line that a crash cut short.
func wholeLines(data []byte, _ bool) (int, []byte, error) { return bufio.ScanLines(data, false) }
