package rundir

import (
	"os"
	"path/filepath"

	"github.com/errand-run/errand/internal/util/durable"
)

// Stdin returns the path of what the task's command is given as its standard input.
func (t Task) Stdin() string { return filepath.Join(string(t), "stdin") }

// EnvPayload is the variable that names the file with the body of the webhook that started the work.
const EnvPayload = "ERRAND_PAYLOAD"

// Payload returns the path of the webhook's body that the task keeps.
func (t Task) Payload() string { return filepath.Join(string(t), "payload") }

// PayloadCopy returns the path of the copy that the work is given. It goes when the results do.
func (t Task) PayloadCopy() string { return t.Result(".payload") }

// Members returns the path of the file that has the private parts of one group of a batch's members.
func (t Task) Members(group string) string { return filepath.Join(string(t), "members."+group+".json") }

// CreateSharing is Create for a task that has the environment of another, and no private parts. It
// links to that task's file, whose content is on disk already. The shim syncs the link as it starts.
func (t Task) CreateSharing(other Task) error {
	if err := os.MkdirAll(string(t), 0o700); err != nil {
		return err
	}
	if err := os.Link(other.envFile(), t.envFile()); err != nil {
		return err
	}
	return durable.Sync(filepath.Dir(string(t)))
}
