package checkout

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/task"
)

// Saved describes the work as it is stored in the user's repository.
type Saved struct {
	Base string `json:"base"`
	// Commit has the checkout's files. It is Base if nothing was changed or committed.
	Commit string `json:"commit"`
	// Tree stands for Commit's files, which another commit may have too.
	Tree    string       `json:"tree,omitempty"`
	Changes task.Changes `json:"changes"`
	// Unsaved says what is in the checkout and not in Commit, other than ignored files.
	Unsaved []string `json:"unsaved,omitempty"`
	// Notes tell of work that is saved elsewhere than on the branch.
	Notes []string `json:"notes,omitempty"`
}

// Save stores the checkout's files, committed or not, and the task's commits in the user's repository.
// It leaves the checkout's own index and refs alone. A checkout that is not on disk keeps its last save.
func (c Checkout) Save(ctx context.Context) (Saved, error) {
	unlock, err := c.begin(ctx)
	if err != nil {
		return Saved{}, err
	}
	defer unlock()
	saved, err := c.save(ctx)
	return saved, explainFull(err, c.Dir, c.Repo.CommonDir)
}

func (c Checkout) save(ctx context.Context) (Saved, error) {
	if !c.Exists() {
		return c.saveAbsent(ctx)
	}
	if err := c.emptyAttic(); err != nil {
		return Saved{}, err
	}
	var r record
	var files snapshot
	err := together(
		func() (err error) { r, err = c.requireRecord(ctx); return err },
		func() (err error) { files, err = c.snapshot(ctx, true, nil); return err },
	)
	if err != nil {
		return Saved{}, err
	}
	if r.branchIsUsers() && files.tree == r.published.Tree {
		// The user has carried the work on, and the task has not.
		base, err := c.baseOfBranch(ctx, r)
		if err != nil {
			return Saved{}, err
		}
		if err := c.move(ctx, move{Base: base, Commit: r.branch.Commit}); err != nil {
			return Saved{}, err
		}
		return c.save(ctx)
	}

	saved := Saved{Base: r.base.Commit, Tree: files.tree, Unsaved: files.unsaved}
	head, others, err := c.importCommits(ctx, r)
	if errors.Is(err, errUnreadable) {
		saved.Unsaved = append(saved.Unsaved, err.Error())
	} else if err != nil {
		return Saved{}, err
	}
	if saved.Commit, err = c.commitOn(ctx, r, head, files.tree); err != nil {
		return Saved{}, err
	}
	if c.isMerging() {
		saved.Unsaved = append(saved.Unsaved, "a git merge or rebase is unfinished in the checkout")
	} else if head != r.base.Commit {
		if saved.Base, err = c.baseOf(ctx, r, saved.Commit); err != nil {
			return Saved{}, err
		}
	}
	if saved.Changes, err = c.count(ctx, saved.Base, files.tree); err != nil {
		return Saved{}, err
	}
	seam.At(seam.CheckoutCommitted)
	rebasing := c.rebasing(r, saved.Base)
	r.base = git.Ref{Commit: saved.Base}
	updates, note := c.saving(r, saved.Commit)
	updates = append(updates, rebasing...)
	if note != "" {
		saved.Notes = append(saved.Notes, note)
	}
	for _, name := range slices.Sorted(maps.Keys(others)) {
		ref := c.ref(otherRefs + others[name][:12])
		if r.all[ref].Commit == "" && !slices.Contains(updates, update(ref, others[name])) {
			updates = append(updates, update(ref, others[name]))
		}
		saved.Notes = append(saved.Notes, fmt.Sprintf("%s is not part of the change, and is saved as %s", name, ref))
	}
	if err := c.updateRefs(ctx, updates...); err != nil {
		return Saved{}, err
	}
	return saved, c.sync()
}

// sync puts the checkout's files and its record on disk. A power cut empties the files that are only cached,
// and the next save would take that for the task's work.
func (c Checkout) sync() error { return durable.SyncTrees(c.Dir, c.Repo.CommonDir) }

// saveAbsent is save for a checkout that is not on disk.
func (c Checkout) saveAbsent(ctx context.Context) (Saved, error) {
	r, err := c.requireRecord(ctx)
	if err != nil {
		return Saved{}, err
	}
	if r.branchIsUsers() && r.saved.Commit == r.published.Commit {
		if _, err := c.open(ctx); err != nil {
			return Saved{}, err
		}
		return c.save(ctx)
	}
	saved := Saved{Commit: r.saved.Commit, Tree: r.saved.Tree}
	if saved.Base, err = c.baseOf(ctx, r, saved.Commit); err != nil {
		return Saved{}, err
	}
	if saved.Changes, err = c.count(ctx, saved.Base, saved.Commit); err != nil {
		return Saved{}, err
	}
	return saved, c.updateRefs(ctx, c.rebasing(r, saved.Base)...)
}

func (c Checkout) count(ctx context.Context, from, to string) (task.Changes, error) {
	files, err := c.store().Files(ctx, from, to)
	return git.Total(files), err
}

// commitOn returns a commit of tree on top of head. Saving the same work again gives the same commit.
func (c Checkout) commitOn(ctx context.Context, r record, head, tree string) (string, error) {
	headTree := r.base.Tree
	if head != r.base.Commit {
		var err error
		if headTree, err = c.store().Run(ctx, "rev-parse", head+"^{tree}"); err != nil {
			return "", err
		}
	}
	switch {
	case tree == headTree:
		return head, nil
	case tree == r.saved.Tree && r.saved.Parents == head:
		return r.saved.Commit, nil
	}
	return c.store().Commit(ctx, tree, "Save the uncommitted work of task "+c.Name, head)
}

// snapshot stores the checkout's files as a tree. If use is not nil, it is then called with a
// client whose index holds that tree. locked says that the caller has the checkout's lock.
func (c Checkout) snapshot(ctx context.Context, locked bool, use func(git.Client, snapshot) error) (snapshot, error) {
	client, err := c.fileClient(ctx)
	if err != nil {
		return snapshot{}, err
	}
	if locked {
		if err := c.settleIndex(ctx, client); err != nil {
			return snapshot{}, err
		}
	}
	index, written, err := readIndex(c.file(indexFile))
	if err != nil {
		return snapshot{}, err
	}
	scratch, cleanUp, err := scratchIndex(c.Dir, index, written)
	if err != nil {
		return snapshot{}, err
	}
	defer cleanUp()
	root, err := os.OpenRoot(c.Path())
	if err != nil {
		return snapshot{}, err
	}
	defer root.Close()

	client = client.WithFiles(c.Path(), scratch)
	s, err := scanFiles(ctx, client, c.Path())
	if err != nil {
		return snapshot{}, err
	}
	if err := c.followTracking(ctx, client, root, &s); err != nil {
		return snapshot{}, err
	}
	included := c.included()
	s.added = slices.DeleteFunc(s.added, func(name string) bool { return included[name] })
	if hasGitlink(index) {
		withWork, err := c.submodulesWithWork(ctx, root, client, "")
		if err != nil {
			return snapshot{}, err
		}
		for _, name := range withWork {
			s.unsaved = append(s.unsaved, "the submodule "+name+" has changes of its own")
		}
	}
	files, err := s.write(ctx, client, c.Path())
	if err == nil && use != nil {
		err = use(client, files)
	}
	return files, err
}

// hasGitlink reports whether an index may have a submodule, by the bytes of that mode and of the
// user id that follows it. That spares most repositories a listing of all their files.
func hasGitlink(index []byte) bool {
	const mode = "\x00\x00\xe0\x00"
	uid := os.Getuid()
	own := string([]byte{byte(uid >> 24), byte(uid >> 16), byte(uid >> 8), byte(uid)})
	return bytes.Contains(index, []byte(mode+own)) || bytes.Contains(index, []byte(mode+"\x00\x00\x00\x00"))
}

// settleIndex rewrites errand's index once it is more than a second old. Until then git cannot trust the
// times of the files that were written in the same second, and reads them all at each look. It
// makes the index anew if that is missing, or was torn by a power cut.
func (c Checkout) settleIndex(ctx context.Context, client git.Client) error {
	file := c.file(indexFile)
	index, err := os.Stat(file)
	given, givenErr := os.Stat(c.file(givenIndexFile))
	if err == nil && index.Size() > 0 && givenErr == nil {
		if !index.ModTime().Equal(given.ModTime()) || index.ModTime().Unix() == time.Now().Unix() {
			return nil
		}
	}
	if err := removeFile(file + ".lock"); err != nil {
		return err
	}
	client = client.WithFiles(c.Path(), file)
	refresh := []string{"update-index", "-q", "--ignore-submodules", "--refresh"}
	if err == nil && index.Size() > 0 {
		if _, err := client.Run(ctx, refresh...); err == nil || errors.Is(err, context.Cause(ctx)) {
			return err
		}
	}
	r, err := c.requireRecord(ctx)
	if err = cmp.Or(err, removeFile(file), removeFile(c.file(givenIndexFile))); err != nil {
		return err
	}
	if _, err := client.Run(ctx, "read-tree", r.saved.Commit); err != nil {
		return err
	}
	_, err = client.Run(ctx, refresh...)
	return err
}

// followTracking has the scan follow the task's own index where that overrules .gitignore: for a
// file that it added by force, one that it stopped tracking, and a submodule that it added.
func (c Checkout) followTracking(ctx context.Context, client git.Client, root *os.Root, s *scan) error {
	theirs, _ := readSmall(root, ".git/index")
	given, _ := os.ReadFile(c.file(givenIndexFile))
	if len(theirs) == 0 || bytes.Equal(theirs, given) {
		return nil
	}
	scratch, cleanUp, err := scratchIndex(c.Dir, theirs, time.Now())
	if err != nil {
		return err
	}
	defer cleanUp()
	task := client.WithFiles(c.Path(), scratch).WithObjects(filepath.Join(c.Path(), ".git", "objects"))
	listIgnored := []string{"ls-files", "-z", "--cached", "--ignored", "--exclude-standard"}
	var forced, had []string
	var unreadable error
	err = together(
		func() error { forced, unreadable = task.List(ctx, listIgnored...); return nil },
		func() (err error) { had, err = client.List(ctx, listIgnored...); return err },
	)
	if err != nil || unreadable != nil { // Ignored files are kept in the attic in any case.
		return err
	}
	isForced, wasTracked := setOf(forced), setOf(had)
	s.dropped = slices.DeleteFunc(had, func(name string) bool { return isForced[name] })
	for _, name := range forced {
		if !wasTracked[name] && !isGone(c.Path(), name) {
			s.added = append(s.added, name)
		}
	}
	if len(s.unsaved) == 0 {
		return nil
	}
	submodules, _ := submodulesOf(ctx, task)
	declared, _ := readSmall(root, ".gitmodules")
	for _, sub := range submodules {
		i := slices.Index(s.unsaved, sub.path+nestedRepository)
		if i < 0 || !bytes.Contains(declared, []byte("path = "+sub.path+"\n")) || readClone(root, sub.path).head == "" {
			continue
		}
		s.added = append(s.added, sub.path)
		withWork, err := c.workInSubmodule(ctx, root, client, submodule{path: sub.path})
		if err == nil && len(withWork) == 0 {
			s.unsaved = slices.Delete(s.unsaved, i, i+1)
		}
	}
	return nil
}

var errUnreadable = errors.New("the commits in its .git cannot be read")

// importCommits copies the task's commits to the user's repository. It returns the commit that the
// task is on, and its branches and stashes that this does not contain, by a name for people.
func (c Checkout) importCommits(ctx context.Context, r record) (head string, others map[string]string, err error) {
	root, err := os.OpenRoot(c.Path())
	if err != nil {
		return "", nil, err
	}
	defer root.Close()
	own := readClone(root, "")
	given, err := os.ReadFile(c.file(givenRefsFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", nil, err
	}
	head = cmp.Or(own.head, r.base.Commit)
	tips := own.own(parseRefs(string(given)))
	maps.DeleteFunc(tips, func(_, id string) bool { return id == head || id == r.base.Commit })
	if len(tips) == 0 && head == r.base.Commit {
		return head, nil, nil
	}

	wanted := append(slices.Collect(maps.Values(tips)), head)
	if err := c.copyObjects(ctx, filepath.Join(c.Path(), own.dir, "objects"), wanted, r); err != nil {
		return r.base.Commit, nil, err
	}
	others = map[string]string{}
	for name, id := range tips {
		apart, err := c.store().Run(ctx, "rev-list", "--max-count=1", id, "^"+head, "^"+r.base.Commit, "--")
		switch {
		case err != nil:
			return "", nil, err
		case apart == "":
		case strings.HasPrefix(name, "refs/stash"):
			others["its stash "+path.Base(name)] = id
		default:
			others["its branch "+strings.TrimPrefix(name, "refs/heads/")] = id
		}
	}
	return head, others, nil
}

// copyObjects sends commits through a pack, so that the user's repository works out each object's id for itself.
func (c Checkout) copyObjects(ctx context.Context, from string, commits []string, r record) error {
	revisions := strings.Join(commits, "^{commit}\n") + "^{commit}\n^" + r.base.Commit + "\n^" + r.saved.Commit + "\n"
	reader, writer := io.Pipe()
	var packErr error
	err := together(
		func() error {
			_, packErr = c.store().WithObjects(from).WithConfig("core.commitGraph=false").Stream(ctx,
				strings.NewReader(revisions), writer, "pack-objects", "--quiet", "--revs", "--stdout", "--window=0")
			return writer.Close()
		},
		func() error {
			_, err := c.store().Stream(ctx, reader, nil, "unpack-objects", "-q")
			_, _ = io.Copy(io.Discard, reader)
			return err
		},
	)
	if packErr != nil && ctx.Err() == nil {
		return fmt.Errorf("%w (%w)", errUnreadable, packErr)
	}
	return err
}
