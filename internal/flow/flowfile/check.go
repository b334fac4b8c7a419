package flowfile

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/errand-run/errand/task"
)

const (
	maxID = 64
	// maxNeeds bounds the needs of all steps together, each of which is a row.
	maxNeeds = 10_000
)

func validID(id string) bool {
	return len(id) <= maxID && !strings.ContainsFunc(id, func(r rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-", r)
	})
}

// check completes the file, and puts its steps in order.
func (f *File) check(at *locations) error {
	if err := f.checkParams(at.params); err != nil {
		return err
	}
	n, lines := len(f.Steps), at.steps
	switch {
	case n == 0:
		return fmt.Errorf("%s: the file has no steps; start each with a line [[step]]", f.name)
	case n > MaxSteps:
		return f.errorAt(lines[MaxSteps], "", "a flow can have at most %d steps", MaxSteps)
	}
	f.Goal = cmp.Or(strings.TrimSpace(f.Goal), filepath.Base(f.name))
	byVariable, needs := map[string]string{}, 0
	for i := range f.Steps {
		s := &f.Steps[i]
		s.ID = strings.TrimSpace(s.ID)
		other := byVariable[ResultVariable(s.ID)]
		switch {
		case s.ID == "":
			return f.errorAt(lines[i], "id", `the step has no id; give it one, as in id = "test"`)
		case !validID(s.ID):
			return f.errorAt(lines[i], "id", "the id %.80q must be at most %d of the letters a to z, digits, - and _",
				s.ID, maxID)
		case other == s.ID:
			return f.errorAt(lines[i], "id", "the step on line %d has the id %q already; give each step its own",
				f.lines[other]["id"], s.ID)
		case other != "":
			return f.errorAt(lines[i], "id", "the steps %q and %q would share the variable %s; rename one", other, s.ID,
				ResultVariable(s.ID))
		}
		byVariable[ResultVariable(s.ID)], f.lines[s.ID] = s.ID, lines[i]
		needs += len(s.Needs)
		if needs > maxNeeds {
			return f.tooManyNeeds(*s)
		}
		if err := cmp.Or(f.checkWork(s), f.checkAgentSettings(s), f.checkWhen(s)); err != nil {
			return err
		}
		if err := cmp.Or(f.checkEach(s), f.checkEnv(s)); err != nil {
			return err
		}
	}
	if err := f.fanOut(); err != nil {
		return err
	}
	if err := f.completeNeeds(); err != nil {
		return err
	}
	return f.order()
}

func (f *File) tooManyNeeds(s StepSpec) error {
	return f.Errorf(s, "needs", "the steps of a flow can have at most %d needs between them", maxNeeds)
}

// completeNeeds puts a clean-up that names no needs after all the steps that are not clean-ups.
func (f *File) completeNeeds() error {
	var work []string
	for _, s := range f.Steps {
		if s.When != task.WhenFinally {
			work = append(work, s.ID)
		}
	}
	total := 0
	for i, s := range f.Steps {
		if s.When == task.WhenFinally && len(s.Needs) == 0 {
			f.Steps[i].Needs = work
		}
		total += len(f.Steps[i].Needs)
		if total > maxNeeds {
			return f.tooManyNeeds(s)
		}
	}
	return nil
}

func (f *File) checkWork(s *StepSpec) error {
	// A step that is written with dotted keys has no lines, so its values count too.
	given := map[string]bool{
		"retry":    s.Retry != 0,
		"worktree": s.Worktree != nil,
		"each":     s.Each != nil,
		"env":      s.Env != nil,
	}
	has := func(key string) bool { return given[key] || f.lines[s.ID][key] != 0 }
	for _, field := range [][2]string{
		{"run", s.Run}, {"acp", s.ACP}, {"agent", s.Agent}, {"prompt", s.Prompt}, {"approve", s.Approve},
		{"check", s.Check}, {"cwd", s.Dir}, {"queue", s.Queue}, {"base", s.Base}, {"setup", s.Setup},
		{"model", s.Model}, {"effort", s.Effort},
	} {
		given[field[0]] = field[1] != ""
		if has(field[0]) && strings.TrimSpace(field[1]) == "" {
			return f.Errorf(*s, field[0], "%s is empty; give it a value, or remove it", field[0])
		}
	}
	byAgent := s.ACP != "" || s.Agent != "" || s.Prompt != ""
	switch {
	case s.Run == "" && !byAgent && s.Approve == "":
		return f.Errorf(*s, "", "it has nothing to do; give it run, a prompt with acp or agent, or approve")
	case s.Run != "" && byAgent:
		return f.Errorf(*s, "run", "it has both a command and an agent's job; make them two steps")
	case s.ACP != "" && s.Agent != "":
		return f.Errorf(*s, "agent", "it names both acp and agent; keep one")
	case byAgent && s.Prompt == "":
		return f.Errorf(*s, "", "it has no prompt; say what the agent should do")
	case s.WorktreeKeys != WorktreeKeys{} && f.Options().WantsWorktree():
		return f.Errorf(*s, "worktree", "the flow gives all of its steps one worktree; remove the step's own keys")
	case s.Retry < 0 || s.Retry > task.MaxRetries:
		return f.Errorf(*s, "retry", "retry must be from 0 to %d", task.MaxRetries)
	case s.ACP != "" && s.Approve != "":
		s.Approve = strings.ToLower(strings.TrimSpace(s.Approve))
		if !slices.Contains(task.ApprovalPolicies(), task.ApprovalPolicy(s.Approve)) {
			return f.Errorf(*s, "approve",
				"beside acp, approve is the agent's policy: ask, all or none; "+
					"a question for a person is a step of its own")
		}
	case s.Approve != "" && (s.Run != "" || byAgent):
		return f.Errorf(*s, "approve",
			"a question for a person is a step of its own; add that, and have this one need it")
	case s.Approve != "":
		i := slices.IndexFunc(workKeys(), has)
		if i >= 0 {
			return f.Errorf(*s, workKeys()[i], "an approval runs nothing, so it takes no %s", workKeys()[i])
		}
	}
	return nil
}

func (f *File) checkAgentSettings(s *StepSpec) error {
	s.Model, s.Effort = strings.TrimSpace(s.Model), strings.TrimSpace(s.Effort)
	switch {
	case s.Model != "" && s.Prompt == "":
		return f.Errorf(*s, "model", "only a step with a prompt has a model; remove it")
	case s.Effort != "" && s.Prompt == "":
		return f.Errorf(*s, "effort", "only a step with a prompt has an effort; remove it")
	case s.ReadOnly && s.ACP == "":
		return f.Errorf(*s, "read_only", "only a coding agent can be made read-only; name one with acp")
	case s.ReadOnly && task.ApprovalPolicy(s.Approve) == task.ApproveAll:
		return f.Errorf(*s, "read_only", "a read-only agent may change nothing, so approve cannot be all; remove one")
	}
	return nil
}

func workKeys() []string {
	return []string{"check", "retry", "each", "env", "cwd", "queue", "worktree", "base", "setup"}
}

func (f *File) checkWhen(s *StepSpec) error {
	s.When = cmp.Or(task.When(strings.ToLower(strings.TrimSpace(string(s.When)))), task.WhenSuccess)
	switch {
	case !slices.Contains([]task.When{task.WhenSuccess, task.WhenFailure, task.WhenAlways, task.WhenFinally}, s.When):
		return f.Errorf(*s, "when", "when must be success, failure, always or finally, not %.40q", s.When)
	case s.When == task.WhenFailure && len(s.Needs) == 0:
		return f.Errorf(*s, "when",
			"it runs on a failure, but needs no step; list in needs the steps whose failure it is for")
	}
	for i, id := range s.Needs {
		s.Needs[i] = strings.TrimSpace(id)
	}
	s.Needs = unique(s.Needs)
	return nil
}

// order puts each step after those that it needs.
func (f *File) order() error {
	byID := map[string]StepSpec{}
	for _, s := range f.Steps {
		byID[s.ID] = s
	}
	var ordered []StepSpec
	placed := map[string]bool{}
	var place func(s StepSpec, path []string) error
	place = func(s StepSpec, path []string) error {
		if placed[s.ID] {
			return nil
		}
		i := slices.Index(path, s.ID)
		if i >= 0 {
			return f.Errorf(s, "needs", "it is in a cycle (%s); remove one of these needs",
				strings.Join(append(path[i:], s.ID), " needs "))
		}
		for _, id := range s.Needs {
			needed, known := byID[id]
			if !known {
				return f.Errorf(s, "needs", "it needs the unknown step %.80q; correct that, or add the step", id)
			}
			if err := place(needed, append(path, s.ID)); err != nil {
				return err
			}
		}
		placed[s.ID], ordered = true, append(ordered, s)
		return nil
	}
	for _, s := range f.Steps {
		if err := place(s, nil); err != nil {
			return err
		}
	}
	f.Steps = ordered
	return nil
}
