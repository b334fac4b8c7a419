package shim

import (
	"slices"
	"sync"
	"time"

	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/task"
)

// Each published status costs the gateway a commit, so progress is paced: soon
// after a change at first, and slower as a run goes on.
const (
	firstProgressDelay = 250 * time.Millisecond
	lastProgressDelay  = 2 * time.Second
)

// board holds the attempt's status, publishes it in the run directory and tells
// followers of changes.
type board struct {
	dir rundir.Dir

	mu        sync.Mutex
	status    rundir.Status
	progress  func() string // gives status.Progress; called only when it is published
	scheduled bool
	delay     time.Duration
	followers map[chan struct{}]rundir.Topic
	// waiting has a channel for each open approval, closed when it is answered.
	waiting map[string]chan struct{}
}

func newBoard(dir rundir.Dir) *board {
	return &board{
		dir:       dir,
		delay:     firstProgressDelay,
		followers: map[chan struct{}]rundir.Topic{},
		waiting:   map[string]chan struct{}{},
	}
}

// update changes the status, which is published shortly.
func (b *board) update(change func(*rundir.Status)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.progress = nil
	change(&b.status)
	b.schedule()
}

// printed notes that the log has grown.
func (b *board) printed(progress func() string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.progress = progress
	b.schedule()
	b.ring(rundir.TopicOutput)
}

// ringOutput tells followers to look at the log.
func (b *board) ringOutput() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ring(rundir.TopicOutput)
}

func (b *board) schedule() {
	b.status.At = now()
	if b.scheduled {
		return
	}
	b.scheduled = true
	time.AfterFunc(b.delay, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.scheduled = false
		b.publish()
	})
	b.delay = min(b.delay+firstProgressDelay, lastProgressDelay)
}

func (b *board) publish() {
	if b.progress != nil {
		b.status.Progress = b.progress()
	}
	if b.dir.WriteStatus(b.status) != nil {
		b.schedule() // The disk is full. An open approval must show once it is not.
		return
	}
	b.ring(rundir.TopicStatus)
}

func (b *board) snapshot() rundir.Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	status := b.status
	status.Approvals = slices.Clone(status.Approvals)
	return status
}

// follow makes bell ring now, and whenever the topic changes until stop.
func (b *board) follow(topic rundir.Topic, bell chan struct{}) (stop func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.followers[bell] = topic
	bell <- struct{}{}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.followers, bell)
	}
}

func (b *board) ring(topic rundir.Topic) {
	for bell, followed := range b.followers {
		if followed == topic {
			select {
			case bell <- struct{}{}:
			default:
			}
		}
	}
}

// maxOpenApprovals bounds what an agent can put before a person at once.
const maxOpenApprovals = 64

// ask publishes a request under the id that name gives its number. The channel
// is closed when it has an answer. ok is false if too many are open.
func (b *board) ask(approval task.Approval, name func(n int) string) (id string, answered <-chan struct{}, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) >= maxOpenApprovals {
		return "", nil, false
	}
	approval.ID = name(len(b.status.Approvals) + 1)
	b.status.Approvals = append(b.status.Approvals, approval)
	b.waiting[approval.ID] = make(chan struct{})
	b.publish()
	return approval.ID, b.waiting[approval.ID], true
}

// answer settles a request, unless it has an answer already, and returns the
// answer that stands.
func (b *board) answer(answer task.Approval) task.Approval {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.IndexFunc(b.status.Approvals, func(a task.Approval) bool { return a.ID == answer.ID })
	if i < 0 {
		return task.Approval{}
	}
	if answered, open := b.waiting[answer.ID]; open {
		b.status.Approvals[i].Decision, b.status.Approvals[i].Reason = answer.Decision, answer.Reason
		delete(b.waiting, answer.ID)
		close(answered)
		b.publish()
	}
	return b.status.Approvals[i]
}
