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

	bootJobAdded    what = "boot-job-added"   // the job Name is to run after each boot
	received        what = "received"         // the delivery Name was answered with the status Code and the task ID
	landingAccepted what = "landing-accepted" // errand has said that task ID lands the work of Name

	began   what = "began"   // the work Name is running, and Text says whether it is confined
	crowded what = "crowded" // other work has every place in its queue, Text
	edited  what = "edited"  // it has written its file
	ended   what = "ended"   // it prints Text, and exits with Code

	toolResult what = "tool-result" // the model was told that its command Name ended with Status and Code
	woken      what = "woken"       // the model was told Code times that the sub-agent of Name has ended
	answered   what = "answered"    // the model gave Text as the answer of the agent Name

	seen      what = "seen"      // errand has said that task ID ended with Status
	delivered what = "delivered" // a receiver took that as a notice, with the id Text if it has one

	shimKilled  what = "shim-killed" // the shim of Name, or of task ID, is about to be killed
	gatewayDied what = "gateway-died"
	rebooted    what = "rebooted" // every process has been killed, At that time
	diskFilled  what = "disk-filled"
	diskFreed   what = "disk-freed"
)

// work is the script that all work runs, as: work NAME SECONDS CODE [OPTION...]. Only it
// knows its result beforehand.
//
// A queue has a file for each of its places. The work locks one, and the kernel frees that when the last
// of its processes is gone. So work that finds them all locked is one too many, whatever errand believes.
const work = `
name=$1 seconds=$2 code=$3
shift 3
note() { echo '{"what":"'$1'","name":"'$name'","text":"'$2'","code":'${3-0}'}' >> "$HOME/journal"; }
take_place() {
	for place in "$HOME/places/$1"/*; do
		exec 9< "$place"
		flock -n 9 && return
	done
	note crowded $1
}
if [ -e "$HOME/private" ]; then note began free; else note began confined; fi
for option; do
	case $option in
	queue=*) take_place ${option#*=} ;;
	edit=*) echo ${option#*=} > edits/$name && note edited ;;
	commit) git add -A && git commit -q -m $name ;;
	daemon) setsid sleep 3600 & ;;
	esac
done
sleep $seconds || exit 99
note ended pid-$$ $code
echo pid-$$
exit $code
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
	// repositories are the user's, by their directories.
	repositories map[string]repository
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
		journal:      slices.Concat(s.readJournal(), s.noticesInWords()),
		ledger:       s.Tasks(),
		processes:    s.others(),
		repositories: s.inspectRepositories(),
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
