package config

import (
	"fmt"
	"sync"
	"sync/atomic"
)

// Source holds the settings in force and picks up edits to their files.
type Source struct {
	path, envPath string
	current       atomic.Pointer[Config]

	mu   sync.Mutex
	seen *snapshot
	// broken is why the files, as they were last seen, are not in force.
	broken error
}

// snapshot is the result of reading the files once. They are small, and an edit can leave their size and time as
// they were, so their text is what is compared.
type snapshot struct {
	contents
	failure string
}

// NewSource loads the files. If they are broken it returns the error, and a
// source that has the defaults.
func NewSource(path, envPath string) (*Source, error) {
	s := &Source{path: path, envPath: envPath}
	s.current.Store(Default())
	_, err := s.Refresh()
	return s, err
}

// Current returns the settings in force. The caller must not change them.
func (s *Source) Current() *Config { return s.current.Load() }

// Refresh loads the files again if they were edited, and reports whether it
// did. A broken edit is reported once, and leaves the settings as they were.
func (s *Source) Refresh() (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	text, err := readFiles(s.path, s.envPath)
	now := snapshot{text, fmt.Sprint(err)}
	if s.seen != nil && *s.seen == now {
		return false, nil
	}
	s.seen = &now
	var c *Config
	if err == nil {
		c, err = text.parse(s.path, s.envPath)
	}
	s.broken = err
	if err != nil {
		return false, err
	}
	s.current.Store(c)
	return true, nil
}

// Problem returns what was wrong with the files at the last Refresh, or nil.
func (s *Source) Problem() *Problem {
	s.mu.Lock()
	defer s.mu.Unlock()
	return ProblemOf(s.broken)
}
