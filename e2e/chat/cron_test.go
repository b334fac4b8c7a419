package chat_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/task"
)

func TestAnAgentsJobsAnswerWhereTheyWereAskedFor(t *testing.T) {
	w := on(t, "slack")
	w.start(func(r request) reply {
		switch news := r.News(); {
		case len(r.Results()) > 0:
			return say("It is scheduled.")
		case strings.Contains(news, "water the plants"):
			return say("Time for the plants.")
		case strings.Contains(news, "remind me"):
			return call("cron", args{"action": "add", "at": "1s", "systemEvent": "water the plants"})
		case strings.Contains(news, "count"):
			return call("cron", args{"action": "add", "at": "1s", "command": "echo $((6 * 7)) sheep"})
		}
		return say("Hello.")
	}, "")
	thread := w.thread()
	w.write(w.ann, thread, "remind me")
	w.write(w.bob, w.bob.dm, "count")
	w.find(w.bob.dm, "waiting for approval")
	w.write(w.ann, w.ann.dm, "hi") // Now the main session has last heard from ann.
	w.find(w.ann.dm, "Hello.")
	w.Run("tasks", "approve", string(w.Find("the job's approval is open", func(t task.Task) bool { return t.ApprovalID != "" }).ID))
	w.find(thread, "Time for the plants.")
	w.find(w.bob.dm, "42 sheep")
	if got := w.in(w.ann.dm); len(got) != 1 {
		t.Errorf("ann got %+v", got)
	}
}

func TestAFlowAsksAndReportsInItsChat(t *testing.T) {
	w := on(t, "telegram")
	w.start(nil, "")
	const file = "goal = 'Ship'\n[[step]]\nid = 'a'\nrun = 'true'\n[[step]]\nid = 'ok'\nneeds = ['a']\napprove = 'Push it?'\n"
	if err := os.WriteFile(filepath.Join(w.Dir, "f.toml"), []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	w.Run("tasks", "flow", "run", "f.toml", "--channel", "telegram", "--to", w.ann.dm.To)
	w.fake.Press(w.ann.id, w.find(w.ann.dm, "Push it?"), "Approve")
	w.find(w.ann.dm, "2 steps: 2 succeeded")
}
