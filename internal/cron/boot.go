package cron

import (
	"context"
	"strings"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

func isReboot(expr string) bool { return strings.EqualFold(strings.TrimSpace(expr), "@reboot") }

// RecordBoot is called as a gateway starts. If the machine has booted since the last one did, the jobs
// that wait for that become due. One transaction does both, so they run once for each boot.
// A job that was added after the gateway started waits for the next one.
func (c *Jobs) RecordBoot(ctx context.Context, bootID string, started task.Time) error {
	node := c.Ledger.Node()
	last, isKnown, err := sqldb.First(ctx, c.Ledger.Reader, sqldb.OneText[string],
		`SELECT boot_id FROM cron_boots WHERE node = $1`, node)
	if err != nil || last == bootID {
		return err
	}
	return c.Ledger.Write(ctx, func(ctx context.Context, tx *ledger.Tx) error {
		_, err := tx.Exec(ctx, `INSERT INTO cron_boots (node, boot_id) VALUES ($1, $2)
			ON CONFLICT (node) DO UPDATE SET boot_id = $2`, node, bootID)
		if err != nil || !isKnown { // A node that joins a fleet has not rebooted.
			return err
		}
		jobs, err := selectJobs(ctx, tx.Reader, `WHERE enabled = 1 AND due_at = $1`, ledger.Never)
		if err != nil {
			return err
		}
		for _, before := range jobs {
			isForThisBoot := before.Schedule.Kind == task.ScheduleBoot && before.CreatedAt <= started
			if !isForThisBoot || !c.Admission.MayRunHere(before.On) {
				continue
			}
			j := before
			j.dueAt = tx.Now
			if err := saveJob(ctx, tx, before, j); err != nil {
				return err
			}
		}
		return nil
	})
}
