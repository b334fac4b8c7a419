package conformance_test

import (
	"testing"

	"github.com/errand-run/errand/internal/testkit/realagent"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// causes has a part of the error for each fault and agent.
var causes = map[realagent.Fault]struct{ claude, codex, gemini, opencode string }{
	realagent.BadRequest:   {"a bad parameter", "a bad parameter", "a bad parameter", "a bad parameter"},
	realagent.Unauthorized: {"check its login", "check its login", "API key not valid", "Incorrect API key"},
	realagent.RateLimited:  {"rate limit", "429 Too Many Requests", "Too many requests", "Rate limit"},
	realagent.ServerError:  {"500", "high demand", "internal error", "The server had an error"},
	realagent.Dropped:      {"was lost", "stream disconnected", "terminated", "onnection"},
	// Neither Gemini nor opencode has a signal for this. errand infers it.
	realagent.Unfinished:  {"malformed response", "stream closed", "broke off", "keep breaking off"},
	realagent.ContextFull: {"too long", "context window", "token count exceeds", "exceeds model limit"},
}

func TestAModelsErrorFailsTheTaskWhateverCameBefore(t *testing.T) {
	t.Parallel()
	for fault, cause := range causes {
		want := map[string]string{
			"claude": cause.claude, "codex": cause.codex, "gemini": cause.gemini, "opencode": cause.opencode,
		}
		t.Run(string(fault), func(t *testing.T) {
			forEachAgent(t, func(tr *trial) {
				tr.script(realagent.Write(tr.inside("half"), "done\n").Saying("That fixes it."), realagent.Fail(fault))
				failed := tr.ends(tr.start("--check", "touch checked"), task.Failed)
				rig.Has(tr.t, failed.Error, want[tr.agent.Name])
				rig.Same(tr.t, "result", failed.Result(), "")
				rig.Same(tr.t, "the check's file", tr.read(tr.inside("checked")), "no file")
			})
		})
	}
}

func TestAnAnswerThatItsLengthLimitCutOffFailsTheTask(t *testing.T) {
	forEachAgent(t, func(tr *trial) {
		tr.script(realagent.Fail(realagent.LengthLimit))
		if tr.hidesLengthLimit {
			tr.succeeds() // Once this fails, the agent has gained a signal, and the manual is out of date.
			return
		}
		rig.Has(tr.t, tr.ends(tr.start(), task.Failed).Error, "token")
	})
}
