package fakeagent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

const envOffers = "FAKEAGENT_OFFERS"

func capabilities() string {
	switch os.Getenv(envOffers) {
	case "load":
		return `{"loadSession":true}`
	case "resume":
		return `{"sessionCapabilities":{"resume":{}}}`
	}
	return `{}`
}

// load serves session/load or session/resume.
func (a *agent) load(m *incoming) {
	a.dir = m.Params.Cwd
	if m.Params.SessionID != SessionID || a.memory.read(a.dir) != nil {
		a.respond(m.ID, `"error":{"code":-32002,"message":"Resource not found"}`)
		return
	}
	if m.Method == "session/load" {
		for _, text := range a.memory.all() {
			a.update(`{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":` +
				quote("replayed "+text) + `}}`)
		}
	}
	a.respond(m.ID, `"result":null`)
}

// memory is what the session has been told to remember.
type memory struct {
	mu    sync.Mutex
	items []string
}

func (m *memory) begin(dir string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.items = nil
	_ = m.write(dir) // The load will fail.
}

func (m *memory) add(dir, text string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.items = append(m.items, text)
	return m.write(dir)
}

func (m *memory) all() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.items)
}

func (m *memory) write(dir string) error {
	if os.Getenv(envOffers) == "" {
		return nil
	}
	return os.WriteFile(filepath.Join(dir, MemoryFile), []byte(strings.Join(m.items, "\n")), 0o600)
}

func (m *memory) read(dir string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	data, err := os.ReadFile(filepath.Join(dir, MemoryFile))
	m.items = strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
	return err
}
