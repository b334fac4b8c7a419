package fleet

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

const (
	// offersAtOnce is how many jobs a node takes from one of River's queues in one fetch.
	offersAtOnce = 64
	// jobTime bounds a sweep. River drops a job whose node died some time after that.
	jobTime  = 10 * time.Minute
	keepJobs = time.Minute
)

// offer is River's job for a task that has joined the queue. It picks the node that is to
// look. That node then claims from the ledger, which keeps the order between requesters and
// is the only record, so a job that is lost or repeated does no harm.
type offer struct{ ledger.Offer }

func (offer) Kind() string { return "offer" }

// sweepJob is the periodic job that River's leader adds.
type sweepJob struct{}

func (sweepJob) Kind() string { return "sweep" }

// queueOf returns River's queue for a place. Its names allow fewer signs than a label.
func queueOf(place string) string {
	if place == "" {
		return river.QueueDefault
	}
	return fmt.Sprintf("on_%.8x", sha256.Sum256([]byte(place)))
}

// offerer returns what inserts River's jobs in the ledger's own transactions.
func offerer(db *sqldb.Postgres) (func(context.Context, *sql.Tx, []ledger.Offer) error, error) {
	client, err := river.NewClient(riverdatabasesql.New(db.DB), &river.Config{
		FetchCooldown: river.FetchCooldownMin,
		MaxAttempts:   1,
		Logger:        slog.New(slog.DiscardHandler),
	})
	return func(ctx context.Context, tx *sql.Tx, offers []ledger.Offer) error {
		jobs := make([]river.InsertManyParams, len(offers))
		for i, o := range offers {
			jobs[i] = river.InsertManyParams{Args: offer{o}, InsertOpts: &river.InsertOpts{Queue: queueOf(o.Place)}}
		}
		_, err := client.InsertManyFastTx(ctx, tx, jobs)
		return err
	}, err
}

func migrateRiver(ctx context.Context, db *sqldb.Postgres) error {
	migrator, err := rivermigrate.New(riverdatabasesql.New(db.DB), &rivermigrate.Config{
		Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	return db.Alone(ctx, func() error {
		_, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
		return db.Explain(err)
	})
}

func (n *Node) places() []string {
	return task.Node{Name: n.Node(), Labels: n.labels()}.Places()
}

// take wakes this node's dispatcher for an offer. If this node takes no work now, it passes the
// offer to all the others.
func (n *Node) take(ctx context.Context, o ledger.Offer) error {
	s := n.state.Load()
	if !s.valid() || s.draining || !slices.Contains(n.places(), o.Place) {
		return n.Announce(ctx, ledger.TopicQueue(o.Lane))
	}
	n.offered.Store(o.Lane, true)
	n.Wake(ledger.TopicQueue(o.Lane))
	return nil
}

// Decline passes on to all other nodes what River offered to this one, which has no slot for it.
func (n *Node) Decline(ctx context.Context, lane task.Lane) error {
	_, offered := n.offered.LoadAndDelete(lane)
	if !offered {
		return nil
	}
	return n.Announce(ctx, ledger.TopicQueue(lane))
}

// work runs River's client until ctx ends. It starts a new one when the node's labels or the
// sweep's period change.
func (n *Node) work(ctx context.Context, sweep func(context.Context) error) error {
	config, err := pgxpool.ParseConfig(n.opts.URL)
	if err != nil {
		return err
	}
	config.MaxConns, config.ConnConfig = 1, n.db.Config
	listener, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	defer listener.Close()
	renewed, stop := n.Watch(ledger.TopicRenewed)
	defer stop()
	for ctx.Err() == nil {
		places, period := n.places(), n.opts.Config().Tasks.SweepEvery.Duration
		client, err := river.NewClient(riverdatabasesql.NewWithPgxListener(n.db.DB, listener),
			n.riverConfig(places, period, sweep))
		if err != nil {
			return err
		}
		err = client.Start(ctx)
		for again := false; !again; {
			select {
			case <-renewed:
				again = err != nil || !slices.Equal(places, n.places()) ||
					period != n.opts.Config().Tasks.SweepEvery.Duration
			case <-ctx.Done():
				again = true
			}
		}
		stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTime)
		_ = client.StopAndCancel(stopping) // With the database away, it would try for long to resign.
		cancel()
	}
	return nil
}

func (n *Node) riverConfig(places []string, period time.Duration, sweep func(context.Context) error) *river.Config {
	workers := river.NewWorkers()
	river.AddWorker(workers,
		river.WorkFunc(func(ctx context.Context, job *river.Job[offer]) error { return n.take(ctx, job.Args.Offer) }))
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, _ *river.Job[sweepJob]) error {
		// River keeps for good the jobs of a queue that no node works.
		stale := river.NewJobDeleteManyParams().States(rivertype.JobStateAvailable).Where(
			`created_at < now() - interval '1 hour'`).First(10_000)
		_, err := river.ClientFromContext[*sql.Tx](ctx).JobDeleteMany(ctx, stale)
		if err = errors.Join(err, sweep(ctx), deleteUnused(ctx, n.Ledger)); err != nil && ctx.Err() == nil &&
			!errors.Is(err, ledger.ErrUnreachable) {
			n.opts.Log.Warn("the sweep was incomplete", "error", err)
		}
		return nil
	}))
	queues := map[string]river.QueueConfig{}
	for _, place := range places {
		queues[queueOf(place)] = river.QueueConfig{MaxWorkers: offersAtOnce}
	}
	return &river.Config{
		Workers: workers, Queues: queues, FetchCooldown: 2 * time.Millisecond, MaxAttempts: 1,
		JobTimeout: jobTime, RescueStuckJobsAfter: jobTime, CompletedJobRetentionPeriod: keepJobs,
		DiscardedJobRetentionPeriod: keepJobs,
		Logger:                      slog.New(riverLogHandler{n.opts.Log.Handler(), n}),
		PeriodicJobs: []*river.PeriodicJob{river.NewPeriodicJob(river.PeriodicInterval(period),
			func() (river.JobArgs, *river.InsertOpts) { return sweepJob{}, nil },
			&river.PeriodicJobOpts{RunOnStart: true})},
	}
}

// riverLogHandler keeps River's warnings, but for those of an outage, which would fill the log.
type riverLogHandler struct {
	slog.Handler
	node *Node
}

func (h riverLogHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && !h.node.failing.Load()
}
