package session

import (
	"testing"
	"time"

	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

func TestWhoIsToldOfAnEndedTask(t *testing.T) {
	var (
		work    = task.Task{Notify: task.DoneOnly}
		silent  = task.Task{Notify: task.Silent}
		command = task.Task{Notify: task.Silent, Runner: task.RunnerProcess, Kind: task.KindExec}
		image   = task.Task{Notify: task.Silent, Runner: task.RunnerMedia, Kind: task.KindImage}

		direct      = ledger.DeliveryRoute{Via: ledger.ViaDirect, Destination: "chat"}
		directAlone = ledger.DeliveryRoute{Via: ledger.ViaDirect}
		group       = ledger.DeliveryRoute{Via: ledger.ViaGroup, Destination: "chat"}
		agentAlone  = ledger.DeliveryRoute{Via: ledger.ViaSession}

		noted = endReport{ToInbox: true, Urgency: IfWaiting}
		shown = endReport{Delivery: task.Delivered, ToInbox: true, Urgency: IfWaiting, ToTranscript: true}
	)
	woken := func(hold time.Duration) endReport {
		return endReport{Delivery: task.DeliverySessionQueued, ToInbox: true, Urgency: AtOnce, HoldNotice: hold}
	}
	unread := func(status task.DeliveryStatus) endReport { return endReport{Delivery: status} }
	limited := func(status task.DeliveryStatus) endReport {
		return endReport{Delivery: status, ToInbox: true, AnnounceLimit: true}
	}
	for _, c := range []struct {
		name      string
		task      task.Task
		route     ledger.DeliveryRoute
		who       reader
		pastLimit bool
		want      endReport
	}{
		{"silent work", silent, group, chatAgent, false, endReport{}},
		{"silent work, past the limit", silent, group, chatAgent, true, endReport{}},
		{"silent work with a parent", silent, group, parentTask, false, noted},

		{"closed session", work, group, nobody, false, unread(task.DeliveryPending)},
		{"closed session, no destination", work, agentAlone, nobody, false, unread(task.DeliveryParentMissing)},
		{"closed session's command", command, group, nobody, false, unread(task.DeliveryNotApplicable)},

		{"past the limit", work, group, chatAgent, true, limited(task.DeliveryPending)},
		{"past the limit, no destination", work, agentAlone, chatAgent, true, limited(task.DeliverySessionQueued)},
		{"a command past the limit", command, group, chatAgent, true, limited(task.DeliveryNotApplicable)},
		{"a parent has no limit", work, agentAlone, parentTask, true, woken(0)},

		{"direct", work, direct, chatAgent, false, noted},
		{"direct, no destination", work, directAlone, chatAgent, false, shown},

		{"a group", work, group, chatAgent, false, woken(2 * time.Minute)},
		{"no destination", work, agentAlone, chatAgent, false, woken(0)},
		{"a parent", work, group, parentTask, false, woken(0)},
		{"a command", command, group, chatAgent, false, woken(0)},
		{"an image", image, group, chatAgent, false, woken(10 * time.Minute)},
		{"a parent's image", image, group, parentTask, false, woken(10 * time.Minute)},
	} {
		got := decideEndReport(c.task, c.route, c.who, c.pastLimit)
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}
