package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/errand-run/errand/internal/engine"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/task"
)

// ResultFile returns where a task finds the result of one that it needs, once it runs.
func (s *Store) ResultFile(id task.ID, name string) string { return s.of(id).Result(name) }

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
		if err := errors.Join(s.copyResult(ctx, f, need.Task), f.Close()); err != nil {
			return err
		}
	}
	return nil
}

// copyResult writes a command's output, byte for byte, or another task's summary. For
// a failure that has neither, it writes the cause.
func (s *Store) copyResult(ctx context.Context, to *os.File, t task.Task) error {
	var at int64
	output := s.logOf(ctx, ledger.LogKey{TaskID: t.ID, Attempt: t.Attempt, Stream: streamOutput})
	copied, elsewhere := output.(copiedLog)
	if elsewhere && isCommand(t) {
		if blanked, err := s.Ledger.LogBlanked(ctx, copied.key); blanked || err != nil {
			return cmp.Or(err, onlyThere(t, "holds a secret, which the fleet's copy lacks"))
		}
	}
	for isCommand(t) {
		piece, next, err := output.Read(at)
		if elsewhere && next-at != int64(len(piece)) {
			return onlyThere(t, "is too large for the fleet's copy (log_copy_limit under [tasks])")
		}
		if len(piece) > 0 {
			_, err = to.Write(piece)
		}
		if at = next; err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		if len(piece) == 0 {
			break
		}
	}
	var err error
	switch {
	case at > 0:
	case t.Result() != "":
		_, err = to.WriteString(t.Result() + "\n")
	case t.Error != "":
		_, err = to.WriteString(t.Error + "\n")
	}
	return err
}

func onlyThere(t task.Task, why string) error {
	return &engine.Refusal{Reason: fmt.Sprintf("the result of task %s is on the node %s, and %s; place both tasks on one node with --on", t.ID.Short(), t.Node, why)}
}

// isCommand tells a command from an ACP agent, whose runtime may be cron.
func isCommand(t task.Task) bool { return t.Runner == task.RunnerProcess && t.AgentID == "" }
