package server

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
)

// UI is the Control UI, which shares the listener and signs browsers in by itself.
type UI interface {
	Door
	Link(context.Context, api.SignInRequest) (api.SignInLink, error)
}

func (r router) addUIRoutes(ui UI) {
	signIn := r.allowing(service.SignIn)
	withBody(signIn, operation("POST /v1/ui/links", "signInLink", "Make a link that signs one browser in"), ui.Link)
}
