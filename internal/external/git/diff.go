package git

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/errand-run/errand/task"
)

func diffArgs(from, to string, options ...string) []string {
	return slices.Concat([]string{"diff-tree", "-r", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none"},
		options, []string{from, to, "--"})
}

// Patch writes the difference between two trees or commits, as git apply takes it.
func (c Client) Patch(ctx context.Context, w io.Writer, from, to string) error {
	_, err := c.Stream(ctx, nil, w, diffArgs(from, to, "--find-renames", "--patch", "--binary")...)
	return err
}

// TextPatch is Patch without the content of binary files, among which it counts any file over 8 MiB.
func (c Client) TextPatch(ctx context.Context, w io.Writer, from, to string) error {
	_, err := c.WithConfig("core.bigFileThreshold=8m", "diff.suppressBlankEmpty=false").
		Stream(ctx, nil, w, diffArgs(from, to, "--find-renames", "--patch", "--full-index")...)
	return err
}

// Matching returns those of some paths whose files in a tree have a line that matches an extended regular expression.
func (c Client) Matching(ctx context.Context, tree, pattern string, paths []string) ([]string, error) {
	found, err := c.WithEnv("GIT_LITERAL_PATHSPECS=1").List(ctx,
		append([]string{"grep", "-z", "-l", "-I", "-E", "--no-color", "-e", pattern, tree, "--"}, paths...)...)
	if exitedWith(err, 1) {
		return nil, nil
	}
	for i := range found {
		found[i] = strings.TrimPrefix(found[i], tree+":")
	}
	return found, err
}

// Paths returns the paths that differ between two trees or commits, as far as git diff's options select them.
func (c Client) Paths(ctx context.Context, from, to string, options ...string) ([]string, error) {
	return c.List(ctx, diffArgs(from, to, append([]string{"-z", "--name-only"}, options...)...)...)
}

// Files returns the files that differ between two trees or commits, with their counts of lines.
func (c Client) Files(ctx context.Context, from, to string) ([]task.FileChange, error) {
	items, err := c.List(ctx, diffArgs(from, to, "--find-renames", "-z", "--raw", "--numstat")...)
	if err != nil {
		return nil, err
	}
	// First comes ":MODES IDS STATUS" and a path for each file, and then "ADDED\tDELETED\tPATH" for each.
	// A rename has two paths, as items of their own in both parts.
	var files []task.FileChange
	for len(items) >= 2 && strings.HasPrefix(items[0], ":") {
		file := task.FileChange{Path: items[1], Kind: task.FileModified}
		switch items[0][strings.LastIndexByte(items[0], ' ')+1] {
		case 'A':
			file.Kind = task.FileAdded
		case 'D':
			file.Kind = task.FileDeleted
		case 'R':
			file = task.FileChange{From: items[1], Path: items[2], Kind: task.FileRenamed}
			items = items[1:]
		}
		files = append(files, file)
		items = items[2:]
	}
	for i := range files {
		if len(items) == 0 {
			return nil, fmt.Errorf("git diff-tree gave no count of lines for %s", files[i].Path)
		}
		counts := strings.SplitN(items[0], "\t", 3)
		files[i].Binary = counts[0] == "-"
		files[i].Additions, _ = strconv.Atoi(counts[0])
		files[i].Deletions, _ = strconv.Atoi(counts[1])
		items = items[1:]
		if files[i].Kind == task.FileRenamed {
			items = items[2:]
		}
	}
	return files, nil
}

// Total adds up the files of a diff.
func Total(files []task.FileChange) task.Changes {
	total := task.Changes{Files: len(files)}
	for _, file := range files {
		total.Additions += file.Additions
		total.Deletions += file.Deletions
		// A new test cannot make a check pass that would have failed.
		if file.Kind != task.FileAdded && (isTest(file.Path) || isTest(file.From)) {
			total.TestFiles++
		}
	}
	return total
}

// isTest reports whether a path follows one of the common conventions for tests and their data.
func isTest(file string) bool {
	dirs := []string{"test", "tests", "spec", "specs", "__tests__", "__snapshots__", "testdata", "e2e"}
	for dir := range strings.SplitSeq(strings.ToLower(path.Dir(file)), "/") {
		if slices.Contains(dirs, dir) {
			return true
		}
	}
	stem := strings.TrimSuffix(path.Base(file), path.Ext(file))
	if strings.HasSuffix(stem, "Test") || strings.HasSuffix(stem, "Tests") {
		return true
	}
	words := strings.FieldsFunc(strings.ToLower(stem), func(r rune) bool { return strings.ContainsRune("._-", r) })
	if len(words) == 0 {
		return false
	}
	last := words[len(words)-1]
	return words[0] == "test" || last == "test" || last == "tests" || last == "conftest" ||
		last == "spec" && len(words) > 1
}
