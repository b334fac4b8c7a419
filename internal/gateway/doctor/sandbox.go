package doctor

import (
	"context"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/sandbox"
)

// checkSandbox starts a sandbox. Its failure is an error only if the config has all work use one.
func (e *exam) checkSandbox(ctx context.Context, settings *config.Config) {
	_, err := sandbox.Probe(ctx)
	switch {
	case err == nil:
		e.add(Good, "sandbox", "one has started", "")
	case settings.Sandbox.Default:
		e.add(Error, "sandbox", "all work is refused: "+err.Error(), "")
	default:
		e.add(Note, "sandbox", err.Error(), "")
	}
}
