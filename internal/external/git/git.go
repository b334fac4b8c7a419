// Package git runs the programs git and gh on behalf of errand itself.
//
// A call names its git directory, so git never discovers one, and reads only that directory's
// config. A task's files can therefore be a call's work tree without the task's own .git having
// any say. No call runs a hook, a file system monitor or garbage collection, or enters a submodule.
package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/util/proc"
)

// ErrNotInstalled reports that there is no git to run.
var ErrNotInstalled = errors.New("git is not installed, or not on PATH; install git 2.38 or later")

// Client runs git. Its methods return changed copies, so one can be shared.
type Client struct {
	env    []string
	dir    string
	config []string
}

// alwaysConfig holds for every call, whatever the user's config says.
var alwaysConfig = []string{
	"core.hooksPath=" + os.DevNull, "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false",
	"submodule.recurse=false", "core.quotePath=false", "core.safecrlf=false", "core.fsync=objects,reference",
}

// WithoutLocation returns env less the variables that point git at a repository. git sets them
// for its hooks, and work that was submitted from a hook must not act on that repository.
func WithoutLocation(env []string) []string {
	return proc.Unsetenv(env, "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX",
		"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_QUARANTINE_PATH")
}

// New returns a client for the user whose environment is env.
func New(env []string) Client {
	env = proc.Unsetenv(WithoutLocation(env), "GIT_DIFF_OPTS", "GIT_EXTERNAL_DIFF", "GIT_GLOB_PATHSPECS",
		"GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS", "GIT_LITERAL_PATHSPECS", "GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE")
	// A relative entry of PATH would find programs among a task's files.
	path := slices.DeleteFunc(filepath.SplitList(proc.Getenv(env, "PATH")), func(dir string) bool {
		return !filepath.IsAbs(dir)
	})
	return Client{env: env, dir: "/", config: alwaysConfig}.WithEnv(
		"PATH="+cmp.Or(strings.Join(path, ":"), "/usr/local/bin:/usr/bin:/bin"),
		"LC_ALL=C", "GIT_TERMINAL_PROMPT=0", "GIT_OPTIONAL_LOCKS=0")
}

// In returns a client that runs in dir. Unless it has a git directory, git discovers one from there.
func (c Client) In(dir string) Client {
	c.dir = dir
	return c
}

// WithEnv returns a client with these NAME=value entries.
func (c Client) WithEnv(entries ...string) Client {
	c.env = proc.Override(slices.Clone(c.env), entries)
	return c
}

// WithConfig returns a client with these key=value settings.
func (c Client) WithConfig(settings ...string) Client {
	c.config = slices.Concat(c.config, settings)
	return c
}

// WithFiles returns a client whose work tree is dir, with an index file of errand's own.
func (c Client) WithFiles(dir, index string) Client {
	return c.In(dir).WithEnv("GIT_WORK_TREE="+dir, "GIT_INDEX_FILE="+index).WithConfig(
		"core.splitIndex=false", "core.untrackedCache=false", "core.ignoreStat=false")
}

// IndexFile returns the index that WithFiles gave the client.
func (c Client) IndexFile() string { return proc.Getenv(c.env, "GIT_INDEX_FILE") }

// WithObjects returns a client that also reads the objects in dir.
func (c Client) WithObjects(dir string) Client {
	return c.WithEnv(`GIT_ALTERNATE_OBJECT_DIRECTORIES="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(dir) +
		`"`)
}

// Has reports whether a program is on the client's PATH.
func (c Client) Has(program string) bool {
	_, err := proc.Locate(program, "/", c.env)
	return err == nil
}

// Run returns what git prints, less its last line end.
func (c Client) Run(ctx context.Context, args ...string) (string, error) {
	return c.Feed(ctx, "", args...)
}

// Feed is Run with a standard input.
func (c Client) Feed(ctx context.Context, input string, args ...string) (string, error) {
	var out bytes.Buffer
	_, err := c.Stream(ctx, strings.NewReader(input), &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// List is Run for a command that ends each item with a NUL.
func (c Client) List(ctx context.Context, args ...string) ([]string, error) {
	out, err := c.Run(ctx, args...)
	return SplitNUL(out), err
}

// Stream runs git between a reader and a writer, and returns its warnings.
func (c Client) Stream(ctx context.Context, in io.Reader, out io.Writer, args ...string) (string, error) {
	var options []string
	for _, setting := range c.config {
		options = append(options, "-c", setting)
	}
	warnings, err := c.execute(ctx, "git", slices.Concat(options, args), in, out)
	if failure, ok := errors.AsType[*Error](err); ok {
		failure.Command = "git " + args[0]
	}
	if errors.Is(err, proc.ErrNoProgram) {
		return "", ErrNotInstalled
	}
	return warnings, err
}

func (c Client) execute(ctx context.Context, name string, args []string, in io.Reader, out io.Writer) (string, error) {
	program, err := proc.Locate(name, "/", c.env)
	if err != nil {
		return "", err
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = c.dir, c.env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = in, out, &stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // git then removes its lock files.
	cmd.WaitDelay = 5 * time.Second
	err = cmd.Run()
	if err != nil && ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", &Error{Command: name, Code: exit.ExitCode(), Stderr: cmp.Or(stderr.String(), exit.String())}
	}
	return stderr.String(), err
}

// Error is a run of git or gh that failed.
type Error struct {
	Command string
	Code    int
	Stderr  string
}

func (e *Error) Error() string {
	const maxLines = 6
	var lines []string
	for line := range strings.Lines(e.Stderr) {
		line = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(line), "fatal: "), "error: ")
		if line != "" && !strings.HasPrefix(line, "hint:") && len(lines) < maxLines {
			lines = append(lines, line)
		}
	}
	return fmt.Sprintf("%s: %s", e.Command, strings.Join(lines, "; "))
}

// exitedWith reports whether err is an exit with this code, by which some commands answer no.
func exitedWith(err error, code int) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Code == code
}

// SplitNUL returns the items of a text that ends each with a NUL.
func SplitNUL(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == 0 })
}

// JoinNUL is the inverse of SplitNUL.
func JoinNUL(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return strings.Join(items, "\x00") + "\x00"
}

// Names lists the first few paths, for a message.
func Names(paths []string) string {
	const shown = 5
	if len(paths) <= shown {
		return strings.Join(paths, ", ")
	}
	return strings.Join(paths[:shown], ", ") + " and " + strconv.Itoa(len(paths)-shown) + " more"
}
