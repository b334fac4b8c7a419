// Package server is the HTTP door onto the service: /v1, its OpenAPI document
// and /healthz.
package server

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/plain"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

// maxBody has room for the largest command, environment and prompt, as JSON.
const maxBody = 16 << 20

// Options are a server's parts.
type Options struct {
	Service *service.Service
	Token   string
	// Refresh picks up edits to the config. It is called before each request.
	Refresh func()
	// UI may be nil.
	UI UI
}

// New returns the gateway's handler.
func New(opts Options) http.Handler {
	mux := http.NewServeMux()
	r := router{api: humago.New(mux, apiConfig(opts.Service.Gateway.Version)), service: opts.Service}
	r.addTaskRoutes()
	r.addStreamRoutes()
	r.addFlowRoutes()
	r.addCronRoutes()
	r.addSessionRoutes()
	r.addHealthRoutes()
	if opts.UI != nil {
		r.addUIRoutes(opts.UI)
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, req *http.Request) { refuseRoute(mux, w, req) })

	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if opts.UI != nil && opts.UI.Serves(req) {
			opts.UI.ServeHTTP(w, req)
			return
		}
		if req.URL.Path != "/healthz" {
			if !authorized(req, opts.Token) {
				w.Header().Set("WWW-Authenticate", "Bearer")
				writeError(w, &api.Error{
					Status: http.StatusUnauthorized, Code: api.CodeUnauthorized,
					Message: "the token is missing or wrong; send the one in the gateway's gateway.token as a bearer token",
				})
				return
			}
			opts.Refresh()
		}
		if id := req.Header.Get(api.HeaderTaskID); id != "" {
			req = req.WithContext(service.FromTask(req.Context(), task.ID(id)))
		}
		// A body can only be JSON, and curl -d calls it a form unless told otherwise.
		req.Header.Set("Content-Type", "application/json")
		mux.ServeHTTP(w, req)
	})
}

// refuseRoute answers a request that matches no route.
func refuseRoute(mux *http.ServeMux, w http.ResponseWriter, req *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		if _, pattern := mux.Handler(&http.Request{Method: method, URL: req.URL}); strings.HasPrefix(pattern, method) {
			allowed = append(allowed, method)
		}
	}
	if allowed == nil {
		writeError(w, &api.Error{Status: http.StatusNotFound, Code: api.CodeNotFound, Message: "there is no such route; /openapi.json lists them"})
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	writeError(w, &api.Error{Status: http.StatusMethodNotAllowed, Code: api.CodeInvalid, Message: "this route takes " + strings.Join(allowed, " or ")})
}

func authorized(req *http.Request, token string) bool {
	scheme, given, _ := strings.Cut(req.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare([]byte(strings.TrimSpace(given)), []byte(token)) == 1
}

// The framework takes this as a global.
func init() { huma.NewError = newError }

func apiConfig(version string) huma.Config {
	config := huma.DefaultConfig("errand", version)
	config.CreateHooks = nil                   // They would add a $schema field to every answer.
	config.RejectUnknownQueryParameters = true // A misspelt filter must not select everything.
	config.DocsPath, config.SchemasPath = "", ""
	config.Security = []map[string][]string{{"token": {}}}
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	config.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	config.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[task.OSString](), reflect.TypeFor[osString]())
	config.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[failure](), reflect.TypeFor[api.Error]())
	return config
}

// schemaName tells a flow's bare record from the answer that adds its tasks.
func schemaName(t reflect.Type, hint string) string {
	if t == reflect.TypeFor[task.Flow]() || t == reflect.TypeFor[*task.Flow]() {
		return "FlowRecord"
	}
	return huma.DefaultSchemaNamer(t, hint)
}

// osString gives task.OSString its schema.
type osString struct{}

func (osString) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{
		Description: "A string or, for bytes that are not UTF-8, an object.",
		OneOf: []*huma.Schema{
			{Type: huma.TypeString},
			{Type: huma.TypeObject, Properties: map[string]*huma.Schema{"base64": {Type: huma.TypeString}}, Required: []string{"base64"}},
		},
	}
}

// failure makes an api.Error a huma.StatusError.
type failure api.Error

func (f *failure) Error() string  { return f.Message }
func (f *failure) GetStatus() int { return f.Status }

// newError words the framework's own refusals. It leaves out the values that
// they quote, which may hold a caller's environment.
func newError(status int, message string, errs ...error) huma.StatusError {
	f := &failure{Status: status, Code: api.CodeInvalid, Message: message}
	var details []string
	for _, err := range errs[:min(len(errs), 5)] {
		if detail, ok := errors.AsType[*huma.ErrorDetail](err); ok {
			// The location may be a name that the caller made up.
			name, _, _ := strings.Cut(detail.Location, "=")
			details = append(details, plain.Fit(name, 60)+": "+plain.Fit(detail.Message, 200))
		}
	}
	switch {
	case status >= http.StatusInternalServerError:
		f.Code = api.CodeInternal
	case status == http.StatusRequestEntityTooLarge:
		f.Message = fmt.Sprintf("the request's body is over the limit of %d MiB", maxBody>>20)
	case details != nil:
		f.Status, f.Message = http.StatusBadRequest, "the request is not valid: "+strings.Join(details, "; ")
	}
	return f
}

func asAPIError(err error) *api.Error {
	if e, ok := errors.AsType[*api.Error](err); ok {
		return e
	}
	return &api.Error{Status: http.StatusInternalServerError, Code: api.CodeInternal, Message: err.Error()}
}

func writeError(w http.ResponseWriter, e *api.Error) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(e.Status)
	_ = json.NewEncoder(w).Encode(e)
}

type router struct {
	api     huma.API
	service *service.Service
}

// operation describes a route, given as a method and a path.
func operation(route, id, summary string) huma.Operation {
	method, path, _ := strings.Cut(route, " ")
	return huma.Operation{Method: method, Path: path, OperationID: id, Summary: summary, MaxBodyBytes: maxBody}
}

// handle adds a route whose answer is one JSON value.
func handle[In, Out any](r router, op huma.Operation, call func(context.Context, *In) (Out, error)) {
	huma.Register(r.api, op, func(ctx context.Context, in *In) (*body[Out], error) {
		out, err := call(ctx, in)
		if err != nil {
			return nil, (*failure)(asAPIError(err))
		}
		return &body[Out]{out}, nil
	})
}

type body[T any] struct{ Body T }

// create adds a route that takes a body.
func create[In, Out any](r router, op huma.Operation, call func(context.Context, In) (Out, error)) {
	handle(r, op, func(ctx context.Context, in *body[In]) (Out, error) { return call(ctx, in.Body) })
}

// Lookup is the {id} of a route.
type Lookup struct {
	ID string `path:"id" doc:"An id or a unique prefix of one. For a task also a run id or a session key; for a flow also an owner key; for a job also its name."`
}

// on adds a route that takes an {id}.
func on[Out any](r router, op huma.Operation, call func(context.Context, string) (Out, error)) {
	handle(r, op, func(ctx context.Context, in *Lookup) (Out, error) { return call(ctx, in.ID) })
}

// onWith adds a route that takes an {id} and a body, which may be left out if it
// has no required field.
func onWith[In, Out any](r router, op huma.Operation, call func(context.Context, string, In) (Out, error)) {
	type input struct {
		Lookup
		Body *In
	}
	handle(r, op, func(ctx context.Context, in *input) (Out, error) {
		if in.Body == nil {
			in.Body = new(In)
		}
		return call(ctx, in.ID, *in.Body)
	})
}

// onRevision is onWith for a body that is required, as a flow's revision is.
func onRevision[In, Out any](r router, op huma.Operation, call func(context.Context, string, In) (Out, error)) {
	type input struct {
		Lookup
		Body In
	}
	handle(r, op, func(ctx context.Context, in *input) (Out, error) { return call(ctx, in.ID, in.Body) })
}
