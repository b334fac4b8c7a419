package fakechat

import (
	"strconv"
	"sync"
)

// Draft is a person's message with more than text.
type Draft struct {
	Text    string
	Mention bool
	Files   []File
	// ReplyTo is the message that it replies to. On Slack it then goes in that message's thread.
	ReplyTo *Message
	// Forward is the text of a stranger's message that it forwards. Telegram lets it have nothing else.
	Forward string
}

// File is a file that a person sends. Telegram takes one whose name ends in .jpg as a photo.
type File struct {
	Name  string
	Data  []byte
	Voice bool
}

// Shelf keeps the files that people have sent. The zero value is ready to embed.
type Shelf struct {
	mu        sync.Mutex
	files     [][]byte
	downloads int
}

// Keep stores a file, and returns its id.
func (s *Shelf) Keep(f File) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files = append(s.files, f.Data)
	return strconv.Itoa(len(s.files) - 1)
}

// Peek returns a file, if there is one with this id.
func (s *Shelf) Peek(id string) (data []byte, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, err := strconv.Atoi(id)
	if err != nil || i < 0 || i >= len(s.files) {
		return nil, false
	}
	return s.files[i], true
}

// Fetch is Peek, counted as a download.
func (s *Shelf) Fetch(id string) (data []byte, found bool) {
	s.mu.Lock()
	s.downloads++
	s.mu.Unlock()
	return s.Peek(id)
}

// Downloads is as in Fake.
func (s *Shelf) Downloads() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.downloads
}
