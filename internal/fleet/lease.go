package fleet

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

const (
	longestLease = 10 * time.Second
	// shortestGrace keeps a busy machine from being taken for one that is away.
	shortestGrace    = 2 * time.Second
	renewalsPerLease = 4
	leaveTime        = time.Second
)

// leaseState is what a node learned at its last renewal.
type leaseState struct {
	// until is when its lease may have run out.
	until    time.Time
	duties   []string
	draining bool
}

// valid asks both clocks, since the one that timers follow stands still in a suspend.
func (s *leaseState) valid() bool {
	return s != nil && time.Now().Before(s.until) && time.Now().Round(0).Before(s.until.Round(0))
}

// Has reports whether a duty is this node's at this moment.
func (n *Node) Has(duty string) bool {
	s := n.state.Load()
	return s.valid() && slices.Contains(s.duties, duty)
}

// member describes this node as its settings stand. An outage that is shorter than a lease
// may go unnoticed, so the lease is no more than half of the grace period.
func (n *Node) member() Member {
	settings := n.opts.Config()
	grace := max(settings.Tasks.LostAfter.Duration, shortestGrace)
	return Member{
		Node: task.Node{
			Labels:     n.labels(),
			MaxRunning: settings.Gateway.MaxRunning,
			Version:    n.version,
		},
		PublicKey: n.publicKey(), Grace: grace, Lease: min(grace/2, longestLease),
	}
}

// labels returns those of the config, and the sandbox's if this machine can confine work.
func (n *Node) labels() []string {
	labels := n.opts.Config().Gateway.Labels
	if n.opts.CanConfine && !slices.Contains(labels, task.SandboxLabel) {
		return append(slices.Clip(labels), task.SandboxLabel)
	}
	return labels
}

// duties returns those that this node is set up for.
func (n *Node) duties() []string {
	settings := n.opts.Config()
	wanted := []string{DutyCron, DutySessions, task.ChannelWebhook}
	if len(settings.Notify.Command) > 0 {
		wanted = append(wanted, task.ChannelCommand)
	}
	for _, a := range settings.Accounts() {
		if strings.TrimSpace(settings.Getenv(a.TokenEnv)) != "" {
			wanted = append(wanted, DutyOfAccount(a.Channel, a.ID))
		}
	}
	return wanted
}

// Join enters the fleet. It comes before Run, and before this node takes any work.
func (n *Node) Join(ctx context.Context, version string) error {
	n.version = version
	if err := migrateRiver(ctx, n.db); err != nil {
		return err
	}
	return n.join(ctx)
}

func (n *Node) join(ctx context.Context) error {
	me := n.member()
	err := register(ctx, n.Ledger, me)
	if err == nil {
		n.joined = me
	}
	return err
}

// Run keeps the node in the fleet until ctx ends, and runs sweep when River picks this node for it.
func (n *Node) Run(ctx context.Context, sweep func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { n.Listen(ctx); return nil })
	group.Go(func() error { n.failOver(ctx); return nil })
	group.Go(func() error { return n.keepLease(ctx) })
	group.Go(func() error { return n.work(ctx, sweep) })
	return group.Wait()
}

// Leave hands this node's duties over, once nothing here does them any more.
func (n *Node) Leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTime)
	defer cancel()
	_ = endLease(ctx, n.Ledger) // Otherwise the lease runs out by itself.
}

func (n *Node) keepLease(ctx context.Context) error {
	changed, stop := n.Watch(ledger.TopicNodes)
	defer stop()
	// Those who have a duty must drop it in time, even while a renewal hangs.
	lapse := time.AfterFunc(longestLease, n.WakeAll)
	defer lapse.Stop()
	for {
		before := n.state.Load()
		now, err := n.renew(ctx)
		if now != nil {
			lapse.Reset(time.Until(now.until))
			wasValid := before.valid()
			n.state.Store(now)
			if !wasValid || !slices.Equal(before.duties, now.duties) {
				n.WakeAll()
			}
		}
		failing := n.failing.Swap(err != nil)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ledger.ErrConflict):
			return err
		case err != nil && !failing:
			n.opts.Log.Warn("this node is out of touch with its fleet; trying again", "error", err)
		case err == nil && failing:
			n.opts.Log.Info("this node is in touch with its fleet again")
		}
		select {
		case <-changed:
		case <-time.After(n.joined.Lease / renewalsPerLease):
		case <-ctx.Done():
		}
	}
}

// renew extends the lease, takes free duties, and looks for nodes that have stopped renewing.
// The state is nil if the lease or the duties could not be had.
func (n *Node) renew(ctx context.Context) (*leaseState, error) {
	began := time.Now()
	renewed, err := renewLease(ctx, n.Ledger)
	if err == nil && (!renewed || !reflect.DeepEqual(n.joined, n.member())) {
		if err = n.join(ctx); err == nil {
			n.WakeAll() // Other nodes may have moved its tasks meanwhile.
		}
	}
	if err != nil {
		return nil, err
	}
	members, err := readMembers(ctx, n.Reader)
	if err != nil {
		return nil, err
	}
	now := &leaseState{until: began.Add(n.joined.Lease)}
	now.draining = slices.ContainsFunc(members, func(m Member) bool { return m.Name == n.Node() && m.Draining })
	if now.duties, err = holdDuties(ctx, n.Ledger, n.duties()); err != nil {
		return nil, err
	}
	if len(dueVerdicts(members)) > 0 {
		n.Wake(topicVerdicts)
	}
	n.Wake(ledger.TopicRenewed)
	// An offer is lost with a node that dies just as it gets it.
	for _, lane := range task.Lanes() {
		n.Wake(ledger.TopicQueue(lane))
	}
	return now, errors.Join(n.share(ctx), n.adoptWebhookSecret(ctx))
}

const topicVerdicts ledger.Topic = "verdicts"

// failOver deals with nodes that have stopped renewing. It runs apart from keepLease because it
// waits for the write lock, which a frozen node may be holding.
func (n *Node) failOver(ctx context.Context) {
	due, stop := n.Watch(topicVerdicts)
	defer stop()
	for {
		select {
		case <-due:
		case <-ctx.Done():
			return
		}
		verdicts, err := applyVerdicts(ctx, n.Ledger)
		if err != nil && ctx.Err() == nil && !errors.Is(err, ledger.ErrUnreachable) {
			n.opts.Log.Warn("cannot deal with a node that is away; trying again", "error", err)
		}
		for _, v := range verdicts {
			n.opts.Log.Warn("another node has not renewed its lease", "node", v.Name, "state", v.Due)
		}
	}
}

// adoptWebhookSecret makes the first node's secret every node's, so that a receiver can
// check a notice whichever of them sends it.
func (n *Node) adoptWebhookSecret(ctx context.Context) error {
	const kind = "webhook secret"
	if n.secretShared {
		return nil
	}
	own, err := n.opts.Root.WebhookSecret()
	if err != nil {
		return err
	}
	shared, err := n.Get(ctx, ownerFleet, kind)
	switch {
	case errors.Is(err, errNoKey):
		return nil
	case err != nil:
		return err
	case shared == nil:
		return n.Put(ctx, ownerFleet, kind, []byte(own)) // The next renewal sees whose came first.
	case string(shared) != own:
		if err := n.opts.Root.SetWebhookSecret(string(shared)); err != nil {
			return err
		}
		n.opts.Log.Info("the fleet's secret for signing webhooks has replaced this node's own", "file",
			n.opts.Root.WebhookSecretFile())
	}
	n.secretShared = true
	return nil
}
