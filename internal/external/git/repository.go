package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"
)

// ErrNoRepository reports a directory that is not in a git checkout.
var ErrNoRepository = errors.New("not in a git repository")

// Repository is a checkout of the user's, whose config can be trusted.
type Repository struct {
	// Root is the top of the checkout.
	Root string `json:"root"`
	// GitDir has the checkout's HEAD and index, and CommonDir its objects, refs and config. They
	// differ only in a linked worktree.
	GitDir    string `json:"gitDir"`
	CommonDir string `json:"commonDir"`
}

// Find returns the repository that dir is in, and dir's path inside it.
func (c Client) Find(ctx context.Context, dir string) (repo Repository, subdir string, err error) {
	if !mayBeInRepository(dir) {
		return repo, "", fmt.Errorf("%s is %w", dir, ErrNoRepository)
	}
	out, err := c.In(dir).Run(ctx, "rev-parse", "--path-format=absolute",
		"--show-toplevel", "--git-dir", "--git-common-dir", "--show-prefix")
	if failure, ok := errors.AsType[*Error](err); ok {
		if strings.Contains(failure.Stderr, "not a git repository") || strings.Contains(failure.Stderr, "work tree") {
			return repo, "", fmt.Errorf("%s is %w", dir, ErrNoRepository)
		}
	}
	if err != nil {
		return repo, "", err
	}
	lines := strings.Split(out, "\n")
	if len(lines) != 4 || !utf8.ValidString(out) {
		return repo, "", fmt.Errorf("git does not say where the repository of %q is; errand needs git 2.38 or later, "+
			"and a path in UTF-8 with no line break", dir)
	}
	return Repository{Root: lines[0], GitDir: lines[1], CommonDir: lines[2]}, strings.TrimSuffix(lines[3], "/"), nil
}

// mayBeInRepository spares a run of git for a directory with no .git at or above it.
func mayBeInRepository(dir string) bool {
	dir, err := filepath.EvalSymlinks(dir)
	for err == nil {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return true
		}
		if dir == filepath.Dir(dir) {
			break
		}
		dir = filepath.Dir(dir)
	}
	return false
}

// Exists reports whether the repository is still where it was found.
func (r Repository) Exists() bool {
	_, err := os.Stat(r.Objects())
	return err == nil
}

// Objects returns the directory of the repository's objects.
func (r Repository) Objects() string { return filepath.Join(r.CommonDir, "objects") }

// Store returns a client for the repository's objects and refs. It sees no files and no index.
func (c Client) Store(r Repository) Client {
	return c.In(r.CommonDir).WithEnv("GIT_DIR="+r.CommonDir, "GIT_COMMON_DIR="+r.CommonDir,
		"GIT_INDEX_FILE="+filepath.Join(r.CommonDir, "errand-no-index"))
}

// Checkout returns a client for the user's own files, HEAD and index.
func (c Client) Checkout(r Repository) Client {
	return c.In(r.Root).WithEnv("GIT_DIR="+r.GitDir, "GIT_COMMON_DIR="+r.CommonDir, "GIT_WORK_TREE="+r.Root)
}

// Resolve returns the id of the object that a revision names, or "" if there is none.
func (c Client) Resolve(ctx context.Context, revision string) (string, error) {
	id, err := c.Run(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", revision)
	if exitedWith(err, 1) {
		return "", nil
	}
	return id, err
}

// FullName returns the ref that a revision names, such as refs/heads/main, or "" if it is no ref.
func (c Client) FullName(ctx context.Context, revision string) (string, error) {
	name, err := c.Run(ctx, "rev-parse", "--quiet", "--verify", "--symbolic-full-name", "--end-of-options", revision)
	if exitedWith(err, 1) || !strings.HasPrefix(name, "refs/") && err == nil {
		return "", nil
	}
	return name, err
}

// IsAncestor reports whether a commit is in the history of another.
func (c Client) IsAncestor(ctx context.Context, commit, of string) (bool, error) {
	_, err := c.Run(ctx, "merge-base", "--is-ancestor", commit, of)
	if exitedWith(err, 1) {
		return false, nil
	}
	return err == nil, err
}

// MergeBase returns the latest commit that two histories share, or "" if they share none.
func (c Client) MergeBase(ctx context.Context, a, b string) (string, error) {
	id, err := c.Run(ctx, "merge-base", a, b)
	if exitedWith(err, 1) {
		return "", nil
	}
	return id, err
}

// Ref is a ref and the commit that it points to.
type Ref struct {
	Commit, Tree string
	// Parents are separated by spaces.
	Parents string
	// CheckedOut is the root of the checkout that is on this branch, if any is.
	CheckedOut string
}

// Refs returns the refs that are, or are below, the given names, by their full names.
func (c Client) Refs(ctx context.Context, names ...string) (map[string]Ref, error) {
	const format = "--format=%(refname)%00%(objectname)%00%(tree)%00%(parent)%00%(worktreepath)"
	out, err := c.Run(ctx, append([]string{"for-each-ref", format, "--"}, names...)...)
	refs := map[string]Ref{}
	for line := range strings.SplitSeq(out, "\n") {
		fields := strings.Split(line, "\x00")
		if len(fields) == 5 {
			refs[fields[0]] = Ref{Commit: fields[1], Tree: fields[2], Parents: fields[3], CheckedOut: fields[4]}
		}
	}
	return refs, err
}

// Setting is one line of git's config.
type Setting struct {
	Key, Value string
	// Local says that it is the repository's own.
	Local bool
}

// Config is all of git's settings, in the order that git reads them.
type Config []Setting

// Config reads the settings that hold for the client's repository.
func (c Client) Config(ctx context.Context) (Config, error) {
	items, err := c.List(ctx, "config", "--list", "--null", "--show-scope")
	var config Config
	for i := 0; i+1 < len(items); i += 2 {
		key, value, hasValue := strings.Cut(items[i+1], "\n")
		if !hasValue {
			value = "true"
		}
		config = append(config, Setting{Key: key, Value: value, Local: items[i] == "local"})
	}
	return config, err
}

// Get returns the value of a key, whose section and name must be in lower case.
func (c Config) Get(key string) string {
	value := ""
	for _, setting := range c {
		if setting.Key == key {
			value = setting.Value
		}
	}
	return value
}

// Commit makes a commit under errand's own name, which needs no identity to be configured.
func (c Client) Commit(ctx context.Context, tree, message string, parents ...string) (string, error) {
	return c.WithEnv("GIT_AUTHOR_NAME=errand", "GIT_AUTHOR_EMAIL=errand@localhost",
		"GIT_COMMITTER_NAME=errand", "GIT_COMMITTER_EMAIL=errand@localhost").commit(ctx, tree, message, parents)
}

// CommitAsUser makes a commit with the user's identity, signed if the user signs commits.
func (c Client) CommitAsUser(ctx context.Context, tree, message string, parents ...string) (string, error) {
	sign, err := c.Run(ctx, "config", "--type=bool", "--default=false", "commit.gpgSign")
	if err != nil {
		return "", err
	}
	var options []string
	if sign == "true" {
		options = append(options, "-S")
	}
	commit, err := c.commit(ctx, tree, message, parents, options...)
	if failure, ok := errors.AsType[*Error](err); ok && strings.Contains(failure.Stderr, "identity unknown") {
		return "", errors.New("git does not know who you are; set user.name and user.email with git config")
	}
	return commit, err
}

func (c Client) commit(ctx context.Context, tree, message string, parents []string, options ...string) (string, error) {
	args := append([]string{"commit-tree", tree}, options...)
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	return c.Feed(ctx, strings.TrimSpace(message)+"\n", args...)
}
