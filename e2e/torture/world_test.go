package torture_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// patience is how long errand has to finish once it is left in peace. A notice that has
// failed often waits a minute for its next try.
const patience = 3 * time.Minute

const settings = `exec = "allow"
[gateway]
max_running = 12
[tasks]
lost_after = "300ms"
sweep_every = "300ms"
session_idle = "200ms"
`

// queues has the limit of each.
var queues = map[string]int{"lock": 1, "pair": 2, deliveryQueue: 2}

const deliveryQueue = "deliveries"

// world is an installation, and the world around it.
type world struct {
	*rig.Rig
	receivers
	root    home.Root
	client  *client.Client
	journal *os.File
	serial  atomic.Int64
	// underway has the time at which each user began to wait, by the name of the work.
	underway sync.Map

	repositories repositories
	webhookJob   api.Job
	// machine is only set if there are to be reboots.
	machine machine
}

func newWorld(r *rig.Rig) *world {
	s := &world{Rig: r, root: home.Root(r.Root)}
	var err error
	s.journal, err = os.OpenFile(s.file("journal"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	must(s.T, err)
	s.T.Cleanup(func() { _ = s.journal.Close() })
	must(s.T, os.WriteFile(s.file("work"), []byte(work), 0o600))
	s.sh(s.Dir, "touch private; mkdir box")
	s.repositories.checkLine = "sleep 0.05; sh check"
	_, agent := s.Model(model.OpenAI, s.think, fakemodel.Unrecorded())
	s.Config(agent + settings + s.openReceivers())
	s.client = client.New("", "", client.WithLocator(s.locate))
	return s
}

// prepare makes the queues and the job that takes deliveries. It needs a gateway.
func (s *world) prepare(ctx context.Context) {
	for name, limit := range queues {
		_, err := s.client.SetQueue(ctx, api.SetQueue{Name: name, Max: limit})
		must(s.T, err)
		must(s.T, os.MkdirAll(s.file("places/"+name), 0o700))
		for place := range limit {
			must(s.T, os.WriteFile(s.file(fmt.Sprint("places/", name, "/", place)), nil, 0o600))
		}
	}
	s.webhookJob = s.addTriggeredJob(ctx, task.ScheduleWebhook, deliveryQueue, `. "$ERRAND_PAYLOAD"`)
}

func (s *world) file(name string) string { return filepath.Join(s.Dir, name) }

// locate waits for a gateway, and starts none.
func (s *world) locate(ctx context.Context) (client.Endpoint, error) {
	for ctx.Err() == nil {
		g, _ := s.root.Gateway()
		if g != nil && g.URL != "" {
			token, err := s.root.Token()
			return client.Endpoint{URL: g.URL, Token: token}, err
		}
		pause(ctx, 10*time.Millisecond)
	}
	return client.Endpoint{}, ctx.Err()
}

// watch notes each end that the gateway announces, until ctx ends.
func (s *world) watch(ctx context.Context) {
	var last int64
	retry(ctx, func() error {
		return s.client.Events(ctx, api.EventQuery{After: new(last)}, func(e task.Event) error {
			last = e.ID
			if e.Status.Terminal() {
				s.note(entry{What: seen, ID: e.TaskID, Status: e.Status})
			}
			return nil
		})
	})
}

// settle waits until errand has nothing left to do. What it has not done when ctx ends
// is for the checker to name.
func (s *world) settle(ctx context.Context) {
	busy := func(t task.Task) bool { return t.Status.Active() || t.Delivery == task.DeliveryPending }
	for ctx.Err() == nil && slices.ContainsFunc(s.Tasks(), busy) {
		pause(ctx, 100*time.Millisecond)
	}
	// A look at a worktree repeats a save that a full disk has failed.
	for _, t := range s.Tasks() {
		if t.Worktree != nil && t.Worktree.State == task.WorktreeUnsaved {
			s.Try("tasks", "diff", "--stat", string(t.ID))
		}
	}
	// A shim exits just after its work, and a kept agent after its idle time.
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	for ctx.Err() == nil && (slices.ContainsFunc(s.Tasks(), awaitsUpkeep) || len(s.others()) > 0) {
		pause(ctx, 20*time.Millisecond)
	}
}

// awaitsUpkeep reports whether the gateway has yet to save or remove the worktree of a task that has ended.
// Its processes do not show that, since it has none between two git commands.
func awaitsUpkeep(t task.Task) bool {
	if t.Worktree == nil || t.Worktree.Removed {
		return false
	}
	due := []task.WorktreeState{task.WorktreeActive, task.WorktreeLanded, task.WorktreeDiscarded}
	return slices.Contains(due, t.Worktree.State)
}

// others describes the installation's processes, less its gateway.
func (s *world) others() (lines []string) {
	g, err := s.root.Gateway()
	must(s.T, err)
	all := s.Processes()
	if s.machine != (machine{}) {
		all = s.machine.processes() // These include what runs in a sandbox.
	}
	for _, p := range all {
		if g == nil || p.PID != g.PID {
			lines = append(lines, describe(p))
		}
	}
	return lines
}

func describe(p proc.Process) string {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.PID)) // It may have just gone.
	return fmt.Sprintf("%d %sof task %q", p.PID, strings.ReplaceAll(string(line), "\x00", " "),
		p.Getenv("ERRAND_TASK_ID"))
}

// retry repeats a request until it is granted or ctx ends, as one must with a gateway
// whose disk is full.
func retry(ctx context.Context, request func() error) (granted bool) {
	for ctx.Err() == nil {
		if request() == nil {
			return true
		}
		pause(ctx, 50*time.Millisecond)
	}
	return false
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// check is must for any goroutine.
func (s *world) check(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Error(err)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
