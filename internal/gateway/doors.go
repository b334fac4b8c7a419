package gateway

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/errand-run/errand/internal/door/mcp"
	"github.com/errand-run/errand/internal/door/metrics"
	"github.com/errand-run/errand/internal/door/openclaw/protocol"
	"github.com/errand-run/errand/internal/door/server"
	"github.com/errand-run/errand/internal/door/web"
	"github.com/errand-run/errand/internal/service"
)

// newDoors returns the server of every protocol. Its calls end with ctx.
func newDoors(ctx context.Context, s *service.Service, refresh func(), log *slog.Logger) *http.Server {
	opts := server.Options{
		Service:     s,
		Refresh:     refresh,
		BodyTimeout: server.ClientTimeout,
		Routes:      map[string]http.Handler{},
	}
	opts.UI = web.New(web.Options{Service: s, Token: s.OwnToken, Refresh: refresh})
	opts.Doors = append(opts.Doors, protocol.New(s, refresh))
	opts.Routes["/mcp"] = mcp.Handler(s)
	opts.Routes["GET /metrics"] = metrics.New(ctx, s, log)

	return &http.Server{
		Handler:           server.New(opts),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnContext:       server.TrackAuthentication,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
}
