package cron_test

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestTheModelTheEffortAndReadOnlyReachTheRequestFromEachDoor(t *testing.T) {
	w := start(t)
	flags := func(model string) []string {
		return []string{
			"--acp", "fake", "--model", " " + model + " ", "--effort", "high\n", "--read-only", "-m", "say hi",
		}
	}
	spawned := w.Start(append([]string{"spawn"}, flags("by-spawn")...)...)
	w.Wait(spawned)
	w.Wait(w.Start("tasks", "rerun", spawned))

	w.add(append([]string{"--name", "j", "--cron", "@yearly"}, flags("by-job")...)...)
	w.Try("cron", "run", "j", "--wait")

	w.write("f.toml", "[[step]]\nid = 'a'\nacp = 'fake'\nprompt = 'say hi'\n"+
		"model = 'by-step '\neffort = 'high'\nread_only = true")
	w.Try("tasks", "flow", "run", "--wait", "f.toml")

	w.Run("gateway", "stop")
	stored := w.Stored()
	for model, requests := range map[string]int{"by-spawn": 2, "by-job": 1, "by-step": 1} {
		n := strings.Count(stored, `"readOnly":true,"model":"`+model+`","effort":"high"`)
		if n < requests {
			t.Errorf("%d requests have the model %s, want %d", n, model, requests)
		}
	}
}

func TestAnEditKeepsAJobsModelUnlessTheAgentChanges(t *testing.T) {
	w := start(t)
	type settings struct {
		Model, Effort string
		ReadOnly      bool
	}
	edit := func(args ...string) settings {
		w.Run(append([]string{"cron", "edit", "j"}, args...)...)
		p := w.job("j").Payload
		return settings{p.Model, p.Effort, p.ReadOnly}
	}
	w.add("--name", "j", "--every", "1d", "--acp", "fake", "-m", "hi", "--model", "m", "--thinking", "low",
		"--read-only")
	rig.Has(t, w.Run("cron", "show", "j"), "model:", "effort:", "readOnly:")
	rig.Same(t, "a new prompt", edit("-m", "hello"), settings{"m", "low", true})
	rig.Same(t, "a new effort", edit("--effort", "high"), settings{"m", "high", true})
	rig.Has(t, w.Try("cron", "edit", "j", "--approve", "all").Stderr, "read-only")
	rig.Same(t, "cleared", edit("--clear-effort", "--clear-read-only"), settings{Model: "m"})
	rig.Same(t, "a command", edit("--command", "true"), settings{})
	rig.Same(t, "its kind", w.job("j").Payload.Kind, task.PayloadCommand)
}

func TestAModelOrReadOnlyIsRefusedWhereItMeansNothing(t *testing.T) {
	w := start(t)
	for _, c := range []struct{ line, want string }{
		{"spawn --read-only hi", "only a coding agent can be made read-only"},
		{"spawn --acp fake --read-only --approve all hi", "cannot be all"},
		{"spawn --acp fake --model " + strings.Repeat("m", 257) + " hi", "over the limit"},
		{"spawn --acp fake --effort a\x1bb hi", "control character"},
		{"cron add --every 1d --command true --model m", "gives an agent a --message"},
		{"cron add --every 1d --system-event hi --effort low", "gives an agent a --message"},
		{"cron add --every 1d --command true --read-only", "only a coding agent"},
	} {
		result := w.Try(strings.Fields(c.line)...)
		rig.Same(t, "the exit code of "+c.line, result.Code, 1)
		rig.Has(t, result.Stderr, c.want)
	}
	rig.Same(t, "tasks", len(w.Tasks()), 0)
}
