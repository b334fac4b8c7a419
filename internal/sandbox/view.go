package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/errand-run/errand/internal/util/proc"
)

// systemPaths are readable in every sandbox. /run and /var are not among them, because a
// read-only mount does not stop a connection to a socket, and that is where sockets are.
var systemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys",
	"/nix/store", "/gnu/store", "/snap",
}

// fallbackHome is the home directory of work whose HOME is of no use.
const fallbackHome = "/home/sandbox"

type mountKind int

const (
	// link is a symbolic link of the machine's, made again in the sandbox.
	link mountKind = iota
	// private is a directory that errand keeps for this work alone.
	private
	readable
	writable
	// protected is read-only although it lies in something writable.
	protected
	// hidden covers something that lies in a readable mount.
	hidden
)

// mount is one thing that a sandbox has at a path.
type mount struct {
	kind mountKind
	path string
	// source is the path on the machine, or the target of a link.
	source string
}

// view is the file system that a sandbox sees.
type view struct {
	mounts map[string]mount
	// home and dir are the real paths of the home directory and of the work's.
	home, dir string
	// untrusted are the machine's directories that the work can write.
	untrusted []string
	// watched are paths that must stay as they are, but that no mount can protect.
	watched []watchedPath
	// goModules is the user's download cache of Go modules, if there is one.
	goModules string
}

func (p Policy) view(work Work) (*view, error) {
	v, err := p.openView(work)
	if err != nil {
		return nil, err
	}
	v.addToolchains(work.Env)
	v.addLinkedProgram(work.Program)
	v.addAgent(p.Agent, work.Conversation)
	for _, dir := range v.untrusted {
		if p.Checkout == "" || !within(dir, realPath(p.Checkout)) {
			v.protectProject(dir)
		}
	}
	if p.Checkout == "" {
		v.addRepository(!p.ReadOnly)
	}
	stateRoot := realPath(p.StateRoot)
	if v.isVisible(stateRoot) {
		v.add(mount{kind: hidden, path: stateRoot})
	}
	return v, nil
}

// openView returns a view with the system, the private directories and the paths that were asked for.
func (p Policy) openView(work Work) (*view, error) {
	v := &view{mounts: map[string]mount{}, home: fallbackHome}
	for _, path := range systemPaths {
		_ = v.open(path, readable) // No machine has them all.
	}
	home := proc.Getenv(work.Env, "HOME")
	if filepath.IsAbs(home) && realPath(home) != "/" {
		v.home = realPath(home)
	}
	v.add(mount{kind: private, path: "/tmp", source: work.Private.temp()})
	v.add(mount{kind: private, path: v.home, source: work.Private.home()})

	read, write := slices.Clone(p.Read), slices.Clone(p.Write)
	own := cmp.Or(p.Checkout, work.Dir)
	if p.ReadOnly {
		read = append(read, own)
	} else {
		write = append(write, own)
	}
	for _, path := range write {
		v.untrusted = append(v.untrusted, realPath(path))
	}
	for _, path := range slices.Concat(read, write) {
		kind := readable
		if slices.Contains(write, path) {
			kind = writable
		}
		if err := p.checkBreadth(realPath(path), kind, v.home); err != nil {
			return nil, err
		}
		if err := v.open(path, kind); err != nil {
			return nil, pathError(path, err)
		}
	}
	v.dir = realPath(work.Dir)
	return v, nil
}

// checkBreadth refuses a path that would leave the sandbox with nothing to protect.
func (p Policy) checkBreadth(path string, kind mountKind, home string) error {
	switch {
	case path == home, path == "/", kind == writable && within(home, path):
		return fmt.Errorf("a sandbox in %s would open the whole home directory; "+
			"use a project's directory, and name only the paths that the work needs", path)
	case path == realPath(p.StateRoot), kind == writable && within(realPath(p.StateRoot), path):
		return fmt.Errorf("a sandbox in %s would open errand's state root %s; use another directory", path, p.StateRoot)
	case path == "/tmp":
		return errors.New("a sandbox in /tmp would open the files and sockets of other programs; " +
			"use a directory below it")
	}
	return nil
}

func (v *view) addAgent(agent Agent, conversation string) {
	for i, path := range agent.Stores {
		store := filepath.Join(conversation, "store-"+strconv.Itoa(i))
		if resolved, err := v.resolve(path); err == nil {
			path = resolved
		}
		v.add(mount{kind: private, path: path, source: store})
	}
	// A user need not have any of these.
	for _, path := range agent.Settings {
		if filepath.IsAbs(path) {
			_ = v.open(path, protected)
		}
	}
	for _, path := range agent.Logins {
		_ = v.open(path, writable)
	}
}

// add puts a mount in the view. Of two at one path, the later kind in the list of kinds wins.
func (v *view) add(m mount) {
	earlier, taken := v.mounts[m.path]
	if !taken || earlier.kind < m.kind {
		v.mounts[m.path] = m
	}
}

// open makes one of the machine's paths visible under the same name.
func (v *view) open(path string, kind mountKind) error {
	resolved, err := v.resolve(path)
	if err != nil {
		return err
	}
	if kind != readable || !v.isVisible(resolved) {
		v.add(mount{kind: kind, path: resolved, source: resolved})
	}
	return nil
}

var errUntrustedLink = errors.New("it goes through a link that the work could have made")

// resolve returns the real path of an existing file, and adds the links on the way to the view.
func (v *view) resolve(path string) (string, error) {
	const maxLinks = 40
	var links []mount
	resolved, rest := "/", strings.Split(path, "/")
	for len(rest) > 0 {
		next := filepath.Join(resolved, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(next)
		if err != nil {
			return "", err
		}
		if info.Mode()&os.ModeSymlink == 0 {
			resolved = next
			continue
		}
		target, err := os.Readlink(next)
		switch {
		case err != nil:
			return "", err
		case v.isUntrusted(next):
			return "", errUntrustedLink
		case len(links) == maxLinks:
			return "", errors.New("it goes through too many links")
		case filepath.IsAbs(target):
			resolved = "/"
		}
		links = append(links, mount{kind: link, path: next, source: target})
		rest = append(strings.Split(target, "/"), rest...)
	}
	for _, l := range links {
		v.add(l)
	}
	return resolved, nil
}

func (v *view) isUntrusted(path string) bool {
	return slices.ContainsFunc(v.untrusted, func(dir string) bool { return within(path, dir) })
}

// holder returns the nearest mount at or above a path. If there is none, its path is empty.
func (v *view) holder(path string) mount {
	for ; path != "/"; path = filepath.Dir(path) {
		if m, ok := v.mounts[path]; ok && m.kind != link {
			return m
		}
	}
	return mount{kind: hidden}
}

// isVisible reports whether the sandbox has the machine's own file at a path.
func (v *view) isVisible(path string) bool {
	kind := v.holder(path).kind
	return kind != private && kind != hidden
}

// sorted returns the mounts with each before those below it.
func (v *view) sorted() []mount {
	var all []mount
	for _, m := range v.mounts {
		all = append(all, m)
	}
	slices.SortFunc(all, func(a, b mount) int { return strings.Compare(a.path, b.path) })
	return all
}

// args returns the arguments with which bubblewrap builds the view.
func (v *view) args() []string {
	args := []string{"--proc", "/proc", "--dev", "/dev"}
	if os.Geteuid() == 0 {
		// Root needs no capability to change the kernel's settings, some of which run programs.
		args = append(args, "--ro-bind", "/proc/sys", "/proc/sys")
	}
	for _, m := range v.sorted() {
		switch m.kind {
		case private, writable:
			args = append(args, "--bind", m.source, m.path)
		case readable, protected:
			args = append(args, "--ro-bind", m.source, m.path)
		case hidden:
			args = append(args, "--tmpfs", m.path)
		case link:
			// In a mount of the machine's it is there already, and Private makes those in its own.
			if v.holder(m.path).kind == hidden {
				args = append(args, "--symlink", m.source, m.path)
			}
		}
	}
	return append(args, "--remount-ro", "/")
}

// realPath returns a path with its links resolved, or as it is if it does not exist.
func realPath(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return filepath.Clean(path)
	}
	return resolved
}
