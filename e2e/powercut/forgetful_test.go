package powercut_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// inode is a file or a directory, both as programs see it and as it was last synced.
type inode struct {
	isDir                  bool
	data, syncedData       []byte
	entries, syncedEntries map[string]*inode
}

func newDirectory() *inode { return &inode{isDir: true, entries: map[string]*inode{}} }

// forgetful is the worst disk that POSIX allows. Of a file it keeps the bytes that it had at its last sync, and of a
// directory the names.
type forgetful struct {
	// top is the path of root, which was empty and on disk before the first call.
	top  string
	root *inode
}

// replay returns the disk as some calls leave it.
func replay(top string, calls []call) forgetful {
	disk := forgetful{top, newDirectory()}
	for _, c := range calls {
		disk.apply(c)
	}
	return disk
}

// find returns nil for a path that is not on the disk.
func (d forgetful) find(path string) *inode {
	rest, isBelow := strings.CutPrefix(path+"/", d.top+"/")
	if !isBelow {
		return nil
	}
	node := d.root
	for _, name := range strings.FieldsFunc(rest, func(r rune) bool { return r == '/' }) {
		node = node.entries[name]
		if node == nil {
			return nil
		}
	}
	return node
}

// link gives an inode a name. With nil it takes the name away.
func (d forgetful) link(path string, node *inode) {
	parent := d.find(filepath.Dir(path))
	switch {
	case parent == nil:
	case node == nil:
		delete(parent.entries, filepath.Base(path))
	default:
		parent.entries[filepath.Base(path)] = node
	}
}

func (d forgetful) apply(c call) {
	switch c.name {
	case "openat":
		file := d.find(c.path(0))
		if file == nil && strings.Contains(c.args[2], "O_CREAT") {
			d.link(c.path(0), &inode{})
		} else if file != nil && strings.Contains(c.args[2], "O_TRUNC") {
			file.data = nil
		}
	case "mkdirat":
		d.link(c.path(0), newDirectory())
	case "linkat":
		d.link(c.path(2), d.find(c.path(0)))
	case "renameat", "renameat2":
		d.link(c.path(2), d.find(c.path(0)))
		d.link(c.path(0), nil)
	case "unlinkat":
		d.link(c.path(0), nil)
	default:
		file := d.find(c.args[0])
		if file != nil {
			file.apply(c)
		}
	}
}

func (n *inode) apply(c call) {
	written, _ := strconv.Atoi(c.result)
	switch c.name {
	case "write": // errand never seeks in a file that it writes.
		n.data = append(n.data, c.args[1][:written]...)
	case "pwrite64":
		n.resize(max(len(n.data), c.number(3)+written))
		copy(n.data[c.number(3):], c.args[1][:written])
	case "ftruncate":
		n.resize(c.number(1))
	case "fsync", "fdatasync":
		n.syncedData, n.syncedEntries = slices.Clone(n.data), maps.Clone(n.entries)
	}
}

func (n *inode) resize(size int) {
	n.data = append(n.data, make([]byte, max(size-len(n.data), 0))...)[:size]
}

// writeSynced makes real files in dir of what was synced.
func (n *inode) writeSynced(t testing.TB, dir string) {
	check(t, os.MkdirAll(dir, 0o700))
	for name, entry := range n.syncedEntries {
		if entry.isDir {
			entry.writeSynced(t, filepath.Join(dir, name))
		} else {
			check(t, os.WriteFile(filepath.Join(dir, name), entry.syncedData, 0o600))
		}
	}
}
