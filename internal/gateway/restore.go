package gateway

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/gateway/backup"
	"github.com/errand-run/errand/internal/ledger"
)

// Restore replaces a root's SQLite ledger with a backup, or with the newest daily one if file is
// empty. It stops the gateway, and none can start meanwhile.
func Restore(ctx context.Context, p Parts, file string) (backup.Report, error) {
	if p.Config().DatabaseURL() != "" {
		return backup.Report{}, errors.New("this is a node of a fleet, whose ledger is in PostgreSQL; " +
			"restore that with PostgreSQL's own tools")
	}
	p.Log = slog.New(slog.DiscardHandler) // It would tell of the copies that a restore works on.
	restore := backup.Restore{
		Root: p.Root, File: file, Secrets: slices.Concat(p.Root.Secrets(), p.Config().Secrets()),
		Open: func(ctx context.Context, path string) (*ledger.Ledger, error) {
			p.restoring = path
			w, err := assemble(ctx, p, "")
			if err != nil {
				return nil, err
			}
			return w.Ledger, nil
		},
	}
	if err := restore.CheckNeeded(ctx); err != nil {
		return backup.Report{}, err
	}
	if err := cmp.Or(p.Root.Create(), restore.CheckFile(ctx)); err != nil {
		return backup.Report{}, err
	}
	lock, err := takeRoot(ctx, p.Root)
	if err != nil {
		return backup.Report{}, err
	}
	defer func() { _ = lock.Release() }()
	// Another restore may have finished meanwhile.
	if err := restore.CheckNeeded(ctx); err != nil {
		return backup.Report{}, err
	}
	return restore.Run(ctx)
}

// takeRoot stops the gateway and takes its lock. A waiting command may start another in between.
func takeRoot(ctx context.Context, root home.Root) (*home.Lock, error) {
	const tries = 10
	for range tries {
		lock, err := root.LockGateway()
		if !errors.Is(err, home.ErrGatewayRunning) {
			return lock, err
		}
		if _, err := Stop(ctx, root); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("something keeps starting the gateway; stop its service, and try again")
}
