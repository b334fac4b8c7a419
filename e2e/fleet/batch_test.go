package fleet_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestABatchAndItsStandardInputReachAnotherNode(t *testing.T) {
	const token = "batch-secret-0123456789"
	f := newFleet(t)
	a, b := f.start("a", ""), f.start("b", "")
	a.Env = append(a.Env, "UNNAMED=callers-own", "API_TOKEN="+token)
	must(t, os.WriteFile(filepath.Join(f.dir, "list"), []byte("x\ny z\n"), 0o600))
	const line = "echo {} $(tr a-z A-Z) $TARGET ${UNNAMED-unset} $WHERE $(printf " + token + " | wc -c)"

	for on, want := range map[string]string{"a": "staging callers-own a 23", "b": "staging unset b 23"} {
		cmd := a.Command("run", "--each", "list", "--stdin", "--on", on, "--env", "TARGET=staging", "--", line)
		cmd.Stdin = strings.NewReader("piped-in")
		out, err := cmd.Output()
		must(t, err)
		last := b.Wait(strings.Fields(string(out))[1])
		rig.Same(t, "on "+on, last.Result(), "y z PIPED-IN "+want)
		rig.Same(t, "the batch", b.Wait(string(last.BatchID)).Result(), "2 of 2 succeeded")
		rig.Same(t, "a rerun through b", b.Wait(b.Start("tasks", "rerun", string(last.ID))).Result(), last.Result())
	}
	rig.Lacks(t, a.Stored(), token, "piped-in")
}
