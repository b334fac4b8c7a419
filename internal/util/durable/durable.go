// Package durable writes files that survive a power cut.
package durable

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// NoSpace reports whether a write failed because the disk, or the user's quota, is full.
func NoSpace(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// WriteFile replaces the file at path, with mode 0600. A reader sees the old
// content or the new, never a part. Writers of one path must take turns.
func WriteFile(path string, data []byte) error {
	temp := path + ".tmp"
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp)
		return err
	}
	return Sync(filepath.Dir(path))
}

// MkdirAll is os.MkdirAll with mode 0700, and syncs the name of each directory that it makes.
func MkdirAll(path string) error {
	existing := filepath.Clean(path)
	var parents []string
	for _, err := os.Stat(existing); errors.Is(err, fs.ErrNotExist); _, err = os.Stat(existing) {
		existing = filepath.Dir(existing)
		parents = append(parents, existing)
	}
	err := os.MkdirAll(path, 0o700)
	for _, parent := range parents {
		if err == nil {
			err = Sync(parent)
		}
	}
	return err
}

// RemoveAll is os.RemoveAll for a tree that may have read-only directories, as Go's module cache does.
func RemoveAll(path string) error {
	if err := os.RemoveAll(path); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	// A directory is visited before it is read, and links are not followed.
	_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700) // If this fails, so does the removal.
		}
		return nil
	})
	return os.RemoveAll(path)
}

// Sync flushes a file, or a directory's list of names.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// SyncTrees flushes all the files below some directories. It does so by flushing their whole file systems, which
// takes far less time than a sync for each of thousands of files.
func SyncTrees(dirs ...string) error {
	for _, dir := range dirs {
		f, err := os.Open(dir)
		if err != nil {
			return err
		}
		if err := errors.Join(syncFileSystem(f), f.Close()); err != nil {
			return fmt.Errorf("write %s to disk: %w", dir, err)
		}
	}
	return nil
}
