package cli

import (
	"context"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// explainOutage says once that a built-in agent's task waits for its model. Without that, a server
// which was never started would look like half an hour of thinking.
func (a *App) explainOutage(ctx context.Context, c *client.Client, id task.ID) {
	for e, err := range c.EventsSeq(ctx, api.EventQuery{Task: string(id), After: new(int64(0))}) {
		if err == nil && e.Kind == task.EventModelUnavailable {
			a.note("task %s is waiting for %s", id.Short(), plain.Line(e.Message))
			return
		}
	}
}
