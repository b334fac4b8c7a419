package torture_test

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/errand-run/errand/task"
)

// rule is a part of the promise. The checker shares no logic with errand: it takes from
// it only the types in which the ledger is printed.
type rule string

const (
	missing      rule = "an accepted task is missing"
	twice        rule = "something happened twice"
	changed      rule = "a terminal status changed"
	falseOutcome rule = "an outcome is false"
	unsent       rule = "a result was not sent"
	processLeft  rule = "a process was left"
	overLimit    rule = "a queue was over its limit"
	lostEdit     rule = "an edit was lost"
	brokenTarget rule = "a target branch fails its check"
	unconfined   rule = "work ran outside its sandbox"
)

type violation struct {
	rule   rule
	detail string
}

// fact is an entry with its place in the journal.
type fact struct {
	entry
	place int
}

type topic struct {
	what    what
	subject string // a name or a task's id
}

type checker struct {
	facts        map[topic][]fact
	tasks        map[task.ID]task.Task
	children     map[string][]task.Task // of a task, a flow or a job
	repositories map[string]repository
	violations   []violation
}

func judge(e evidence) []violation {
	c := &checker{
		facts: map[topic][]fact{}, tasks: map[task.ID]task.Task{}, children: map[string][]task.Task{},
		repositories: e.repositories,
	}
	for place, line := range e.journal {
		about := topic{line.What, cmp.Or(line.Name, string(line.ID))}
		c.facts[about] = append(c.facts[about], fact{line, place})
	}
	for _, t := range e.ledger {
		c.tasks[t.ID] = t
		parent := cmp.Or(string(t.ParentTaskID), t.SourceID, string(t.ParentFlowID))
		if parent != string(t.ID) {
			c.children[parent] = append(c.children[parent], t)
		}
		c.final(t)
	}
	for place, line := range e.journal {
		switch line.What {
		case asked:
			c.request(fact{line, place})
		case scheduled:
			c.job(line)
		case bootJobAdded:
			c.bootJob(line)
		case crowded:
			c.find(overLimit, "%s began while other work had every place in the queue %s", line.Name, line.Text)
		case began:
			if _, known := c.tasks[task.ID(line.Name)]; !known && !strings.HasPrefix(line.Name, "w") {
				c.find(missing, "cron run %s ran, and has no record", line.Name)
			}
		default:
		}
	}
	for dir, r := range e.repositories {
		c.target(dir, r)
	}
	for _, p := range e.processes {
		c.find(processLeft, "%s", p)
	}
	return c.violations
}

func (c *checker) find(broken rule, format string, args ...any) {
	c.violations = append(c.violations, violation{broken, fmt.Sprintf(format, args...)})
}

func (c *checker) about(subject string, kinds ...what) (facts []fact) {
	for _, w := range kinds {
		facts = append(facts, c.facts[topic{w, subject}]...)
	}
	return facts
}

func (c *checker) has(subject string, w what) bool { return len(c.about(subject, w)) > 0 }

// count returns how often a fault struck between two places in the journal.
func (c *checker) count(fault what, from, to int) int {
	before := func(place int) int {
		n, _ := slices.BinarySearchFunc(c.facts[topic{fault, ""}], place, func(f fact, place int) int {
			return cmp.Compare(f.place, place)
		})
		return n
	}
	return max(0, before(to)-before(from))
}

// fullDisk has git's own words too, which are all that errand has if the space is back when it looks.
var fullDisk = regexp.MustCompile(`(?i)is full|no space left|out of diskspace|unable to write`)

// blamesFullDisk reports whether a task has failed for a full disk, which there was since a place in the journal.
func (c *checker) blamesFullDisk(t task.Task, since int) bool {
	wasFull := c.count(diskFilled, 0, c.knownOver(t)) > c.count(diskFreed, 0, since)
	return t.Status == task.Failed && wasFull && fullDisk.MatchString(t.Error)
}

// askedAt returns the place where some work, or what it is a part of, was asked for. A job's runs have none.
func (c *checker) askedAt(name string) int {
	whole, _, _ := strings.Cut(name, ".")
	for _, ask := range c.about(whole, asked) {
		return ask.place
	}
	return 0
}

// knownOver returns the place where anyone first heard that a task had ended.
func (c *checker) knownOver(t task.Task) int {
	first := 1 << 30
	for _, f := range c.about(string(t.ID), seen, delivered) {
		first = min(first, f.place)
	}
	return first
}

// final checks that a task has ended, and in the one way that everyone was told.
func (c *checker) final(t task.Task) {
	told := c.about(string(t.ID), seen, delivered)
	if !t.InBatch() { // Its label is the batch's.
		told = append(told, c.about(t.Label, delivered)...)
	}
	i := slices.IndexFunc(told, func(f fact) bool { return f.Status != t.Status })
	if i >= 0 {
		c.find(changed, "task %s was %s, and is %s", t.ID, told[i].Status, t.Status)
	} else if t.Status.Active() {
		c.find(missing, "task %s (%s) is still %s, waiting for %q", t.ID, t.Text, t.Status, t.WaitingFor)
	}
}

// sent checks that a receiver took a task's result, and could tell any repeat.
func (c *checker) sent(name string, t task.Task) {
	notices := c.about(string(t.ID), delivered)
	if len(notices) == 0 && !c.has(name, delivered) {
		c.find(unsent, "no receiver has the result of %s, task %s, whose delivery is %s", name, t.ID, t.Delivery)
	}
	if slices.ContainsFunc(notices, func(f fact) bool { return f.Text != notices[0].Text }) {
		c.find(twice, "the result of %s was sent under two ids", name)
	}
}

func (c *checker) request(ask fact) {
	if ask.Plan.Kind == delivery {
		c.delivery(ask)
		return
	}
	t, found := c.tasks[ask.ID]
	if !found {
		c.find(missing, "%s, task %s, is not in the ledger (accepted: %t)", ask.Name, ask.ID,
			c.has(string(ask.ID), accepted))
		return
	}
	if t.Status.Active() {
		return
	}
	c.sent(ask.Name, t)
	mayCancel := c.has(ask.Name, cancelled)
	switch ask.Plan.Kind {
	case flow:
		c.flow(ask.Name, t, mayCancel)
	case subagent:
		c.agents(ask, t, mayCancel)
	case batch:
		c.batch(ask, t, mayCancel)
	case edit:
		c.process(ask.Name, t, ask.Plan, mayCancel)
		c.worktree(ask, t)
	default:
		c.process(ask.Name, t, ask.Plan, mayCancel)
	}
}

// process holds the record of a command or an ACP run against what its work wrote down.
func (c *checker) process(name string, t task.Task, p plan, mayCancel bool) {
	begins, ends, since := c.about(name, began), c.about(name, ended), c.askedAt(name)
	if len(begins) > 0 {
		since = begins[0].place
	}
	kills := max(len(c.about(name, shimKilled)), len(c.about(string(t.ID), shimKilled))) +
		c.count(rebooted, since, c.knownOver(t))
	failures := kills + len(slices.DeleteFunc(slices.Clone(ends), func(f fact) bool { return f.Code == 0 }))
	allowed := 1 + min(p.Retries, failures)
	if len(begins) > allowed {
		c.find(twice, "%s ran %d times, and was to run at most %d", name, len(begins), allowed)
		return
	}
	c.quietAfter(name, t)
	if p.Sandbox && slices.ContainsFunc(begins, func(f fact) bool { return f.Text != "confined" }) {
		c.find(unconfined, "%s, task %s, could see the user's files", name, t.ID)
	}
	// A checkout and a sandbox take space, so the manual lets them fail when there is none.
	if (p.Kind == edit || p.Sandbox) && c.blamesFullDisk(t, c.askedAt(name)) {
		return
	}
	approvals := c.about(name, approved)
	if p.Kind == gated && len(begins) > 0 && !mayCancel &&
		(len(approvals) == 0 || begins[0].place < approvals[0].place) {
		c.find(falseOutcome, "%s went ahead before it was approved", name)
	}

	var last fact
	if len(ends) > 0 {
		last = ends[len(ends)-1]
	}
	var holds bool
	switch t.Status {
	case task.Succeeded, task.Failed:
		holds = len(ends) > 0 && (last.Code == 0) == (t.Status == task.Succeeded)
		if t.Runtime != task.ACP {
			holds = holds && t.ExitCode != nil && *t.ExitCode == last.Code
		}
		// The others' results are read from the log, of which a full disk may drop a part.
		if p.Kind == command {
			holds = holds && t.Result() == last.Text
		}
	case task.Lost:
		holds = kills > 0
	case task.Cancelled:
		holds = mayCancel
	case task.TimedOut:
		holds = p.Kind == overtime
	default:
		return
	}
	if !holds {
		c.find(falseOutcome,
			"%s, task %s, is %s (result %q, error %q), but began %d times, last ended with %d %q, and lost %d shims",
			name, t.ID, t.Status, t.Result(), t.Error, len(begins), last.Code, last.Text, kills)
	}
}

// quietAfter checks that the work did nothing once its task was known to have ended.
func (c *checker) quietAfter(name string, t task.Task) {
	if slices.ContainsFunc(c.about(name, began, ended), func(f fact) bool { return f.place > c.knownOver(t) }) {
		c.find(processLeft, "%s went on after task %s was %s", name, t.ID, t.Status)
	}
}

func (c *checker) flow(name string, lead task.Task, mayCancel bool) {
	steps := map[string]task.Task{}
	for _, t := range c.children[string(lead.ID)] {
		steps[nameIn(t.Text)] = t
	}
	n := len(c.children[string(lead.ID)])
	if n != len(needs) {
		c.find(map[bool]rule{true: twice, false: missing}[n > len(needs)], "flow %s has %d steps", name, n)
		return
	}
	allWell := true
	for id, needed := range needs {
		step, unmet := name+"."+id, false
		for _, need := range needed {
			need = name + "." + need
			unmet = unmet || steps[need].Status != task.Succeeded
			begins, ends := c.about(step, began), c.about(need, ended)
			if len(begins) > 0 && (unmet || len(ends) == 0 || begins[0].place < ends[0].place) {
				c.find(falseOutcome, "%s ran before %s had succeeded", step, need)
			}
		}
		c.process(step, steps[step], plan{}, mayCancel || unmet)
		c.quietAfter(step, lead)
		allWell = allWell && steps[step].Status == task.Succeeded
	}
	if !map[task.Status]bool{task.Succeeded: allWell, task.Failed: !allWell, task.Cancelled: mayCancel}[lead.Status] {
		c.find(falseOutcome, "flow %s is %s (%s); all steps succeeded: %t", name, lead.Status, lead.Error, allWell)
	}
}

// batch checks that each item has one task, and that the batch's own task sums them up.
func (c *checker) batch(ask fact, lead task.Task, mayCancel bool) {
	members := c.children[string(lead.ID)]
	if len(members) != len(items) {
		c.find(map[bool]rule{true: twice, false: missing}[len(members) > len(items)], "batch %s has %d tasks",
			ask.Name, len(members))
		return
	}
	statuses := map[task.Status]int{}
	for _, t := range members {
		c.process(ask.Name+t.BatchItem, t, plan{Kind: command, Retries: ask.Plan.Retries}, mayCancel)
		c.quietAfter(ask.Name+t.BatchItem, lead)
		statuses[t.Status]++
	}
	succeeded, failed := statuses[task.Succeeded], statuses[task.Failed]+statuses[task.Lost]
	holds := map[task.Status]bool{
		task.Succeeded: succeeded == len(items), task.Failed: failed > 0, task.Cancelled: mayCancel,
	}[lead.Status]
	if !holds || lead.Batch.Succeeded != succeeded || lead.Batch.Failed != failed || lead.Batch.Ended() != len(items) {
		c.find(falseOutcome, "batch %s is %s with %+v, and its tasks are %v", ask.Name, lead.Status, lead.Batch,
			statuses)
	}
}

// agents checks an agent, its sub-agent, and that one's command. A quick command leaves no
// task, so its record is what the model was told.
func (c *checker) agents(ask fact, parent task.Task, mayCancel bool) {
	name, children := ask.Name, c.children[string(parent.ID)]
	runs := len(c.about(name, began))
	if runs > 1 || len(children) > 1 {
		c.find(twice, "%s has %d sub-agents, and its command ran %d times", name, len(children), runs)
		return
	}
	c.agent(name, ask, parent, mayCancel)
	for _, child := range children {
		c.agent(name+".child", ask, child, mayCancel)
	}
	for _, told := range c.about(name, toolResult) {
		c.process(name, task.Task{Status: cmp.Or(told.Status, task.Failed), ExitCode: &told.Code, Error: told.Text},
			plan{}, mayCancel)
	}
	wakes := c.about(name, woken)
	switch {
	case slices.ContainsFunc(wakes, func(f fact) bool { return f.Code > 1 }):
		c.find(twice, "%s heard twice of its sub-agent's end", name)
	case parent.Status != task.Succeeded:
	case len(children) == 0:
		c.find(missing, "%s has no sub-agent", name)
	case len(wakes) == 0:
		c.find(unsent, "%s never heard of its sub-agent's end", name)
	}
}

// resumes is how often a turn may be cut off in a row before it is given up.
const resumes = 3

func (c *checker) agent(name string, ask fact, t task.Task, mayCancel bool) {
	deaths := c.count(gatewayDied, ask.place, c.knownOver(t))
	saidSo := slices.ContainsFunc(c.about(name, answered), func(f fact) bool { return f.Text == t.Result() })
	if t.Status.Terminal() &&
		!map[task.Status]bool{
			task.Succeeded: saidSo,
			task.Cancelled: mayCancel,
			task.Lost:      deaths > resumes,
		}[t.Status] {
		c.find(falseOutcome, "agent %s, task %s, is %s (result %q, error %q) after %d crashes", name, t.ID, t.Status,
			t.Result(), t.Error, deaths)
	}
}

// job checks that each due time has one record, and that the record is true.
func (c *checker) job(job entry) {
	runs := slices.SortedFunc(slices.Values(c.children[job.Name]), func(a, b task.Task) int {
		return cmp.Compare(a.RunDetail().DueAt, b.RunDetail().DueAt)
	})
	until := c.about(job.Name, dueUntil)[0].At
	next := job.At + 1000
	for i, t := range runs {
		name, detail := string(t.ID), t.RunDetail()
		if detail.DueAt < next {
			c.find(twice, "job %s has two runs for %d", job.Name, detail.DueAt)
		} else if detail.DueAt > next {
			c.find(missing, "job %s has no run for %d", job.Name, next)
		}
		next = max(detail.DueAt, detail.Through) + 1000
		c.process(name, t, plan{}, !c.has(name, began) && maySkip(t, runs[:i], until))
		if t.Status == task.Succeeded && t.Result() != "" {
			c.sent(name, t)
		}
	}
	if next <= until {
		c.find(missing, "job %s has no run for %d", job.Name, next)
	}
}

// maySkip reports whether a run has one of the manual's reasons not to start: its job backs
// off after two losses, has 100 runs active, or was disabled while the run waited.
func maySkip(run task.Task, earlier []task.Task, disabled task.Time) bool {
	losses, active := 0, 0
	for _, t := range earlier {
		if t.Status == task.Lost {
			losses++
		}
		if t.EndedAt >= run.CreatedAt {
			active++
		}
	}
	return losses >= 2 || active >= 100 || run.EndedAt >= disabled
}
