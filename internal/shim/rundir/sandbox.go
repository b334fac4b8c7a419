package rundir

import (
	"path/filepath"

	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/sandbox"
)

// Sandbox returns the directory of the task's private home and temporary files.
func (t Task) Sandbox() sandbox.Private { return sandbox.Private(filepath.Join(string(t), "sandbox")) }

func (t Task) hostAnswersFile() string { return filepath.Join(string(t), "hosts.json") }

// HostAnswers returns what has been answered about the hosts that the task's sandbox asked for.
// If that cannot be read it returns none, and they are asked for again.
func (t Task) HostAnswers() map[string]acp.Answer {
	answers, _ := readJSON[map[string]acp.Answer](t.hostAnswersFile())
	if answers == nil || *answers == nil {
		return map[string]acp.Answer{}
	}
	return *answers
}

// AddHostAnswer stores an answer for the task's later attempts. Callers must take turns.
func (t Task) AddHostAnswer(host string, answer acp.Answer) error {
	answers := t.HostAnswers()
	answers[host] = answer
	return writeDurably(t.hostAnswersFile(), answers)
}
