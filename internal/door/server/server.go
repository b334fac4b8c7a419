// Package server is the HTTP door onto the service: /v1, its OpenAPI document,
// /healthz and the webhooks of jobs.
package server

import (
	"encoding/json"
	"errors"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// Options are a server's parts.
type Options struct {
	Service *service.Service
	// Refresh picks up edits to the config. It is called before each request.
	Refresh func()
	// BodyTimeout is how long a client has to send a body.
	BodyTimeout time.Duration
	// UI may be nil.
	UI    UI
	Doors []Door
	// Routes are further handlers, by pattern, for requests that have some token.
	Routes map[string]http.Handler
}

// New returns the gateway's handler.
func New(opts Options) http.Handler {
	mux := http.NewServeMux()
	r := router{api: humago.New(documentMux{mux}, apiConfig(opts.Service.Gateway.Version)), service: opts.Service}
	r.addTaskRoutes()
	r.addWorktreeRoutes()
	r.addStreamRoutes()
	r.addFlowRoutes()
	r.addCronRoutes()
	r.addSessionRoutes()
	r.addTokenRoutes()
	r.addQueueRoutes()
	r.addNodeRoutes()
	r.addHealthRoutes()
	opts.Doors = append([]Door{webhooks{opts.Service, opts.Refresh}}, opts.Doors...)
	if opts.UI != nil {
		r.addUIRoutes(opts.UI)
		opts.Doors = append(opts.Doors, opts.UI)
	}
	for pattern, handler := range opts.Routes {
		mux.Handle(pattern, handler)
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, req *http.Request) { refuseRoute(mux, w, req) })
	return guard{opts, mux}
}

// documentMux guards the routes of the OpenAPI document, which the framework adds by itself.
type documentMux struct{ *http.ServeMux }

func (m documentMux) HandleFunc(route string, handler func(http.ResponseWriter, *http.Request)) {
	if !strings.HasPrefix(route, "GET /openapi") {
		m.ServeMux.HandleFunc(route, handler)
		return
	}
	m.ServeMux.HandleFunc(route, func(w http.ResponseWriter, req *http.Request) {
		if err := service.Authorize(req.Context(), service.ReadGateway); err != nil {
			writeError(w, asAPIError(err))
			return
		}
		handler(w, req)
	})
}

// refuseRoute answers a request that matches no route.
func refuseRoute(mux *http.ServeMux, w http.ResponseWriter, req *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		_, pattern := mux.Handler(&http.Request{Method: method, URL: req.URL})
		if strings.HasPrefix(pattern, method) {
			allowed = append(allowed, method)
		}
	}
	if allowed == nil {
		writeError(w, &api.Error{
			Status:  http.StatusNotFound,
			Code:    api.CodeNotFound,
			Message: "there is no such route; /openapi.json lists them",
		})
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	writeError(w, &api.Error{
		Status:  http.StatusMethodNotAllowed,
		Code:    api.CodeInvalid,
		Message: "this route takes " + strings.Join(allowed, " or "),
	})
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
			{
				Type:       huma.TypeObject,
				Properties: map[string]*huma.Schema{"base64": {Type: huma.TypeString}},
				Required:   []string{"base64"},
			},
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
