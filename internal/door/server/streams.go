package server

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

const (
	eventStream = "text/event-stream"
	rawBytes    = "application/octet-stream"
	// keepAlive keeps proxies from closing a quiet event stream.
	keepAlive = 25 * time.Second
)

// LogParams are the parameters of both log routes.
type LogParams struct {
	Lookup
	Follow     bool   `query:"follow" doc:"Go on until the task has ended."`
	Tail       string `query:"tail" pattern:"^-?[0-9]{1,18}$" patternDescription:"a whole number" doc:"Start this many lines before the end."`
	Transcript bool   `query:"transcript" doc:"Read an agent's turn as JSON lines."`
	Raw        bool   `query:"raw" doc:"Leave secrets unmasked. This needs the scope admin."`
	AsReader   bool   `query:"asReader" doc:"Read as the reader that the task was submitted with. This needs raw."`
}

func (p LogParams) query(after string) api.LogQuery {
	return api.LogQuery{
		Follow: p.Follow, Tail: optionalInt[int](p.Tail), Transcript: p.Transcript, After: after, Raw: p.Raw,
		AsReader: p.AsReader,
	}
}

func (r router) addStreamRoutes() {
	s, read := r.service, r.allowing(service.ReadTasks)
	op := operation("GET /v1/tasks/{id}/logs", "getLogs", "Get a task's output, with its secrets masked")
	stream(read, op, rawBytes, &huma.Schema{Type: huma.TypeString, Format: "binary"},
		func(ctx context.Context, in *LogParams, w *streamWriter) error {
			return s.Logs(ctx, in.ID, in.query(""), func(chunk api.LogChunk) error { return w.write(chunk.Data) })
		})

	type logStream struct {
		LogParams
		After string `header:"Last-Event-ID" doc:"The cursor of the last chunk that the caller has."`
	}
	op = operation("GET /v1/tasks/{id}/logs/stream", "streamLogs", "Get a task's output as events that can be resumed")
	stream(read, op, eventStream, schemaOf[api.LogChunk](r),
		func(ctx context.Context, in *logStream, w *streamWriter) error {
			return s.Logs(ctx, in.ID, in.query(in.After), func(chunk api.LogChunk) error {
				return sendEvent(w, chunk.Cursor, chunk)
			})
		})

	onWith(r.allowing(service.ChangeTasks),
		operation("POST /v1/tasks/{id}/reader", "moveReader", "Say how far a task's reader has read"),
		s.MoveReader)

	type events struct {
		Task   string `query:"task" doc:"Send one task's events only."`
		After  string `query:"after" pattern:"^[0-9]{1,18}$" patternDescription:"an event id" doc:"Start after this event. 0 replays all that is kept."`
		Resume string `header:"Last-Event-ID" pattern:"^[0-9]{1,18}$" patternDescription:"an event id" doc:"The same, and wins over after."`
	}
	op = operation("GET /v1/events", "streamEvents", "Follow events as they are committed")
	stream(read, op, eventStream, schemaOf[task.Event](r),
		func(ctx context.Context, in *events, w *streamWriter) error {
			return s.Events(ctx, api.EventQuery{Task: in.Task, After: optionalInt[int64](cmp.Or(in.Resume, in.After))},
				// A comment tells the client package where to resume if no event comes.
				func(after int64) error { return w.write(fmt.Appendf(nil, ": after %d\n\n", after)) },
				func(e task.Event) error { return sendEvent(w, strconv.FormatInt(e.ID, 10), e) })
		})
}

func schemaOf[T any](r router) *huma.Schema {
	return r.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
}

// stream adds a route that answers bit by bit. An error that comes before the
// first write is an ordinary error answer.
func stream[In any](r router, op huma.Operation, contentType string, schema *huma.Schema, run func(
	context.Context, *In, *streamWriter,
) error) {
	op.Responses = map[string]*huma.Response{
		"200": {Description: "OK", Content: map[string]*huma.MediaType{contentType: {Schema: schema}}},
	}
	huma.Register(r.api, r.secured(op), func(_ context.Context, in *In) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(hctx huma.Context) {
			_, response := humago.Unwrap(hctx)
			w := &streamWriter{response: response, contentType: contentType}
			err := run(hctx.Context(), in, w)
			opened := w.close()
			switch {
			case err == nil:
			case !opened:
				writeError(response, asAPIError(err))
			case contentType == rawBytes:
				panic(http.ErrAbortHandler) // A clean end would pass half a log off as whole.
			case !api.HasCode(err, api.CodeUnavailable):
				data, _ := json.Marshal(asAPIError(err))
				fmt.Fprintf(response, "event: error\ndata: %s\n\n", data)
			}
		}}, nil
	})
}

// streamWriter flushes each write. A slow reader holds up only its own stream.
type streamWriter struct {
	response    http.ResponseWriter
	contentType string

	mu     sync.Mutex
	opened bool
	closed bool
	idle   *time.Timer
}

func (w *streamWriter) write(data []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil
	}
	if !w.opened {
		w.opened = true
		w.response.Header().Set("Content-Type", w.contentType)
		w.response.Header().Set("Cache-Control", "no-store")
		if w.contentType == eventStream {
			w.idle = time.AfterFunc(keepAlive, func() { _ = w.write([]byte(":\n\n")) })
		}
	}
	if w.idle != nil {
		w.idle.Reset(keepAlive)
	}
	if _, err := w.response.Write(data); err != nil {
		return err
	}
	return http.NewResponseController(w.response).Flush()
}

func (w *streamWriter) close() (wasOpened bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	if w.idle != nil {
		w.idle.Stop()
	}
	return w.opened
}

func sendEvent[T any](w *streamWriter, id string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.write(fmt.Appendf(nil, "id: %s\ndata: %s\n\n", id, data))
}
