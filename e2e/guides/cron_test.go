package guides_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestMovingFromCronOrPueue(t *testing.T) {
	r := follow(t, "cron-and-pueue.md")
	// These stand in for the machine's crontab and desktop, which a test must leave alone.
	r.script(r.bin, "crontab", "cat <<'END'\n"+r.next("crontab")+"END")
	r.script(r.bin, "notify-send", `echo "$2" >> "$HOME/notifications"`)
	r.script(r.home, "backup.sh", "echo 412 files saved")
	job := func() api.Job { return rig.Decode[api.Job](t, r.Run("cron", "get", "./backup.sh")) }

	imported := r.runNext()
	rig.Has(t, imported, "Added 1 job, disabled", "errand cron enable "+job().ID.Short()+"\n")
	r.Run("cron", "add", "--name", "off", "--every", "1h", "--command", "true")
	r.Run("cron", "disable", "off")
	rig.Same(t, "the imported job is enabled", job().Enabled, false)
	rig.Same(t, "its overlaps", job().Overlap, task.OverlapAllow)
	rig.Same(t, "its missed runs", job().Missed, task.MissedSkip)

	rig.Has(t, r.runNext(), "02:30:00", "Wrote "+r.home)
	rig.Same(t, "the job is enabled", job().Enabled, true)
	rig.Same(t, "another job is enabled", rig.Decode[api.Job](t, r.Run("cron", "get", "off")).Enabled, false)

	r.Config(r.next("toml"))
	rig.Has(t, r.runNext(), "(by hand)  ok", "412 files saved")
	notifications, err := os.ReadFile(filepath.Join(r.home, "notifications"))
	if err != nil {
		t.Fatal(err)
	}
	rig.Has(t, string(notifications), "412 files saved")

	r.runNext()
	rig.Same(t, "its overlaps after the edit", job().Overlap, task.OverlapSkip)
	rig.Same(t, "its missed runs after the edit", job().Missed, task.MissedOnce)

	r.script(r.home, "convert.sh", `echo "$1" >> converted`)
	r.script(r.home, "upload.sh", "echo uploading $(cat converted)")
	rig.Has(t, r.runNext(), "uploading talk.mov demo.mov")
	talk, demo := r.succeeded("talk.mov"), r.succeeded("demo.mov")
	rig.Same(t, "their queues", []string{talk.Queue, demo.Queue}, []string{"video", "video"})
	rig.Same(t, "the conversions overlapped", demo.StartedAt.Time().Before(talk.EndedAt.Time()), false)

	r.Run("rm", "--runtime", "cli", "--status", "succeeded")
	rig.Has(t, r.Run("cron", "runs", "./backup.sh"), "412 files saved")
}
