package config

import (
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// Source holds the settings in force and picks up edits to their files.
type Source struct {
	path, envPath string
	current       atomic.Pointer[Config]

	mu   sync.Mutex
	seen [2]stamp
}

type stamp struct {
	modified time.Time
	size     int64
}

// NewSource loads the files.
func NewSource(path, envPath string) (*Source, error) {
	s := &Source{path: path, envPath: envPath}
	s.seen = s.stamps()
	c, err := Load(path, envPath)
	s.current.Store(c)
	return s, err
}

// Current returns the settings in force. The caller must not change them.
func (s *Source) Current() *Config { return s.current.Load() }

// Refresh loads the files again if they were edited, and reports whether it
// did. A broken edit is reported once, and leaves the settings as they were.
func (s *Source) Refresh() (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stamps := s.stamps()
	if stamps == s.seen {
		return false, nil
	}
	s.seen = stamps
	c, err := Load(s.path, s.envPath)
	if err != nil {
		return false, err
	}
	s.current.Store(c)
	return true, nil
}

func (s *Source) stamps() (stamps [2]stamp) {
	for i, path := range []string{s.path, s.envPath} {
		if info, err := os.Stat(path); err == nil {
			stamps[i] = stamp{info.ModTime(), info.Size()}
		}
	}
	return stamps
}
