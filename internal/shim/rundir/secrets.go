package rundir

import (
	"path/filepath"

	"github.com/errand-run/errand/task"
)

// secretsFile is the same in a task's directory and in a session's.
const secretsFile = "secrets.json"

// InheritedSecrets returns the secrets of other tasks that this task's output may hold.
func (t Task) InheritedSecrets() ([]string, error) { return readSecrets(string(t)) }

// WriteInheritedSecrets durably replaces them.
func (t Task) WriteInheritedSecrets(secrets []string) error { return writeSecrets(string(t), secrets) }

// Secrets returns those of all the tasks that the session's agent has served.
func (s Session) Secrets() ([]string, error) { return readSecrets(string(s)) }

// WriteSecrets durably replaces them. The directory must exist.
func (s Session) WriteSecrets(secrets []string) error { return writeSecrets(string(s), secrets) }

func readSecrets(dir string) ([]string, error) {
	stored, err := readJSON[[]task.OSString](filepath.Join(dir, secretsFile))
	if stored == nil {
		return nil, err
	}
	return task.Strings(*stored), nil
}

func writeSecrets(dir string, secrets []string) error {
	return writeDurably(filepath.Join(dir, secretsFile), task.OSStrings(secrets))
}
