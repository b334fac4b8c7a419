package durable

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// syncFileSystem writes out every file system, and then has the drive flush its own cache.
func syncFileSystem(f *os.File) error { return errors.Join(unix.Sync(), f.Sync()) }
