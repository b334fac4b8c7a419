package torture_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/errand-run/errand/task"
)

// entry is a line of the journal. The work, the users, the receivers, the model and the fault injector all
// append to that one file, so its order is the order of events. errand never sees it.
type entry struct {
	What what `json:"what"`
	// Name is that of a piece of work: "w12", "w12.a" for a flow's step, or a cron run's task id.
	Name   string      `json:"name,omitempty"`
	ID     task.ID     `json:"id,omitempty"`
	Plan   plan        `json:"plan,omitzero"`
	Status task.Status `json:"status,omitempty"`
	Code   int         `json:"code,omitempty"`
	Text   string      `json:"text,omitempty"`
	At     task.Time   `json:"at,omitempty"`
}

type what string

const (
	asked     what = "asked"     // a user is about to submit Name as task ID, with a Plan
	accepted  what = "accepted"  // errand has said that it has task ID
	cancelled what = "cancelled" // a user is about to cancel Name
	approved  what = "approved"  // a user is about to approve Name
	scheduled what = "scheduled" // the job Name is due each second after At
	dueUntil  what = "due-until" // and was enabled until At, at least

	began what = "began" // the work Name is running
	ended what = "ended" // it prints Text, and exits with Code

	toolResult what = "tool-result" // the model was told that its command Name ended with Status and Code
	woken      what = "woken"       // the model was told Code times that the sub-agent of Name has ended
	answered   what = "answered"    // the model gave Text as the answer of the agent Name

	seen      what = "seen"      // errand has said that task ID ended with Status
	delivered what = "delivered" // a receiver took that as a notice, with the id Text if it has one

	shimKilled  what = "shim-killed" // the shim of Name is about to be killed
	gatewayDied what = "gateway-died"
)

// work is the script that all work runs, as: work NAME SECONDS CODE [daemon]. Only it
// knows its result beforehand.
const work = `
echo '{"what":"began","name":"'$1'"}' >> "$HOME/journal"
[ -z "$4" ] || setsid sleep 3600 &
sleep $2 || exit 99
echo '{"what":"ended","name":"'$1'","code":'$3',"text":"pid-'$$'"}' >> "$HOME/journal"
echo pid-$$
exit $3
`

func (s *world) note(e entry) {
	line, err := json.Marshal(e)
	if err == nil {
		_, err = s.journal.Write(append(line, '\n'))
	}
	s.check(err)
}

// evidence is all that the checker has.
type evidence struct {
	journal []entry
	// ledger is what errand says in the end. It is what is being checked, so it is no proof.
	ledger []task.Task
	// processes are the command lines of those that still run, besides the gateway.
	processes []string
}

func (s *world) readJournal() (journal []entry) {
	f, err := os.Open(s.journal.Name())
	must(s.T, err)
	defer f.Close()
	for lines := json.NewDecoder(f); lines.More(); {
		var e entry
		must(s.T, lines.Decode(&e))
		journal = append(journal, e)
	}
	return journal
}

func (s *world) gather() evidence {
	return evidence{
		journal:   slices.Concat(s.readJournal(), s.noticesInWords()),
		ledger:    s.Tasks(),
		processes: s.others(),
	}
}

// keepIfFailed copies the evidence to a directory that outlives the test.
func (s *world) keepIfFailed() {
	if !s.T.Failed() {
		return
	}
	dir, err := os.MkdirTemp("", "errand-torture")
	must(s.T, err)
	must(s.T, os.CopyFS(filepath.Join(dir, "work"), os.DirFS(s.Dir)))
	must(s.T, os.CopyFS(filepath.Join(dir, "state"), os.DirFS(filepath.Join(s.Root, "state"))))
	s.T.Logf("the journal, the gateways' log and the ledger are kept in %s", dir)
}
