package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
)

// Problem is why a file of settings cannot be used.
type Problem struct {
	File string
	// Line counts from 1. It is 0 if the problem is not on one line; Cause then names the key, if there is one.
	Line  int
	Cause string
}

func (p *Problem) Error() string { return p.in(p.File) }

// Brief is Error with only the last part of the file's path.
func (p *Problem) Brief() string { return p.in(filepath.Base(p.File)) }

func (p *Problem) in(file string) string {
	if p.Line == 0 {
		return file + ": " + p.Cause
	}
	return fmt.Sprintf("%s line %d: %s", file, p.Line, p.Cause)
}

// ProblemOf returns the first problem in an error of Load, or nil if err is nil.
func ProblemOf(err error) *Problem {
	if err == nil {
		return nil
	}
	if problem, ok := errors.AsType[*Problem](err); ok {
		return new(*problem)
	}
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
		return &Problem{File: unreadable.Path, Cause: "it cannot be read: " + unreadable.Err.Error()}
	}
	return &Problem{File: "the config", Cause: err.Error()}
}
