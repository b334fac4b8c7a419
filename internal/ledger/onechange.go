package ledger

import "context"

// sharedTx is a transaction that all changes made with its context become a part of.
type sharedTx struct {
	tx          *Tx
	afterCommit []func()
}

type sharedTxKey struct{}

// InOneChange makes all the changes that run makes with its context commit together. It holds
// the write lock meanwhile, so run must be quick. What run reads does not show its own changes.
// If run fails, none of them is kept.
func (l *Ledger) InOneChange(ctx context.Context, run func(context.Context) error) error {
	var shared sharedTx
	runCtx := context.WithValue(context.WithoutCancel(ctx), sharedTxKey{}, &shared)
	err := l.Write(ctx, func(_ context.Context, tx *Tx) error {
		shared.tx = tx
		return run(runCtx)
	})
	if err != nil {
		return err
	}
	for _, do := range shared.afterCommit {
		AfterCommit(ctx, do)
	}
	return nil
}

// AfterCommit starts do in a goroutine once the changes made with ctx are stored. Outside
// InOneChange, that is at once.
func AfterCommit(ctx context.Context, do func()) {
	shared, ok := ctx.Value(sharedTxKey{}).(*sharedTx)
	if !ok {
		go do()
		return
	}
	shared.afterCommit = append(shared.afterCommit, do)
}
