package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config/home"
)

// probeTime is how long a gateway has to answer before it counts as stuck.
const probeTime = 5 * time.Second

// Probe returns g with NotAnswering set if that gateway runs and does not answer. One that
// is suspended or hangs still holds the state root, so only a request can tell.
func Probe(ctx context.Context, root home.Root, g api.Gateway) api.Gateway {
	if !g.Running {
		return g
	}
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	// A refusal is an answer too, so no token is needed.
	_, err := client.New(g.URL, "", Trusting(root)).Gateway(ctx)
	g.NotAnswering = errors.Is(err, context.DeadlineExceeded)
	return g
}
