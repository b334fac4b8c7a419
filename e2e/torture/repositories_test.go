package torture_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

// Each edit adds a file with a word in it, and the repository's check fails if two files have the same word.
// All edits start from the first commit. So each passes alone, and only a check after the rebase keeps the
// target sound. The user has an edit of their own, which they never commit.
const newRepository = `
git init -q -b main --template= "$1" && cd "$1"
git config user.name Robin && git config user.email robin@example.com
mkdir edits && echo first > edits/first && echo old > draft
echo '[ -z "$(sort edits/* | uniq -d)" ]' > check
git add -A && git commit -q -m first && git tag first
echo new > draft
`

// editsPerRepository keeps the cost of a landing the same all through a long round.
const editsPerRepository = 12

// repositories are the user's. Edits go to the latest.
type repositories struct {
	mu    sync.Mutex
	dirs  []string
	edits int
	// checkLine is the check that errand is given.
	checkLine string
}

// fate is what a user does with the work in a worktree.
type fate string

const (
	land    fate = "land"
	leave   fate = "leave"
	restore fate = "restore" // discard it, and then ask for it back
)

func (s *world) sh(dir, script string, args ...string) string {
	cmd := exec.CommandContext(context.Background(), "sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.Dir, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.T.Errorf("%s in %s: %v\n%s", script, dir, err, out)
	}
	return string(out)
}

// repository returns the one for the next edit.
func (s *world) repository() string {
	r := &s.repositories
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.edits%editsPerRepository == 0 {
		r.dirs = append(r.dirs, s.file(fmt.Sprint("repositories/", len(r.dirs))))
		s.sh(s.Dir, newRepository, r.dirs[len(r.dirs)-1])
	}
	r.edits++
	return r.dirs[len(r.dirs)-1]
}

// review is a user who has seen a task end in its worktree.
func (s *world) review(ctx context.Context, name, id string, p plan) {
	switch p.Fate {
	case land:
		const tries = 3
		for range tries {
			landing := s.land(ctx, name, id)
			if landing.Status != task.Lost {
				return
			}
		}
	case restore:
		retry(ctx, func() error {
			_, err := s.client.DiscardWorktree(ctx, id, api.Discard{})
			return err
		})
		retry(ctx, func() error {
			_, err := s.client.RestoreWorktree(ctx, id, api.RestoreWorktree{})
			return err
		})
	case leave:
	}
}

// land returns the landing once it has ended, or no task if there is nothing to land.
func (s *world) land(ctx context.Context, name, id string) (landing task.Task) {
	request := api.Land{
		Common: api.Common{TaskID: task.ID(uuid.NewString()), Webhook: s.hook + "/landings"},
		Force:  true, Onto: "main", Message: name,
	}
	retry(ctx, func() (err error) {
		landing, err = s.client.Land(ctx, id, request)
		// A landing that was lost may have landed the work, or left its conflicts in the checkout.
		if api.HasCode(err, api.CodeConflict) && (strings.Contains(err.Error(), "no changes") ||
			strings.Contains(err.Error(), "landed already") || strings.Contains(err.Error(), "markers are left")) {
			return nil
		}
		return err
	})
	if landing.ID == "" {
		return landing
	}
	s.note(entry{What: landingAccepted, Name: name, ID: landing.ID})
	return s.wait(ctx, string(landing.ID))
}

// repository is what git says of one in the end.
type repository struct {
	// landed and saved have the word of each edit, by its name: on the target, and on errand's branches.
	landed, saved map[string]string
	// commits has the subject of each commit on the target, and broken those at which the check fails.
	commits, broken []string
	// draft is the file that the user had edited.
	draft string
}

// inspection prints a repository, a fact on each line. It runs the check on the files of every commit.
const inspection = `
for commit in $(git rev-list main); do
	git archive --prefix=$commit/ $commit | tar -x -C "$1"
	subject=$(git log -1 --format=%s $commit)
	echo commit $subject
	(cd "$1/$commit" && sh check) || echo broken $subject
	rm -r "$1/$commit"
done
git grep -e '' main -- edits | sed 's|^main:edits/\(.*\):|landed \1 |'
branches=$(git branch --list --format='%(refname)' 'errand/*')
git grep -e '' first $branches -- edits | sed 's|.*:edits/\(.*\):|saved \1 |'
echo draft $(cat draft)
`

func (s *world) inspectRepositories() map[string]repository {
	all, scratch := map[string]repository{}, s.T.TempDir()
	for _, dir := range s.repositories.dirs {
		r := repository{landed: map[string]string{}, saved: map[string]string{}}
		for line := range strings.Lines(s.sh(dir, inspection, scratch)) {
			fact, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
			name, word, _ := strings.Cut(rest, " ")
			switch fact {
			case "commit":
				r.commits = append(r.commits, rest)
			case "broken":
				r.broken = append(r.broken, rest)
			case "landed":
				r.landed[name] = word
			case "saved":
				r.saved[name] = word
			case "draft":
				r.draft = rest
			default:
				s.T.Errorf("the inspection of %s printed %q", dir, line)
			}
		}
		all[dir] = r
	}
	return all
}

// target checks what the landings have made of a repository.
func (c *checker) target(dir string, r repository) {
	for _, subject := range r.broken {
		c.find(brokenTarget, "in %s, the check fails at the commit of %s", dir, subject)
	}
	if len(slices.Compact(slices.Sorted(slices.Values(r.commits)))) < len(r.commits) {
		c.find(twice, "in %s, some work has landed twice: %q", dir, r.commits)
	}
	if r.draft != "new" {
		c.find(lostEdit, "in %s, the user's own edit is gone", dir)
	}
}

// worktree checks that an edit which was made is where errand says: on the target, or on its branch.
func (c *checker) worktree(ask fact, t task.Task) {
	name, r := ask.Name, c.repositories[ask.Plan.Repository]
	word, landings := ask.Plan.word(name), c.about(name, landingAccepted)
	isLanded, saysLanded := r.landed[name] == word, t.Worktree.State == task.WorktreeLanded
	for _, accepted := range landings {
		landing, found := c.tasks[accepted.ID]
		if !found {
			c.find(missing, "the landing of %s, task %s, is not in the ledger", name, accepted.ID)
			continue
		}
		saysLanded = saysLanded || landing.Status == task.Succeeded
		c.landing(ask, landing, r)
	}
	switch {
	case !c.has(name, edited):
	case saysLanded && !isLanded:
		c.find(lostEdit, "%s, task %s, is said to have landed, and the target lacks it", name, t.ID)
	case !isLanded && r.saved[name] != word:
		c.find(lostEdit, "no branch has the edit of %s, task %s, whose worktree is %+v", name, t.ID, *t.Worktree)
	case isLanded && (len(landings) == 0 || t.Worktree.State != task.WorktreeLanded):
		c.find(falseOutcome, "%s, task %s, is on the target after %d landings, and its worktree is %+v", name, t.ID,
			len(landings), *t.Worktree)
	}
}

// landing checks that one which did not succeed had a cause.
func (c *checker) landing(ask fact, t task.Task, r repository) {
	holds := t.Status == task.Succeeded || t.Status.Active()
	switch t.Status {
	case task.Lost:
		holds = c.has(string(t.ID), shimKilled) || c.count(rebooted, ask.place, c.knownOver(t)) > 0
	case task.Failed:
		for other, word := range r.landed {
			holds = holds || other != ask.Name && word == ask.Plan.word(ask.Name) && t.Check.Status == task.CheckFailed
		}
		holds = holds || c.blamesFullDisk(t, ask.place)
	default:
	}
	if !holds {
		c.find(falseOutcome, "the landing of %s, task %s, is %s for no cause: %s", ask.Name, t.ID, t.Status, t.Error)
	}
	if t.Status.Terminal() {
		c.sent("the landing of "+ask.Name, t)
	}
}
