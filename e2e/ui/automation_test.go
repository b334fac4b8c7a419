package ui_test

import (
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
)

const release = `goal = "Release the shop"
[[step]]
id = "build"
run = "until [ -e built ]; do sleep 0.05; done"
[[step]]
id = "lint"
needs = ["build"]
run = "echo no findings"
[[step]]
id = "test"
needs = ["build"]
run = "[ -e mended ] || { echo 2 tests failed; exit 1; }"
[[step]]
id = "sign-off"
needs = ["lint", "test"]
approve = "Release it?"
[[step]]
id = "deploy"
needs = ["sign-off"]
run = "sleep 600"
`

func TestAFlowIsALiveGraph(t *testing.T) {
	atBothWidths(t, func(t *testing.T, w world) {
		w.write("release.toml", release)
		w.open("/ui/flows")
		id := w.Start("tasks", "flow", "run", "release.toml")
		w.press("#f-"+id+" a", "Release the shop")
		w.at("/ui/flows/" + id)
		states := func(want string) {
			t.Helper()
			w.until(js(`[...document.querySelectorAll('.step .status')].map(s => s.textContent.trim()).join() === %s`,
				want))
		}
		states("Running,Pending,Pending,Pending,Pending")
		w.touch("built")
		states("Succeeded,Succeeded,Failed,Skipped,Skipped")
		rig.Same(t, "the edges that touch both of their steps",
			eval[int](w.tab, `[...document.querySelectorAll('.graph [data-from]')].filter(edge =>
			[[edge.dataset.from, 0], [edge.dataset.to, edge.getTotalLength()]].every(([id, along]) => {
				const at = edge.getPointAtLength(along).matrixTransform(edge.getScreenCTM())
				const box = document.getElementById(id).getBoundingClientRect()
				return at.x > box.left - 1 && at.x < box.right + 1 && at.y > box.top - 1 && at.y < box.bottom + 1
			})).length`), 5)

		w.touch("mended")
		w.press("#resume", "")
		states("Reused,Reused,Succeeded,Waiting,Pending")
		w.at("/ui/flows/")
		w.inspect("flow")
		w.press(".step a", "sign-off")
		w.at("/ui/tasks/")
		w.press("#head button", "Approve")
		w.sees("#head .status", "Succeeded")
		w.open("/ui/flows")
		w.sees("#flows", "Running", "Failed")
		w.inspect("flows")
		w.press("#flows button", "Cancel")
		w.sees("#flows", "Cancelled")
	})
}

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
