package ui_test

import (
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestCronJobs(t *testing.T) {
	atBothWidths(t, func(t *testing.T, w world) {
		w.open("/ui/cron")
		add := func(name, command string, schedule ...string) string {
			return string(rig.Decode[api.Job](t,
				w.Run(append([]string{"cron", "add", "--json", "--name", name, "--command", command}, schedule...)...)).
				ID)
		}
		backup := add("Back up the database", "echo wrote shop.dump", "--every", "6h")
		report := add("Yearly report "+markup, "echo no such table; exit 1", "--cron", "0 7 1 1 *", "--tz",
			"Europe/Berlin")
		w.sees("#j-"+backup, "every 6h", "Next in 5h", "Idle")

		w.press("#j-"+backup+" button", "Run now")
		w.sees("#j-" + backup + " .recent .succeeded")
		w.press("#j-"+report+" button", "Run now")
		w.sees("#j-"+report, "Failed", "no such table", markup)
		w.press("#j-"+backup+" button", "Disable")
		w.sees("#j-"+backup, "Disabled", "No next run")
		enabled := func() bool { return rig.Decode[api.Job](t, w.Run("cron", "show", backup, "--json")).Enabled }
		rig.Same(t, "it is enabled", enabled(), false)
		w.inspect("cron")
		w.press("#j-"+backup+" button", "Enable")
		w.sees("#j-"+backup, "Next")
		rig.Same(t, "it is enabled", enabled(), true)

		w.press("#j-"+backup+" .title", "")
		w.at("/ui/cron/" + backup)
		w.sees("#runs", "Succeeded", "wrote shop.dump")
		w.inspect("job")
		w.press("#runs a", "")
		w.sees("#log", "wrote shop.dump")
		w.press("#facts a", backup[:8])
		w.at("/ui/cron/" + backup)
	})
}
