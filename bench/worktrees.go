package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/worktree/checkout"
)

const repositoryFiles = 20_000

func init() { register("worktrees", (*bench).worktrees) }

// worktreeTimes are one side's times to make a checkout, and to look at one changed file in it:
// the first time, when git must still read the files that are as new as its index, and later.
type worktreeTimes struct{ make, first, later samples }

// worktrees measures errand's steps, as a shim's helper takes them, in turns with plain git.
func (b *bench) worktrees(ctx context.Context) error {
	dir := filepath.Join(b.dir, "repository")
	env := cleanEnv(b.dir, "GIT_CONFIG_NOSYSTEM=1")
	plain := program{path: "git", env: env, first: []string{"-C", dir}}
	if err := seedRepository(ctx, plain, dir); err != nil {
		return err
	}
	client := git.New(env)
	var ours, theirs worktreeTimes
	for round := range 5 {
		c := checkout.Checkout{
			Name: fmt.Sprint(round),
			Dir:  filepath.Join(b.dir, fmt.Sprint("ours", round)),
			Git:  client,
		}
		open := func() error {
			origin, err := checkout.Locate(ctx, client, dir, "")
			if err != nil {
				return err
			}
			c.Folder, c.Repo, c.Start, c.Target = "checkout", origin.Repo, origin.Commit, origin.Target
			_, err = c.Open(ctx)
			return err
		}
		save := func() error {
			saved, err := c.Save(ctx)
			if err == nil && saved.Changes.Files != 1 {
				return fmt.Errorf("%d files were saved, not 1", saved.Changes.Files)
			}
			return err
		}
		if err := ours.measure(filepath.Join(c.Dir, "checkout"), open, save); err != nil {
			return err
		}
		linked := filepath.Join(b.dir, fmt.Sprint("theirs", round))
		err := theirs.measure(linked,
			func() error { _, err := plain.run(ctx, "worktree", "add", "--detach", linked); return err },
			func() error { _, err := plain.run(ctx, "-C", linked, "status"); return err })
		if err != nil {
			return err
		}
	}
	files := count(repositoryFiles) + " files"
	b.atMost("make a checkout of "+files, ours.make, "`git worktree add`", theirs.make, 1.3)
	b.atMost("save a one-file change in it, the first time", ours.first, "`git status`", theirs.first, 2)
	b.atMost("save another", ours.later, "`git status`", theirs.later, 2)
	return nil
}

func (w *worktreeTimes) measure(dir string, create, look func() error) error {
	timed := func(s *samples, run func() error) error {
		syscall.Sync() // Or one side would pay for what the other wrote.
		start := time.Now()
		err := run()
		*s = append(*s, time.Since(start))
		return err
	}
	if err := timed(&w.make, create); err != nil {
		return err
	}
	time.Sleep(1100 * time.Millisecond) // No agent is quicker, and git compares times in whole seconds.
	for i, s := range []*samples{&w.first, &w.later, &w.later, &w.later} {
		if err := os.WriteFile(filepath.Join(dir, "0/0/0.txt"), fmt.Appendln(nil, dir, i), 0o644); err != nil {
			return err
		}
		if err := timed(s, look); err != nil {
			return err
		}
	}
	return nil
}

func seedRepository(ctx context.Context, plain program, dir string) error {
	for i := range repositoryFiles {
		path := filepath.Join(dir, fmt.Sprintf("%d/%d/%d.txt", i/1000, i/20%50, i%20))
		var text []byte
		for line := range 60 {
			text = fmt.Appendf(text, "This is line %d of the file with the number %d.\n", line, i)
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, text, 0o644); err != nil {
			return err
		}
	}
	for _, args := range [][]string{
		{"init"}, {"add", "--all"},
		{"-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0", "commit", "-m", "Begin"},
		{"gc"},
	} {
		if _, err := plain.run(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

// atMost prints errand's times beside another program's, of which they may be a limited multiple.
func (b *bench) atMost(measure string, ours samples, other string, theirs samples, limit float64) {
	ratio := ours.median().Seconds() / theirs.median().Seconds()
	fmt.Printf("| %s | %s | %s %s | %.2f× the time | at most %g× | %s |\n", measure, ours, other, theirs, ratio, limit,
		b.verdict(ratio <= limit))
}
