// Package durable writes files that survive a power cut.
package durable

import (
	"errors"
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

// Sync flushes a file, or a directory's list of names.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
