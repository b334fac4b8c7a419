package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"reflect"
	"strconv"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/util/sse"
	"github.com/errand-run/errand/task"
)

const rawBytes = "application/octet-stream"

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
	stream(read, op, rawBytes, &huma.Schema{Type: huma.TypeString, Format: "binary"}, r.writeLog)

	type logStream struct {
		LogParams
		After string `header:"Last-Event-ID" doc:"The cursor of the last chunk that the caller has."`
	}
	op = operation("GET /v1/tasks/{id}/logs/stream", "streamLogs", "Get a task's output as events that can be resumed")
	eventStream[api.LogChunk](read, op, func(ctx context.Context, in *logStream, w *sse.Writer) error {
		return s.Logs(ctx, in.ID, in.query(in.After), func(chunk api.LogChunk) error {
			return w.Send(sse.Event{ID: chunk.Cursor, Data: chunk})
		})
	})

	withIDAndBody(r.allowing(service.ChangeTasks),
		operation("POST /v1/tasks/{id}/reader", "moveReader", "Say how far a task's reader has read"),
		s.MoveReader)

	type events struct {
		Task   string `query:"task" doc:"Send one task's events only."`
		After  string `query:"after" pattern:"^[0-9]{1,18}$" patternDescription:"an event id" doc:"Start after this event. 0 replays all that is kept."`
		Resume string `header:"Last-Event-ID" pattern:"^[0-9]{1,18}$" patternDescription:"an event id" doc:"The same, and wins over after."`
	}
	op = operation("GET /v1/events", "streamEvents", "Follow events as they are committed")
	eventStream[task.Event](read, op,
		func(ctx context.Context, in *events, w *sse.Writer) error {
			return s.Events(ctx, api.EventQuery{Task: in.Task, After: optionalInt[int64](cmp.Or(in.Resume, in.After))},
				// A comment tells the client package where to resume if no event comes.
				func(after int64) error { return w.Comment(fmt.Sprint("after ", after)) },
				func(e task.Event) error { return w.Send(sse.Event{ID: strconv.FormatInt(e.ID, 10), Data: e}) })
		})
}

// stream adds a route whose answer is written bit by bit. A slow reader holds up only its own stream.
func stream[In any](
	r router, op huma.Operation, contentType string, schema *huma.Schema,
	write func(context.Context, *In, http.ResponseWriter),
) {
	op.Responses = map[string]*huma.Response{
		"200": {Description: "OK", Content: map[string]*huma.MediaType{contentType: {Schema: schema}}},
	}
	huma.Register(r.api, r.secured(op), func(_ context.Context, in *In) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			_, response := humago.Unwrap(ctx)
			write(ctx.Context(), in, response)
		}}, nil
	})
}

// eventStream adds a route that answers with events of the type Data. An error that comes before the
// first write is an ordinary error answer.
func eventStream[Data, In any](r router, op huma.Operation, send func(context.Context, *In, *sse.Writer) error) {
	schema := r.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[Data](), true, "")
	stream(r, op, sse.ContentType, schema, func(ctx context.Context, in *In, response http.ResponseWriter) {
		w := sse.NewWriter(response)
		defer w.Close()
		err := send(ctx, in, w)
		switch {
		case err == nil:
		case !w.Started():
			writeError(response, asAPIError(err))
		case !api.HasCode(err, api.CodeUnavailable): // Otherwise the client connects again.
			_ = w.Send(sse.Event{Name: "error", Data: asAPIError(err)})
		}
	})
}

// writeLog answers with a log's bytes.
func (r router) writeLog(ctx context.Context, in *LogParams, response http.ResponseWriter) {
	started := false
	err := r.service.Logs(ctx, in.ID, in.query(""), func(chunk api.LogChunk) error {
		if !started {
			started = true
			response.Header().Set("Content-Type", rawBytes)
			response.Header().Set("Cache-Control", "no-store")
		}
		if _, err := response.Write(chunk.Data); err != nil {
			return err
		}
		return http.NewResponseController(response).Flush()
	})
	if err != nil && started {
		panic(http.ErrAbortHandler) // A clean end would pass half a log off as whole.
	}
	if err != nil {
		writeError(response, asAPIError(err))
	}
}
