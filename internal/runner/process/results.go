package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/flow/flowfile"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// ResultFile returns where a task finds the result of one that it needs, once it runs.
func (s *Store) ResultFile(id task.ID, name string) string { return s.taskDir(id).Result(name) }

// withResultFiles returns env with a variable for the file of each result that a task needs.
func (s *Store) withResultFiles(env []string, id task.ID, needs []task.Need) []string {
	for _, need := range needs {
		env = proc.Setenv(env, flowfile.ResultVariable(need.Name), s.ResultFile(id, need.Name))
	}
	return env
}

// writeResults needs no sync: until the attempt has started, a gateway writes them again.
func (s *Store) writeResults(ctx context.Context, t task.Task, needs []task.Need) error {
	for _, need := range needs {
		path := s.ResultFile(t.ID, need.Name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		whole, err := s.copyResult(ctx, f, need.Task)
		if err = errors.Join(err, f.Close()); err == nil && !whole && t.IsCommand() {
			err = s.withholdResult(ctx, t, need)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// withholdResult keeps a command from taking a part of a result for all of it. One that names the
// result's variable is refused. Most never read it, so the others run, and find no file if they do.
func (s *Store) withholdResult(ctx context.Context, t task.Task, need task.Need) error {
	private, err := s.Private(ctx, t)
	if err = errors.Join(err, os.Remove(s.ResultFile(t.ID, need.Name))); err != nil {
		return err
	}
	variable := flowfile.ResultVariable(need.Name)
	if !regexp.MustCompile(`\b` + regexp.QuoteMeta(variable) + `\b`).MatchString(private.Text()) {
		return nil
	}
	return &engine.Refusal{
		Reason: fmt.Sprintf("%s would lack a part of the output of task %s, which its log had no room for; "+
			"have that task write to a file, or raise log_limit under [tasks]", variable, need.Task.ID.Short()),
	}
}

// copyResult writes a command's output, byte for byte, or another task's summary. For
// a failure that has neither, it writes the cause. The output of an agent's failed check follows.
// whole is false if the log has a gap.
func (s *Store) copyResult(ctx context.Context, to *os.File, t task.Task) (whole bool, err error) {
	var at int64
	whole = true
	output := s.logOf(ctx, fleet.LogKey{TaskID: t.ID, Attempt: t.Attempt, Stream: streamOutput})
	copied, elsewhere := output.(copiedLog)
	if elsewhere && t.IsCommand() {
		if blanked, err := fleet.LogBlanked(ctx, s.Ledger.Reader, copied.key); blanked || err != nil {
			return false, cmp.Or(err, resultOnOtherNode(t, "holds a secret, which the fleet's copy lacks"))
		}
	}
	for t.IsCommand() {
		piece, next, err := output.Read(at)
		whole = whole && next-at == int64(len(piece))
		if elsewhere && !whole {
			return false, resultOnOtherNode(t, "is too large for the fleet's copy (log_copy_limit under [tasks])")
		}
		if len(piece) > 0 {
			_, err = to.Write(piece)
		}
		at = next
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return false, err
		}
		if len(piece) == 0 {
			break
		}
	}
	switch {
	case at > 0:
	case t.Result() != "":
		_, err = to.WriteString(t.Result() + "\n")
	case t.Error != "":
		_, err = to.WriteString(t.Error + "\n")
	}
	if err == nil && describe.CheckOutput(t) != "" {
		_, err = to.WriteString(describe.CheckOutput(t) + "\n")
	}
	return whole, err
}

// WithOutput returns needs for an agent's prompt: each command's summary is the end of its output.
func (r *Runner) WithOutput(ctx context.Context, needs []task.Need) []task.Need {
	needs = slices.Clone(needs)
	for i, need := range needs {
		t := need.Task
		if !t.IsCommand() || summaryIsOutput(t) {
			continue
		}
		var output string
		secrets, err := r.secretsOf(t)
		if err == nil && r.Store.checkMaskable(ctx, t) == nil {
			key := fleet.LogKey{TaskID: t.ID, Attempt: t.Attempt, Stream: streamOutput}
			output = lastOutput(r.Store.logOf(ctx, key), secrets)
		}
		if output == "" && t.Result() != "" {
			output = "[its output cannot be read, so only the last line follows]\n" + t.Result()
		}
		needs[i].Task.Summary = &output
	}
	return needs
}

func resultOnOtherNode(t task.Task, why string) error {
	return &engine.Refusal{
		Reason: fmt.Sprintf("the result of task %s is on the node %s, and %s; place both tasks on one node with --on",
			t.ID.Short(), t.Node, why),
	}
}
