package server

import (
	"context"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/errand-run/errand/internal/service"
)

type router struct {
	api     huma.API
	service *service.Service
}

// operation describes a route, given as a method and a path.
func operation(route, id, summary string) huma.Operation {
	method, path, _ := strings.Cut(route, " ")
	// The guard has read the body, within its own limits.
	op := huma.Operation{
		Method:          method,
		Path:            path,
		OperationID:     id,
		Summary:         summary,
		MaxBodyBytes:    -1,
		BodyReadTimeout: -1,
	}
	scope := scopeOf(route)
	if scope != "" {
		op.Security = []map[string][]string{{"token": {string(scope)}}}
	}
	return op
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
