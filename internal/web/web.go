// Package web is the Control UI: pages rendered on the gateway, over the service.
package web

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
)

// Options are the UI's parts.
type Options struct {
	Service *service.Service
	// Token signs the cookies, so a new one signs every browser out.
	Token string
	// Refresh picks up edits to the config.
	Refresh func()
	Log     *slog.Logger
}

// UI serves everything under /ui/.
type UI struct{ http.Handler }

// New returns the UI.
func New(Options) *UI { return &UI{http.NotFoundHandler()} }

// Serves reports whether a request is the UI's to answer.
func (*UI) Serves(*http.Request) bool { return false }

// Link makes a link that signs one browser in.
func (*UI) Link(context.Context, api.SignInRequest) (api.SignInLink, error) {
	return api.SignInLink{}, &api.Error{Status: http.StatusNotFound, Code: api.CodeNotFound, Message: "this build has no Control UI"}
}
