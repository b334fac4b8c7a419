package rundir

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/errand-run/errand/internal/flow/flowfile/variable"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/task"
)

// EnvTaskID is the variable that tells work which task it is.
const EnvTaskID = "ERRAND_TASK_ID"

// EnvNamed lists the variables that a kept agent's task was given by name, with spaces between them.
// It is in the stored environment for the shim, and the work never sees it.
const EnvNamed = "ERRAND_INTERNAL_NAMED"

// Task is the directory of one task, which holds a Dir for each attempt.
type Task string

// Of returns the directory, under runs, of the task with this id.
func Of(runs string, id task.ID) Task { return Task(filepath.Join(runs, string(id))) }

// Private holds the parts of a submission that the ledger only has masked.
type Private struct {
	Request task.Request `json:"request"`
	Webhook string       `json:"webhook,omitempty"`
	// Secrets are the values that were masked in them. The environment of a rerun
	// may not mark them as secret.
	Secrets []task.OSString `json:"secrets,omitempty"`
}

// Text returns all that could hold a secret.
func (p Private) Text() string {
	r := p.Request
	texts := append(task.Strings(r.Command), r.Prompt, r.Check, r.Setup, p.Webhook)
	return strings.Join(append(texts, variable.Entries(r.Params)...), "\x00")
}

func (t Task) envFile() string      { return filepath.Join(string(t), "env") }
func (t Task) endedEnvFile() string { return filepath.Join(string(t), "env.ended") }
func (t Task) privateFile() string  { return filepath.Join(string(t), "private.json") }

// Create durably stores the environment that the task will run in, and its
// private parts if it has any.
func (t Task) Create(env []string, private *Private) error {
	if err := os.MkdirAll(string(t), 0o700); err != nil {
		return err
	}
	if private != nil {
		if err := writeDurably(t.privateFile(), private); err != nil {
			return err
		}
	}
	if err := durable.WriteFile(t.envFile(), []byte(strings.Join(env, "\x00"))); err != nil {
		return err
	}
	return durable.Sync(filepath.Dir(string(t)))
}

// Env returns the task's environment, which is kept until the task is pruned.
func (t Task) Env() ([]string, error) {
	// Retire renames the first file to the second, so in this order one of them is found.
	data, err := os.ReadFile(t.envFile())
	if errors.Is(err, fs.ErrNotExist) {
		data, err = os.ReadFile(t.endedEnvFile())
	}
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == 0 }), err
}

// HasEnv reports whether the directory has the environment of a task that may yet run, as
// it does from Create until Retire.
func (t Task) HasEnv() (bool, error) { return exists(t.envFile()) }

// Retire marks the directory as that of an ended task. It sets the environment aside for a
// rerun, and deletes the copies of other tasks' results and a sandbox's private files.
func (t Task) Retire() error {
	if err := errors.Join(os.RemoveAll(t.Result("")), t.Sandbox().Remove()); err != nil {
		return err
	}
	if err := os.Rename(t.envFile(), t.endedEnvFile()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Private returns the task's private parts, or nil if nothing was masked.
func (t Task) Private() (*Private, error) { return readJSON[Private](t.privateFile()) }

// Result returns the file that has the result of a task which this one needs.
func (t Task) Result(name string) string { return filepath.Join(string(t), "results", name) }

// Attempt returns the run directory of the nth attempt, counting from 1.
func (t Task) Attempt(n int) Dir { return Dir(filepath.Join(string(t), strconv.Itoa(n))) }

// LastStarted returns the latest attempt that a shim has started, and about when the first one
// was. Both are zero if there is none.
func (t Task) LastStarted() (attempt int, firstAt task.Time, err error) {
	entries, err := os.ReadDir(string(t))
	for _, entry := range entries {
		n, notAttempt := strconv.Atoi(entry.Name())
		if notAttempt != nil {
			continue
		}
		marker, err := os.Stat(t.Attempt(n).file("started"))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return 0, 0, err
		}
		at := task.TimeOf(marker.ModTime())
		attempt, firstAt = max(attempt, n), min(at, cmp.Or(firstAt, at))
	}
	return attempt, firstAt, err
}

// Journal returns the path of the file from which a restore learns of the task. No shim uses it.
func (t Task) Journal() string { return filepath.Join(string(t), "journal") }

// lateFiles is how many files the gateway can still create in the directory of a task that has ended:
// the journal when it records the end, the journal again for the delivery, and env.ended in Retire.
const lateFiles = 3

// Remove deletes all of the task's files. A file created meanwhile leaves the directory not empty,
// so Remove tries again once for each that can be. None can be created once the directory has gone.
func (t Task) Remove() error {
	for range lateFiles {
		if err := durable.RemoveAll(string(t)); !errors.Is(err, syscall.ENOTEMPTY) {
			return err
		}
	}
	return durable.RemoveAll(string(t))
}

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func exists(path string) (bool, error) {
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// readJSON returns nil when the file does not exist.
func readJSON[T any](path string) (*T, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var v T
	if err := json.Unmarshal(data, &v); err != nil {
		return nil, &fs.PathError{Op: "read", Path: path, Err: errors.Join(ErrDamaged, err)}
	}
	return &v, nil
}

func writeDurably[T any](path string, v T) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return durable.WriteFile(path, data)
}
