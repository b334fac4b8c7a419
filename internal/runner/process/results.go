package process

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/errand-run/errand/internal/caplog"
	"github.com/errand-run/errand/task"
)

// ResultFile returns where a task finds the result of one that it needs, once it runs.
func (s *Store) ResultFile(id task.ID, name string) string { return s.of(id).Result(name) }

// writeResults needs no sync: until the attempt has started, a gateway writes them again.
func (s *Store) writeResults(t task.Task, needs []task.Need) error {
	for _, need := range needs {
		path := s.ResultFile(t.ID, need.Name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		if err := errors.Join(s.copyResult(f, need.Task), f.Close()); err != nil {
			return err
		}
	}
	return nil
}

// copyResult writes a command's output, byte for byte, or another task's summary. For
// a failure that has neither, it writes the cause.
func (s *Store) copyResult(to *os.File, t task.Task) error {
	var at int64
	for isCommand(t) {
		piece, next, err := caplog.Read(s.of(t.ID).Attempt(t.Attempt).Output(), at)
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

// isCommand tells a command from an ACP agent, whose runtime may be cron.
func isCommand(t task.Task) bool { return t.Runner == task.RunnerProcess && t.AgentID == "" }
