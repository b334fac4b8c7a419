package inbound

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/sandbox"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/plain"
)

const (
	// maxFileName leaves room for a prefix, in bytes.
	maxFileName = 120
	// keepFiles is how long a file that someone has sent is kept, unless tasks are kept for longer.
	keepFiles = 30 * 24 * time.Hour
)

// filesDir is a directory of files that people have sent. A built-in agent has one in its workspace. Each
// conversation with a coding agent has its own, which is all that its sandbox is shown of them.
//
// A sandboxed command may have left links in a workspace, so none is followed, not even one that stays there.
type filesDir string

func filesDirOf(root home.Root, agent config.Agent) (filesDir, error) {
	workspace, err := root.Workspace(agent.ID, agent.Workspace)
	return filesDir(filepath.Join(workspace, "received")), err
}

// fileName returns the name for a message's nth file, which is the same if the message comes again.
// Its prefix also keeps it from being one that a program obeys, such as AGENTS.md.
func fileName(messageID string, n int, given string) string {
	return fmt.Sprintf("%.6x-%s", sha256.Sum256(fmt.Append(nil, messageID, " ", n)), safeName(given))
}

// isFileName reports whether a name has the form that fileName gives.
func isFileName(name string) bool {
	prefix, _, hasRest := strings.Cut(name, "-")
	sum, err := hex.DecodeString(prefix)
	return hasRest && err == nil && len(sum) == 6
}

// safeName returns a sender's name for a file as one word that needs no quoting in a shell.
func safeName(name string) string {
	name = strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, plain.Line(name))
	if len(name) > maxFileName { // The end tells the format.
		name = strings.ToValidUTF8(name[len(name)-maxFileName:], "")
	}
	return cmp.Or(name, "file")
}

// pin returns a file's path for sandbox.Open.
func (d filesDir) pin(name string) string {
	parent, own := filepath.Split(string(d))
	return sandbox.Pin(parent, filepath.Join(own, name))
}

func (d filesDir) open() (*os.Root, error) {
	named, err := os.Lstat(string(d))
	notOurs := fmt.Errorf("%s is a link or a file, and must be a directory; remove it", d)
	if err != nil || !named.IsDir() {
		return nil, cmp.Or(err, notOurs)
	}
	dir, err := os.OpenRoot(string(d))
	if err != nil {
		return nil, err
	}
	if opened, err := dir.Stat("."); err != nil || !os.SameFile(named, opened) {
		return nil, errors.Join(notOurs, dir.Close())
	}
	return dir, nil
}

// write puts a file in the directory, and syncs it.
func (d filesDir) write(name string, data []byte) error {
	if _, err := os.Lstat(string(d)); errors.Is(err, fs.ErrNotExist) {
		if err := durable.MkdirAll(string(d)); err != nil {
			return err
		}
	}
	dir, err := d.open()
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		_ = dir.Remove(name) // Half a file would pass for the whole.
		return err
	}
	listing, err := dir.Open(".")
	if err != nil {
		return err
	}
	return errors.Join(listing.Sync(), listing.Close())
}

// prune deletes the received files that were last written before a time. What others have put there stays.
func (d filesDir) prune(before time.Time) error {
	dir, err := d.open()
	if err != nil {
		return nil //nolint:nilerr // Nothing has been written where nothing can be.
	}
	defer dir.Close()
	entries, err := fs.ReadDir(dir.FS(), ".")
	for _, entry := range entries {
		if isFileName(entry.Name()) && entry.Type().IsRegular() && isOlder(entry, before) {
			err = errors.Join(err, dir.Remove(entry.Name()))
		}
	}
	return err
}

func isOlder(entry fs.DirEntry, than time.Time) bool {
	info, err := entry.Info()
	return err == nil && info.ModTime().Before(than)
}

// PruneFiles deletes the files that people sent to this machine's agents too long ago.
func PruneFiles(root home.Root, settings *config.Config, now time.Time) error {
	before := now.Add(-max(keepFiles, settings.Retention().Ended))
	var errs []error
	for _, id := range settings.AgentIDs() {
		agent, _ := settings.Agent(id)
		if dir, err := filesDirOf(root, agent); err == nil {
			errs = append(errs, dir.prune(before))
		}
	}
	conversations, _ := os.ReadDir(root.Received()) // Most state roots have none.
	for _, entry := range conversations {
		path, isIdle := filepath.Join(root.Received(), entry.Name()), isOlder(entry, before)
		errs = append(errs, filesDir(path).prune(before))
		if isIdle { // A newer one may be open in a sandbox, for the files of a reply.
			_ = os.Remove(path) // Only if that is empty.
		}
	}
	return errors.Join(errs...)
}
