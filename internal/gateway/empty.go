package gateway

import (
	"context"
	"log/slog"

	"github.com/errand-run/errand/internal/service"
)

// warnIfEmptied keeps a ledger that was deleted, and made anew, from passing for that of
// a new installation.
func warnIfEmptied(ctx context.Context, s *service.Service, log *slog.Logger) {
	if last, err := s.Ledger.LastEventID(ctx); last != 0 || err != nil {
		return
	}
	ids, _ := s.Files.Unrecorded(ctx)
	if len(ids) > 0 {
		log.Warn("the ledger is empty though work has run here, so it may have been deleted; "+
			"see errand doctor and errand restore",
			"tasks", len(ids))
	}
}
