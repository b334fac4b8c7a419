package gateway

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/cron"
	"github.com/errand-run/errand/internal/delivery"
	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/command"
	"github.com/errand-run/errand/internal/external/channel/webhook"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/gateway/backup"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/session/inbound"
	"github.com/errand-run/errand/internal/session/wake"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// recordBoot makes the @reboot jobs due after a boot. If it cannot yet, as on a full disk, it keeps trying.
func (w *wiring) recordBoot(ctx context.Context, group *errgroup.Group, log *slog.Logger) {
	started := w.Ledger.Now()
	record := func() error { return w.Cron.RecordBoot(ctx, proc.BootID(), started) }
	err := record()
	if err == nil {
		return
	}
	log.Warn("cannot tell whether the @reboot jobs are due; trying again", "error", err)
	group.Go(func() error {
		backoff := pace.Backoff{First: 50 * time.Millisecond, Max: 2 * time.Second}
		for pace.Sleep(ctx, backoff.Next()) {
			if record() == nil {
				break
			}
		}
		return nil
	})
}

// startLoops starts all that a gateway does unasked. They end with ctx.
func (w *wiring) startLoops(ctx context.Context, group *errgroup.Group, webhookSecret string, log *slog.Logger) {
	w.recordBoot(ctx, group, log)
	scheduler := &cron.Scheduler{Jobs: w.Cron, OnDuty: func() bool { return w.has(fleet.DutyCron) }, Log: log}
	sessions := &wake.Loop{
		Ledger: w.Ledger, Root: w.Root, Config: w.Config, Secrets: w.Secrets, DefaultRoute: w.DefaultRoute, Has: w.has,
		Log:  log,
		Turn: func(key string) { w.Agents.Run(key, "") },
	}
	for _, run := range []func(context.Context){
		w.outbox(webhookSecret, log).Run, scheduler.Run, sessions.Run, w.listenToChats, w.releaseMemory,
	} {
		group.Go(func() error { run(ctx); return nil })
	}
	group.Go(func() error { w.pruneReceived(ctx, log); return nil })
	group.Go(func() error { return w.Engine.Run(ctx) })
	group.Go(func() error {
		w.Checkouts.Run(ctx, func() time.Duration { return w.Config().Tasks.SweepEvery.Duration })
		return nil
	})
	if w.node == nil {
		daily := &backup.Daily{
			Root: w.Root, Ledger: w.Ledger, Log: log,
			Period: func() time.Duration { return w.Config().Tasks.SweepEvery.Duration },
		}
		group.Go(func() error { daily.Run(ctx); return nil })
	} else {
		group.Go(func() error {
			return w.node.Run(ctx, func(ctx context.Context) error {
				_, err := w.Engine.Sweep(ctx, false)
				return err
			})
		})
	}
}

// pruneReceived deletes the old files from chats every hour. Each node of a fleet has its own.
func (w *wiring) pruneReceived(ctx context.Context, log *slog.Logger) {
	for goOn := true; goOn; goOn = pace.Sleep(ctx, time.Hour) {
		if err := inbound.PruneFiles(w.Root, w.Config(), time.Now()); err != nil {
			log.Warn("cannot delete some old files that were sent in chats", "error", err)
		}
	}
}

// releaseMemory gives back what a burst of work has left free, once the ledger is quiet. The
// runtime would keep that for minutes.
func (w *wiring) releaseMemory(ctx context.Context) {
	const quiet = 15 * time.Second
	worked, stop := w.Ledger.Watch(ledger.TopicEvents)
	defer stop()
	for pace.Sleep(ctx, quiet) {
		select {
		case <-worked:
			continue
		default:
			debug.FreeOSMemory()
		}
		select {
		case <-worked:
		case <-ctx.Done():
		}
	}
}

func (w *wiring) listenToChats(ctx context.Context) {
	w.ListenToChats(ctx, func(a config.Account) bool { return w.has(fleet.DutyOfAccount(a.Channel, a.ID)) })
}

func (w *wiring) outbox(generated string, log *slog.Logger) *delivery.Outbox {
	senders := map[string]channel.Sender{
		task.ChannelWebhook: webhook.New(func() (string, error) {
			if w.node == nil {
				return WebhookSecret(w.Config(), generated)
			}
			shared, err := w.Root.WebhookSecret() // The fleet's replaces the node's own.
			if err != nil {
				return "", err
			}
			return WebhookSecret(w.Config(), shared)
		}),
		task.ChannelCommand: command.Sender{
			Argv: func() []string { return w.Config().Notify.Command },
			Env:  func() []string { return notifyEnviron(w.Root, w.Config()) },
		},
	}
	for _, name := range config.ChannelNames() {
		senders[name] = w.Chats
	}
	return &delivery.Outbox{
		Ledger:  w.Ledger,
		Senders: senders,
		Address: w.Files.Address,
		Fetch:   w.Files.Fetch,
		Has:     w.has,
		Secrets: w.Secrets,
		Log:     log,
	}
}

// WebhookSecret returns the secret that the config names, or else the generated one.
func WebhookSecret(settings *config.Config, generated string) (string, error) {
	name := settings.Webhook.SecretEnv
	if name == "" {
		return generated, nil
	}
	value := strings.TrimSpace(settings.Getenv(name))
	if value == "" {
		return "", fmt.Errorf("webhook.secret_env names %s, which is not set; set it in errand.env", name)
	}
	if err := webhook.CheckSecret(value); err != nil {
		return "", fmt.Errorf("the secret in %s cannot sign webhooks: %w", name, err)
	}
	return value, nil
}
