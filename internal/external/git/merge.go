package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/errand-run/errand/internal/util/durable"
)

// Merge is the outcome of replaying a change on another commit.
type Merge struct {
	// Tree has conflict markers where lines of text conflict. Other conflicts leave no sign in it.
	Tree      string
	Conflicts []string
	Reasons   []Reason
}

// Reason is git's account of one conflict.
type Reason struct {
	Path, Text string
	// InContent says that it is about what the file holds, and not about its name, type or existence.
	InContent bool
}

// ConflictMarker is a regular expression for the markers that Replay leaves in a file.
const ConflictMarker = "^(<<<<<<<|>>>>>>>) [^ ]+-0-g[0-9a-f]{12}"

// Replay works out the tree that results when the change from base to work is made to onto, as
// git rebase would. It touches no checkout and no ref. Conflict markers call onto's side by the name of branch.
func (c Client) Replay(ctx context.Context, repo Repository, base, work, onto, branch string) (Merge, error) {
	store := c.Store(repo)
	if onto == base {
		tree, err := store.Run(ctx, "rev-parse", work+"^{tree}")
		return Merge{Tree: tree}, err
	}
	// Before git 2.40 a merge cannot be told its base, so each side is remade as a child of the base.
	// With a fixed date, repeated trials leave no more objects behind.
	dated := store.WithEnv("GIT_AUTHOR_DATE=@1000000000 +0000", "GIT_COMMITTER_DATE=@1000000000 +0000")
	ours, err := dated.Commit(ctx, onto+"^{tree}", "The target", base)
	if err != nil {
		return Merge{}, err
	}
	theirs, err := dated.Commit(ctx, work+"^{tree}", "The task's change", base)
	if err != nil {
		return Merge{}, err
	}
	if _, err := os.Stat(repo.Root); err == nil {
		store = store.In(repo.Root).WithEnv("GIT_WORK_TREE=" + repo.Root) // For the user's .gitattributes.
	}
	ours, theirs = labelled(branch, ours), labelled("this-task", theirs)
	out, err := store.Run(ctx, "merge-tree", "--write-tree", "-z", "--name-only", "--messages", ours, theirs)
	conflicted := exitedWith(err, 1)
	switch {
	case exitedWith(err, 129):
		return Merge{}, errors.New("this git cannot merge outside a checkout; install git 2.38 or later")
	case err != nil && (!conflicted || out == ""):
		return Merge{}, err
	case !conflicted:
		tree, _, _ := strings.Cut(out, "\x00")
		return Merge{Tree: tree}, nil
	}
	return parseConflicts(out, ours, theirs), nil
}

// labelled spells a commit as git describe would, with a name in front that git ignores when it looks the commit up.
// git merge-tree copies its arguments into the conflict markers, and has no other way to name the sides.
func labelled(name, commit string) string {
	return strings.TrimLeft(name, "-") + "-0-g" + commit[:12]
}

// parseConflicts reads what git merge-tree -z prints for two commits that conflict.
func parseConflicts(out, ours, theirs string) Merge {
	items := strings.Split(strings.TrimSuffix(out, "\x00"), "\x00") // An empty one ends the list of files.
	merge := Merge{Tree: items[0], Conflicts: items[1:]}
	end := slices.Index(items, "")
	if end > 0 {
		merge.Conflicts = slices.Compact(items[1:end])
		// A name such as file~COMMIT, which git gives a file that it moves aside, must stay as it is.
		sides := strings.NewReplacer("~"+ours, "~"+ours, "~"+theirs, "~"+theirs,
			ours, "the target", theirs, "the task's work")
		merge.Reasons = parseReasons(items[end+1:], sides)
	}
	if len(merge.Conflicts) == 0 {
		merge.Conflicts = []string{"a renamed directory"} // The one kind of conflict that is in no file.
	}
	return merge
}

// parseReasons reads the messages of git merge-tree -z. Each is a count, that many paths, a kind and a text.
func parseReasons(items []string, sides *strings.Replacer) (reasons []Reason) {
	for len(items) > 0 {
		count, err := strconv.Atoi(items[0])
		if err != nil || count < 1 || count > len(items)-3 {
			break // Advice on submodules may follow the messages.
		}
		kind, text := items[count+1], strings.TrimSpace(items[count+2])
		if strings.HasPrefix(kind, "CONFLICT") {
			reasons = append(reasons,
				Reason{Path: items[1], Text: sides.Replace(text), InContent: kind == "CONFLICT (contents)"})
		}
		items = items[count+3:]
	}
	return reasons
}

// LandAction starts the entry that FastForward leaves in the reflog of a checkout whose files it changes.
const LandAction = "errand land"

// ErrMoved reports that a branch is no longer where it was.
var ErrMoved = errors.New("the branch has moved")

// FastForward moves a branch from one commit to a descendant. If the branch is checked out, the files
// there follow, unless that would overwrite anything that is not committed. It may be repeated.
func (c Client) FastForward(ctx context.Context, repo Repository, branch, from, to string) error {
	store, name := c.Store(repo), "refs/heads/"+branch
	refs, err := store.Refs(ctx, name)
	if err != nil {
		return err
	}
	ref := refs[name]
	if ref.Commit != from {
		return store.unlessHolds(ctx, name, to, ErrMoved)
	}
	if repo.isRewriting(branch) {
		return fmt.Errorf("%s is being rebased or bisected; finish that first", branch)
	}
	changedDirs := []string{repo.CommonDir}
	move := step{Branch: branch, From: from, To: to}
	if _, statErr := os.Stat(filepath.Join(ref.CheckedOut, ".git")); ref.CheckedOut == "" || statErr != nil {
		err = c.takeStep(ctx, repo, move, func() error {
			_, err := store.Run(ctx, "update-ref", "-m", "errand: land", name, to, from)
			return err
		})
	} else {
		move.Root = ref.CheckedOut
		err = c.mergeInto(ctx, repo, move)
		changedDirs = append(changedDirs, ref.CheckedOut)
	}
	if err == nil {
		return durable.SyncTrees(changedDirs...) // git syncs neither the files nor the index.
	}
	now, _ := store.Resolve(ctx, name)
	if now != from {
		return store.unlessHolds(ctx, name, to, ErrMoved)
	}
	return err
}

// unlessHolds returns otherwise, unless the commit is in the ref's history.
func (c Client) unlessHolds(ctx context.Context, ref, commit string, otherwise error) error {
	holds, _ := c.IsAncestor(ctx, commit, ref)
	if holds {
		return nil
	}
	return otherwise
}

func (c Client) mergeInto(ctx context.Context, repo Repository, move step) error {
	root, branch, commit := move.Root, move.Branch, move.To
	_ = c.Recover(ctx, repo) // Otherwise what a crash has left would be taken for the user's edits.
	user := c.In(root).WithEnv("GIT_REFLOG_ACTION=" + LandAction).WithConfig("branch." + branch + ".mergeOptions=")
	if err := user.refuseDeleted(ctx, root, commit); err != nil {
		return err
	}
	err := c.takeStep(ctx, repo, move, func() error {
		_, err := user.Run(ctx, "merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore",
			"--no-verify-signatures", commit)
		return err
	})
	failure, ok := errors.AsType[*Error](err)
	if !ok || !strings.Contains(failure.Stderr, "would be overwritten") {
		return err
	}
	var edited, untracked []string
	var heading string
	for line := range strings.Lines(failure.Stderr) {
		switch {
		case !strings.HasPrefix(line, "\t"):
			heading = line
		case strings.Contains(heading, "untracked"):
			untracked = append(untracked, strings.TrimSpace(line))
		default:
			edited = append(edited, strings.TrimSpace(line))
		}
	}
	if len(edited) == 0 && len(untracked) > 0 { // git stash leaves these where they are.
		return fmt.Errorf("it would overwrite your untracked or ignored %s in %s; move that out of the way first",
			Names(untracked), root)
	}
	return overwrites(root, edited)
}

// refuseDeleted guards the one uncommitted edit that git merge undoes without a word: a deleted file.
func (c Client) refuseDeleted(ctx context.Context, root, commit string) error {
	changed, err := c.Paths(ctx, "HEAD", commit, "--diff-filter=MT")
	if err != nil {
		return err
	}
	deleted, err := c.List(ctx, "diff-files", "-z", "--name-only", "--diff-filter=D", "--ignore-submodules")
	both := slices.DeleteFunc(deleted, func(path string) bool { return !slices.Contains(changed, path) })
	if len(both) > 0 {
		return overwrites(root, both)
	}
	return err
}

func overwrites(root string, paths []string) error {
	return fmt.Errorf("it would overwrite your uncommitted edits to %s in %s; commit or stash them first",
		Names(paths), root)
}

// isRewriting reports whether a checkout has left the branch for a rebase or a bisection, and will return to it.
func (r Repository) isRewriting(branch string) bool {
	dirs := []string{r.CommonDir}
	linked, _ := os.ReadDir(filepath.Join(r.CommonDir, "worktrees"))
	for _, entry := range linked {
		dirs = append(dirs, filepath.Join(r.CommonDir, "worktrees", entry.Name()))
	}
	for _, dir := range dirs {
		for _, file := range []string{"rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"} {
			name, _ := os.ReadFile(filepath.Join(dir, file))
			if strings.TrimPrefix(strings.TrimSpace(string(name)), "refs/heads/") == branch {
				return true
			}
		}
	}
	return false
}
