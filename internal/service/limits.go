package service

import (
	"strings"

	"github.com/dustin/go-humanize"
)

// The limits on what a caller sends. docs/limits.md lists them.
const (
	maxName      = 256     // a key, a requester, or a harness's own id
	maxLabel     = 1 << 10 // also a cancel's reason and a flow's step
	maxURL       = 4 << 10
	maxCheck     = 64 << 10
	maxArguments = 2 << 20 // all of a command's arguments; likewise its environment
	maxPrompt    = 1 << 20
	maxResult    = 64 << 10 // also a remote task's text, and a flow's state
	maxRetries   = 100
	maxAfter     = 100       // the tasks that one can follow
	maxJob       = 256 << 10 // all of a job, as JSON

	// maxText is how much of a command line or a prompt the task's record repeats.
	maxText = 16 << 10
)

// sized is a value with its limit.
type sized struct {
	what  string
	size  int
	limit int
}

func checkSizes(values ...sized) error {
	for _, v := range values {
		if v.size > v.limit {
			return invalid("%s is %d bytes, over the limit of %s; shorten it", v.what, v.size,
				humanize.IBytes(uint64(v.limit)))
		}
	}
	return nil
}

// checkStrings checks a list that a process is to be given.
func checkStrings(what string, list []string) error {
	size := 0
	for _, s := range list {
		if strings.ContainsRune(s, 0) {
			return invalid("%s holds a NUL byte, which no process can be given", what)
		}
		size += len(s) + 1
	}
	return checkSizes(sized{what, size, maxArguments})
}
