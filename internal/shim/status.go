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

// statusPublisher holds the attempt's status, publishes it in the run directory and tells
// followers of changes.
type statusPublisher struct {
	dir rundir.Dir

	mu        sync.Mutex
	status    rundir.Status
	progress  func() string // gives status.Progress; called only when it is published
	scheduled bool
	stopped   bool
	delay     time.Duration
	followers map[chan struct{}]rundir.Topic
	// waiting has a channel for each open approval, closed when it is answered.
	waiting map[string]chan struct{}
}

func newStatusPublisher(dir rundir.Dir) *statusPublisher {
	return &statusPublisher{
		dir:       dir,
		delay:     firstProgressDelay,
		followers: map[chan struct{}]rundir.Topic{},
		waiting:   map[string]chan struct{}{},
	}
}

// update changes the status, which is published shortly.
func (p *statusPublisher) update(change func(*rundir.Status)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.progress = nil
	change(&p.status)
	p.schedule()
}

// addHost notes a host that the work's sandbox has let through or refused.
func (p *statusPublisher) addHost(contact task.HostContact) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.status.Hosts = append(p.status.Hosts, contact)
	p.schedule()
}

// printed notes that the log has grown.
func (p *statusPublisher) printed(progress func() string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.progress = progress
	p.schedule()
	p.notify(rundir.TopicOutput)
}

// notifyOutput tells followers to look at the log.
func (p *statusPublisher) notifyOutput() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notify(rundir.TopicOutput)
}

func (p *statusPublisher) schedule() {
	p.status.At = now()
	if p.scheduled {
		return
	}
	p.scheduled = true
	time.AfterFunc(p.delay, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.scheduled = false
		p.publish()
	})
	p.delay = min(p.delay+firstProgressDelay, lastProgressDelay)
}

// stop drops the status that is yet to be published, for an attempt that has ended.
func (p *statusPublisher) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
}

func (p *statusPublisher) publish() {
	if p.stopped {
		return
	}
	if p.progress != nil {
		p.status.Progress = p.progress()
	}
	if p.dir.WriteStatus(p.status) != nil {
		p.schedule() // The disk is full. An open approval must show once it is not.
		return
	}
	p.notify(rundir.TopicStatus)
}

func (p *statusPublisher) snapshot() rundir.Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	status := p.status
	status.Approvals = slices.Clone(status.Approvals)
	return status
}

// follow signals on changed now, and whenever the topic changes until stop.
func (p *statusPublisher) follow(topic rundir.Topic, changed chan struct{}) (stop func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.followers[changed] = topic
	changed <- struct{}{}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.followers, changed)
	}
}

func (p *statusPublisher) notify(topic rundir.Topic) {
	for changed, followed := range p.followers {
		if followed == topic {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	}
}

// maxOpenApprovals bounds what an agent can put before a person at once.
const maxOpenApprovals = 64

// ask publishes a request under the id that name gives its number. The channel
// is closed when it has an answer. ok is false if too many are open.
func (p *statusPublisher) ask(
	approval task.Approval, name func(n int) string,
) (id string, answered <-chan struct{}, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) >= maxOpenApprovals {
		return "", nil, false
	}
	approval.ID = name(len(p.status.Approvals) + 1)
	p.status.Approvals = append(p.status.Approvals, approval)
	p.waiting[approval.ID] = make(chan struct{})
	p.publish()
	return approval.ID, p.waiting[approval.ID], true
}

// answer settles a request, unless it has an answer already, and returns the
// answer that stands.
func (p *statusPublisher) answer(answer task.Approval) task.Approval {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.status.Approvals, func(a task.Approval) bool { return a.ID == answer.ID })
	if i < 0 {
		return task.Approval{}
	}
	if answered, open := p.waiting[answer.ID]; open {
		p.status.Approvals[i].Decision, p.status.Approvals[i].Reason = answer.Decision, answer.Reason
		delete(p.waiting, answer.ID)
		close(answered)
		p.publish()
	}
	return p.status.Approvals[i]
}
