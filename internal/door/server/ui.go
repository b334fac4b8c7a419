package server

import (
	"context"

	"github.com/errand-run/errand/client/api"
)

// UI is the Control UI, which shares the listener and lets browsers in by a cookie.
type UI interface {
	Door
	Link(context.Context, api.SignInRequest) (api.SignInLink, error)
}

func (r router) addUIRoutes(ui UI) {
	create(r, operation("POST /v1/ui/links", "signInLink", "Make a link that signs one browser in"), ui.Link)
}
