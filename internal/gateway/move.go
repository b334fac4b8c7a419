package gateway

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/worktree"
)

// Moved says what Migrate has copied.
type Moved struct {
	From   string             `json:"from"`
	To     string             `json:"to"`
	Node   string             `json:"node"`
	Tables []sqldb.TableCount `json:"tables"`
}

// Migrate copies a root's SQLite ledger to an empty PostgreSQL database, with what other
// nodes need of its files. No gateway can start meanwhile.
func Migrate(ctx context.Context, p Parts, url, version string, logs bool) (m Moved, err error) {
	if _, err := os.Stat(p.Root.Ledger()); err != nil {
		return m, fmt.Errorf(
			"there is no SQLite ledger at %s to copy; a new fleet needs only database under [gateway] in errand.toml",
			p.Root.Ledger())
	}
	lock, err := p.Root.LockGateway()
	if errors.Is(err, home.ErrGatewayRunning) {
		return m, errors.New("the gateway is running, and what it wrote after the copy would be left behind; " +
			"run errand gateway stop first (running work goes on)")
	}
	if err != nil {
		return m, err
	}
	defer func() { _ = lock.Release() }()
	source, err := assemble(ctx, p, "")
	if err != nil {
		return m, err
	}
	defer source.Ledger.Close()
	if err := source.Ledger.Verify(ctx, false); err != nil {
		return m, err
	}
	target, err := assemble(ctx, p, url)
	if err != nil {
		return m, err
	}
	defer target.Ledger.Close()

	m = Moved{From: source.Ledger.Name(), To: target.Ledger.Name(), Node: target.Ledger.Node()}
	if err := target.Ledger.CheckEmpty(ctx); err != nil {
		return m, err
	}
	// Joining first means that others wait out this node's grace period before they take its tasks.
	if err := target.node.Join(ctx, version); err != nil {
		return m, err
	}
	defer target.node.Leave(ctx)
	if m.Tables, err = source.Ledger.MoveTo(ctx, target.Ledger); err != nil {
		return m, err
	}
	if err := worktree.AdoptOnMove(ctx, target.Ledger); err != nil {
		return m, err
	}
	if err := target.shareAll(ctx, logs); err != nil {
		return m, fmt.Errorf(
			"the ledger is copied and can be used, but other nodes will lack some of its logs, files or secrets: %w",
			err)
	}
	return m, nil
}

// shareAll gives the fleet what a node would have given it as each task ran.
func (w *wiring) shareAll(ctx context.Context, logs bool) error {
	for query := (api.TaskQuery{Limit: api.MaxPage}); ; {
		page, err := w.Tasks(ctx, query)
		for i := 0; err == nil && i < len(page.Tasks); i++ {
			t := page.Tasks[i]
			err = errors.Join(w.Files.Share(ctx, t.Files, w.Config().Tasks.MediaLimit.Bytes),
				w.processes.ShareAll(ctx, t, logs))
		}
		if err != nil {
			return err
		}
		query.Cursor = page.NextCursor
		if query.Cursor == "" {
			return w.Cron.ShareSecrets(ctx)
		}
	}
}
