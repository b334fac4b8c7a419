package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// This file is for code that runs outside, and handles files which sandboxed work can change meanwhile.

// IsProtected reports whether a clean name within a project is one that a sandbox cannot write.
func IsProtected(name string) bool {
	first, _, _ := strings.Cut(name, "/")
	return first == ".git" || slices.Contains(projectSettings, first)
}

// NameIn returns the real name of an open file within a directory.
func NameIn(dir string, f *os.File) (string, error) {
	path, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(int(f.Fd())))
	if err != nil {
		return "", err
	}
	return filepath.Rel(realPath(dir), path)
}

// pinMark parts the trusted start of a path from its untrusted rest. It changes nothing for other programs.
const pinMark = "/./"

// Pin returns a path to a file in dir, from which no link leads Open out of dir.
func Pin(dir, name string) string { return filepath.Clean(dir) + pinMark + name }

// Open opens a file for reading, and honours Pin.
func Open(path string) (*os.File, error) {
	const flag = os.O_RDONLY | syscall.O_NONBLOCK // A pipe would block for ever.
	dir, name, pinned := strings.Cut(path, pinMark)
	if !pinned {
		return os.OpenFile(path, flag, 0)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.OpenFile(name, flag, 0)
}
