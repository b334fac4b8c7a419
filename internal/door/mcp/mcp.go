// Package mcp offers errand to clients of the Model Context Protocol: one set of
// tools, over stdio through the client and over HTTP through the service.
package mcp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

// maxMessage has room for the largest prompt or flow file, as JSON.
const maxMessage = 8 << 20

// Gateway is what the tools need. The client and the service both implement it. It cannot answer an approval, so
// no tool can.
type Gateway interface {
	Submit(context.Context, api.Submit) (task.Task, error)
	Reply(ctx context.Context, lookup string, in api.Reply) (task.Task, error)
	Task(ctx context.Context, lookup string) (task.Task, error)
	Tasks(context.Context, api.TaskQuery) (api.TaskPage, error)
	Wait(ctx context.Context, lookup string) (task.Task, error)
	Logs(ctx context.Context, lookup string, q api.LogQuery, each func(api.LogChunk) error) error
	Cancel(ctx context.Context, lookup string, in api.Cancel) (api.Cancelling, error)
	RunFlow(context.Context, api.RunFlow) (api.Flow, error)
	Flow(ctx context.Context, lookup string) (api.Flow, error)
	AddJob(context.Context, api.PutJob) (api.Job, error)
	Jobs(context.Context, api.JobQuery) (api.JobPage, error)
	RemoveJob(ctx context.Context, lookup string) (api.JobRemoved, error)
}

// Caller is the surroundings that a client's work runs in. What is left out is the
// gateway's.
type Caller struct {
	Dir   string
	Env   []task.OSString
	Umask *int
	// Zone is that of a time or a cron expression that names none.
	Zone string
	// Remote says that the gateway may be on another machine, so that a job keeps
	// neither Dir nor the PATH.
	Remote bool
}

// Serve talks to one client over a pair of streams, until the client closes its end.
func Serve(ctx context.Context, g Gateway, caller Caller, version string, in io.Reader, out io.Writer) error {
	server := newServer(tools{gateway: g, caller: caller}, version)
	return server.Run(ctx, &sdk.IOTransport{
		Reader:        io.NopCloser(in),
		Writer:        nopCloser{out},
		MaxLineLength: maxMessage,
	})
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }

// requestKey holds the context of the HTTP request, whose end the SDK hides from tools.
type requestKey struct{}

// Handler serves streamable HTTP to requests that the service has authenticated. It
// keeps no sessions, so a client does not notice a restart between two calls.
func Handler(s *service.Service) http.Handler {
	// Deriving the schemas would slow the start of every gateway.
	server := sync.OnceValue(func() *sdk.Server {
		return newServer(tools{gateway: s, overHTTP: true}, s.Gateway.Version)
	})
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server() },
		&sdk.StreamableHTTPOptions{
			Stateless: true, MaxRequestBodyBytes: maxMessage,
			// This protection would refuse a local reverse proxy. It is not needed, since a page that uses DNS
			// rebinding has no token.
			DisableLocalhostProtection: true,
		})
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		handler.ServeHTTP(w, req.WithContext(context.WithValue(req.Context(), requestKey{}, req.Context())))
	})
}

// endWithRequest ends a call over HTTP with its request: when the client hangs up, its token is revoked or
// the gateway stops.
func (t tools) endWithRequest(ctx context.Context) (context.Context, context.CancelFunc, error) {
	if !t.overHTTP {
		return ctx, func() {}, nil
	}
	request, ok := ctx.Value(requestKey{}).(context.Context)
	if !ok { // Then it lacks the caller's token too, and would pass for the gateway's own call.
		return nil, nil, errors.New("refused: the call came with no HTTP request")
	}
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(request, cancel)
	return ctx, func() { stop(); cancel() }, nil
}
