package checkout

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/external/git"
)

// This file keeps the work that errand lands in the user's checkout out of the diff of a task that works there.

// landings returns the commits that errand has landed in the checkout, newest first.
func (p InPlace) landings(ctx context.Context) []string {
	// A branch with no commit has no log, and so no landings.
	commits, _ := p.withOwnObjects(p.Git.Checkout(p.Repo)).
		Run(ctx, "rev-list", "--walk-reflogs", "--grep-reflog=^"+git.LandAction+":", "HEAD", "--")
	return strings.Fields(commits)
}

// snapshotWithLandings takes a snapshot that no landing has interrupted, and lists the landings before it.
func (p InPlace) snapshotWithLandings(ctx context.Context) (tree string, landings []string, err error) {
	for {
		landings = p.landings(ctx)
		tree, err = p.snapshot(ctx)
		if err != nil || slices.Equal(landings, p.landings(ctx)) {
			return tree, landings, err
		}
	}
}

// changeSoFar returns what has changed since Begin other than by landings, and the tree of the files as they are.
func (p InPlace) changeSoFar(ctx context.Context) (own Diff, tree string, err error) {
	before, err := os.ReadFile(filepath.Join(p.Dir, beforeFile))
	if err != nil {
		return own, "", err
	}
	lastLanding, err := os.ReadFile(filepath.Join(p.Dir, lastLandingFile))
	if err != nil {
		return own, "", err
	}
	tree, landings, err := p.snapshotWithLandings(ctx)
	if err != nil {
		return own, "", err
	}
	earlier := slices.Index(landings, string(lastLanding))
	if earlier >= 0 {
		landings = landings[:earlier]
	}

	// A landing is added to the first snapshot. If it builds on a commit of the task's, it does not
	// fit there, and is taken out of the second.
	own = p.between(string(before), tree)
	var misfits []string
	for _, commit := range slices.Backward(landings) {
		with, err := p.apply(ctx, own.From, commit+"^", commit)
		if err != nil {
			misfits = append(misfits, commit)
			continue
		}
		own.From = with
	}
	for _, commit := range slices.Backward(misfits) {
		if without, err := p.apply(ctx, own.To, commit, commit+"^"); err == nil {
			own.To = without
		}
	}
	return own, tree, ctx.Err()
}

// apply returns a tree with the change between two commits made to it. It uses a patch, because a merge
// would run the drivers that the repository's config names.
func (p InPlace) apply(ctx context.Context, tree, from, to string) (string, error) {
	var patch bytes.Buffer
	if err := p.between(from, to).Patch(ctx, &patch); err != nil {
		return "", err
	}
	index, cleanUp, err := scratchIndex(p.Dir, nil, time.Time{})
	if err != nil {
		return "", err
	}
	defer cleanUp()
	patchFile := index + ".patch"
	if err := os.WriteFile(patchFile, patch.Bytes(), 0o600); err != nil {
		return "", err
	}
	client, err := withSafeFilters(ctx, p.withOwnObjects(p.Git.Checkout(p.Repo)), p.Confined)
	if err != nil {
		return "", err
	}
	client = client.WithFiles(p.Repo.Root, index)
	if _, err := client.Run(ctx, "read-tree", tree); err != nil {
		return "", err
	}
	if _, err := client.Run(ctx, "apply", "--cached", "--whitespace=nowarn", patchFile); err != nil {
		return "", err
	}
	return client.Run(ctx, "write-tree")
}
