package server

import (
	"context"
	"net/http"

	"github.com/errand-run/errand/client/api"
)

// UI is the Control UI, which shares the listener and lets browsers in by a cookie.
type UI interface {
	http.Handler
	// Serves reports whether a request is the UI's to answer.
	Serves(*http.Request) bool
	Link(context.Context, api.SignInRequest) (api.SignInLink, error)
}

func (r router) addUIRoutes(ui UI) {
	create(r, operation("POST /v1/ui/links", "signInLink", "Make a link that signs one browser in"), ui.Link)
}
