package server

import (
	"context"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/errand-run/errand/internal/service"
)

type router struct {
	api     huma.API
	service *service.Service
	// action is what the callers of the routes that it adds must be allowed to do.
	action service.Action
}

// allowing returns a router for the routes of one action.
func (r router) allowing(action service.Action) router {
	r.action = action
	return r
}

// secured puts a route's scope in the OpenAPI document. The service would refuse a token that lacks it
// anyway; asking it first means that such a token gets a 403 whatever else is wrong with the request.
func (r router) secured(op huma.Operation) huma.Operation {
	op.Security = []map[string][]string{{"token": {string(r.action.Scope())}}}
	op.Middlewares = huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
		if err := service.Authorize(ctx.Context(), r.action); err != nil {
			_, response := humago.Unwrap(ctx)
			writeError(response, asAPIError(err))
			return
		}
		next(ctx)
	}}
	return op
}

// operation describes a route, given as a method and a path.
func operation(route, id, summary string) huma.Operation {
	method, path, _ := strings.Cut(route, " ")
	// The guard has read the body, within its own limits.
	return huma.Operation{
		Method:          method,
		Path:            path,
		OperationID:     id,
		Summary:         summary,
		MaxBodyBytes:    -1,
		BodyReadTimeout: -1,
	}
}

// handle adds a route whose answer is one JSON value.
func handle[In, Out any](r router, op huma.Operation, call func(context.Context, *In) (Out, error)) {
	huma.Register(r.api, r.secured(op), func(ctx context.Context, in *In) (*body[Out], error) {
		out, err := call(ctx, in)
		if err != nil {
			return nil, (*failure)(asAPIError(err))
		}
		return &body[Out]{out}, nil
	})
}

type body[T any] struct{ Body T }

// withBody adds a route that takes a body.
func withBody[In, Out any](r router, op huma.Operation, call func(context.Context, In) (Out, error)) {
	handle(r, op, func(ctx context.Context, in *body[In]) (Out, error) { return call(ctx, in.Body) })
}

// Lookup is the {id} of a route.
type Lookup struct {
	ID string `path:"id" doc:"An id or a unique prefix of one. For a task also a run id or a session key; for a flow also an owner key; for a job also its name."`
}

// withID adds a route that takes an {id}.
func withID[Out any](r router, op huma.Operation, call func(context.Context, string) (Out, error)) {
	handle(r, op, func(ctx context.Context, in *Lookup) (Out, error) { return call(ctx, in.ID) })
}

// withIDAndBody adds a route that takes an {id} and a body, which may be left out if it
// has no required field.
func withIDAndBody[In, Out any](r router, op huma.Operation, call func(context.Context, string, In) (Out, error)) {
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

// withIDAndRequiredBody is withIDAndBody for a body that is required, as a flow's revision is.
func withIDAndRequiredBody[In, Out any](r router, op huma.Operation, call func(
	context.Context, string, In,
) (Out, error)) {
	type input struct {
		Lookup
		Body In
	}
	handle(r, op, func(ctx context.Context, in *input) (Out, error) { return call(ctx, in.ID, in.Body) })
}

// Paging is the part of a query that selects a page.
type Paging struct {
	Limit  int    `query:"limit" doc:"The size of the page, at most 1000. The default is 100."`
	Cursor string `query:"cursor" doc:"The previous page's nextCursor."`
}

// optionalInt reads a parameter for which zero and absent differ. Its pattern has
// been checked.
func optionalInt[T int | int64](text string) *T {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return nil
	}
	return new(T(n))
}
