package rundir

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/errand-run/errand/internal/flow/flowfile/variable"
)

// ErrNotAFile says that the work has put a link, a pipe or a directory in the place of its output file.
var ErrNotAFile = errors.New("it was replaced by something that is not a plain file; append to it with >>")

// OutputFile returns the file in which an attempt of a flow's step sets its outputs.
func (d Dir) OutputFile() string { return d.file("variables") }

// ReadOutputFile returns the text of OutputFile, up to one byte over the limit. A file that is not there is
// empty. The work can replace the file, so this follows no link and waits for no pipe.
func (d Dir) ReadOutputFile() (string, error) {
	f, err := os.OpenFile(d.OutputFile(), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case errors.Is(err, syscall.ELOOP):
		return "", ErrNotAFile
	case err != nil:
		return "", err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", ErrNotAFile
	}
	text, err := io.ReadAll(io.LimitReader(f, variable.MaxBytes+1))
	return string(text), err
}
