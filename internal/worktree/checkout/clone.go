package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/external/git"
	"github.com/errand-run/errand/internal/util/durable"
)

// writeClone makes the .git of a new checkout, on its own branch at commit. It is written here and
// not by git clone, which fixes the format of its refs as the one that readClone reads.
func (c Checkout) writeClone(ctx context.Context, gitDir, base, commit string) error {
	var config git.Config
	var refs string
	err := together(
		func() (err error) { config, err = c.store().Config(ctx); return err },
		func() (err error) {
			refs, err = c.store().Run(ctx, "for-each-ref", "--format=%(objectname) %(refname)",
				"refs/remotes", "refs/tags")
			return err
		},
	)
	if err != nil {
		return err
	}
	if c.Target != "" && c.Target != "errand" {
		refs += "\n" + base + " refs/heads/" + c.Target
	}
	refs = strings.TrimLeft(refs+"\n", "\n")
	files := map[string]string{
		"HEAD":                    "ref: " + c.branchRef() + "\n",
		c.branchRef():             commit + "\n",
		"packed-refs":             refs,
		"config":                  c.cloneConfig(config, commit),
		"objects/info/alternates": c.Repo.Objects() + "\n",
	}
	for _, name := range []string{"shallow", "info/exclude", "info/attributes"} {
		if data, err := os.ReadFile(filepath.Join(c.Repo.CommonDir, name)); err == nil {
			files[name] = string(data)
		}
	}
	for name, content := range files {
		file := filepath.Join(gitDir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(file, []byte(content), 0o666); err != nil {
			return err
		}
	}
	return durable.WriteFile(c.file(givenRefsFile), []byte(refs))
}

// cloneConfig carries over the user's identity and remotes, and what decides how files are stored.
func (c Checkout) cloneConfig(user git.Config, commit string) string {
	const sha1Length = 40
	settings := git.Config{
		{Key: "core.repositoryformatversion", Value: "0"}, {Key: "core.bare", Value: "false"},
		{Key: "core.logallrefupdates", Value: "true"}, {Key: "gc.auto", Value: "0"},
	}
	if len(commit) != sha1Length {
		settings[0].Value = "1"
		settings = append(settings, git.Setting{Key: "extensions.objectformat", Value: "sha256"})
	}
	storage := []string{
		"core.autocrlf", "core.eol", "core.filemode", "core.ignorecase", "core.symlinks", "core.precomposeunicode",
	}
	for _, setting := range user {
		section, _, _ := strings.Cut(setting.Key, ".")
		switch {
		case setting.Key == "user.name", setting.Key == "user.email", slices.Contains(storage, setting.Key):
		case !setting.Local:
			continue
		case section == "remote", section == "lfs":
			if c.Confined {
				setting.Value = withoutCredentials(setting.Value)
			}
		case section == "filter" && (!c.Confined || strings.HasPrefix(setting.Key, "filter.lfs.")):
		default:
			continue
		}
		settings = append(settings, setting)
	}
	var text strings.Builder
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	for _, setting := range settings {
		first, last := strings.IndexByte(setting.Key, '.'), strings.LastIndexByte(setting.Key, '.')
		header := setting.Key[:first]
		if first != last {
			header += ` "` + quote(setting.Key[first+1:last]) + `"`
		}
		fmt.Fprintf(&text, "[%s]\n\t%s = \"%s\"\n", header, setting.Key[last+1:], quote(setting.Value))
	}
	return text.String()
}

func withoutCredentials(value string) string {
	address, err := url.Parse(value)
	if err != nil || address.User == nil || !strings.HasPrefix(address.Scheme, "http") {
		return value
	}
	address.User = nil
	return address.String()
}

// pointClone puts the clone on its own branch at commit, with errand's index, and with the target at base.
func (c Checkout) pointClone(base, commit string) error {
	root, err := os.OpenRoot(c.Path())
	if err != nil {
		return err
	}
	defer root.Close()
	if info, err := root.Lstat(".git"); err != nil || !info.IsDir() {
		return nil // The task has done away with it.
	}
	files := map[string]string{"HEAD": "ref: " + c.branchRef() + "\n", c.branchRef(): commit + "\n"}
	if c.Target != "" && c.Target != "errand" {
		files["refs/heads/"+c.Target] = base + "\n"
	}
	for name, content := range files {
		if err := replaceFile(root, path.Join(".git", name), []byte(content)); err != nil {
			return err
		}
	}
	unfinished := []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply", "sequencer"}
	for _, name := range unfinished {
		if err := root.RemoveAll(path.Join(".git", name)); err != nil {
			return err
		}
	}
	return c.giveIndex(root)
}

// giveIndex copies errand's index to the clone, so that the task's git need not read every file.
func (c Checkout) giveIndex(root *os.Root) error {
	index, written, err := readIndex(c.file(indexFile))
	if err != nil {
		return err
	}
	if err := replaceFile(root, ".git/index", index); err != nil {
		return err
	}
	if err := root.Chtimes(".git/index", written, written); err != nil {
		return err
	}
	return writeIndex(c.file(givenIndexFile), index, written)
}

// replaceFile writes a file anew, and never through whatever had its name.
func replaceFile(root *os.Root, name string, content []byte) error {
	if err := root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	if err := root.RemoveAll(name); err != nil {
		return err
	}
	return root.WriteFile(name, content, 0o666)
}

// clone is what a git directory that belongs to a task says of itself.
type clone struct {
	// dir is the git directory, relative to the checkout, or "" if there is none.
	dir string
	// head is "" on a branch with no commits.
	head string
	// refs has each ref's object, and each stash's under the name refs/stash/N.
	refs map[string]string
}

// readClone reads the refs of the repository at a path in the checkout, without running git there.
func readClone(root *os.Root, at string) clone {
	found := clone{dir: path.Join(at, ".git"), refs: map[string]string{}}
	link, _ := readSmall(root, found.dir)
	target, ok := strings.CutPrefix(string(link), "gitdir: ")
	if ok {
		found.dir = path.Join(at, strings.TrimSpace(target))
	}
	if info, err := root.Stat(path.Join(found.dir, "objects")); err != nil || !info.IsDir() {
		return clone{}
	}
	read := func(name string) string {
		data, _ := readSmall(root, path.Join(found.dir, name))
		return strings.TrimSpace(string(data))
	}
	found.refs = parseRefs(read("packed-refs"))
	_ = fs.WalkDir(root.FS(), path.Join(found.dir, "refs"), func(file string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(file, found.dir+"/")
		if err == nil && entry.Type().IsRegular() && isObjectID(read(name)) {
			found.refs[name] = read(name)
		}
		return nil
	})
	for i, line := range strings.Split(read("logs/refs/stash"), "\n") {
		fields := strings.Fields(line)
		if len(fields) > 1 && isObjectID(fields[1]) {
			delete(found.refs, "refs/stash")
			found.refs[fmt.Sprintf("refs/stash/%d", i)] = fields[1]
		}
	}
	found.head = read("HEAD")
	branch, isOnBranch := strings.CutPrefix(found.head, "ref: ")
	if isOnBranch {
		found.head = found.refs[branch]
	}
	if !isObjectID(found.head) {
		found.head = ""
	}
	return found
}

// own returns the branches and stashes that the task has made or moved.
func (cl clone) own(given map[string]string) map[string]string {
	own := maps.Clone(cl.refs)
	maps.DeleteFunc(own, func(name, id string) bool {
		return given[name] == id || !strings.HasPrefix(name, "refs/heads/") && !strings.HasPrefix(name, "refs/stash")
	})
	return own
}

// parseRefs reads lines of an object id and a name, as in packed-refs.
func parseRefs(text string) map[string]string {
	refs := map[string]string{}
	for line := range strings.Lines(text) {
		id, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if isObjectID(id) {
			refs[name] = id
		}
	}
	return refs
}

func isObjectID(text string) bool {
	return (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdef") == ""
}

// maxGitFile bounds what is read of one file in a task's git directory.
const maxGitFile = 512 << 20

// readSmall reads a file that a task controls, and which may be a pipe or endless.
func readSmall(root *os.Root, name string) ([]byte, error) {
	data, _, err := readWithTime(root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0))
	return data, err
}

func readWithTime(f *os.File, err error) ([]byte, time.Time, error) {
	if err != nil {
		return nil, time.Time{}, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxGitFile {
		return nil, time.Time{}, cmp.Or(err, errors.New(f.Name()+" is not an ordinary file"))
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(f, data)
	return data, info.ModTime(), err
}

func readIndex(file string) ([]byte, time.Time, error) {
	return readWithTime(os.OpenFile(file, os.O_RDONLY|syscall.O_NONBLOCK, 0))
}

// writeIndex keeps an index's time, by which git knows which files may have changed unnoticed as it was written.
func writeIndex(file string, index []byte, written time.Time) error {
	if err := os.WriteFile(file, index, 0o600); err != nil {
		return err
	}
	return os.Chtimes(file, written, written)
}
