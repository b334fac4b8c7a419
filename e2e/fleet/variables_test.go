package fleet_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestAFlowsVariablesReachAStepOnAnotherNodeAndNotTheDatabase(t *testing.T) {
	f := newFleet(t)
	a, b := f.start("a", ""), f.start("b", "")
	a.Env = append(a.Env, "CALLERS_TOKEN=caller-0123456789")
	const flow = `params.LOGIN = {required = true}
step = [
{id = "tag", run = 'printf "TAG=$WHERE\nAPI_TOKEN=made-%s\nAUTH=as $LOGIN" 0123456789 >> "$ERRAND_OUTPUT"'},
{id = "ship", needs = ["tag"], each = ["x"], run = '''
test -e go && echo "$WHERE $ERRAND_ITEM $TAG $API_TOKEN $AUTH $LOGIN" | tee shipped'''}]`
	must(t, os.WriteFile(filepath.Join(f.dir, "flow.toml"), []byte(flow), 0o600))
	id := a.Start("tasks", "flow", "run", "flow.toml", "--on", "a", "--param", "LOGIN=caller-0123456789")
	a.Wait(id)
	a.Run("gateway", "stop")
	f.touch("go")
	b.Run("tasks", "flow", "resume", id, "--on", "b", "--wait")
	rig.Same(t, "the step on b", f.lines("shipped"),
		[]string{"b x a made-0123456789 as caller-0123456789 caller-0123456789"})
	rig.Lacks(t, b.Stored(), "made-0123456789", "caller-0123456789")
}
