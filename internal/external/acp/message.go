package acp

import "strings"

const maxResultBytes = 64 << 10

// lastMessage gathers streamed chunks into the agent's last visible message.
type lastMessage struct {
	id       string
	current  strings.Builder
	previous string // the last message that was not blank
}

// switchTo notes the protocol's id for the next chunk, and reports whether
// that chunk needs setting apart from text that came under another id.
func (m *lastMessage) switchTo(id string) bool {
	if id == "" || id == m.id {
		return false
	}
	m.id = id
	return m.current.Len() > 0
}

func (m *lastMessage) add(chunk string) {
	if m.current.Len() == 0 {
		chunk = strings.TrimLeft(chunk, " \t\n")
	}
	// The chunk that crosses the limit is kept, so that text sees the excess.
	if m.current.Len() <= maxResultBytes {
		m.current.WriteString(chunk)
	}
}

// discard drops the message so far, which the agent is about to send again.
func (m *lastMessage) discard() { m.current.Reset() }

// end makes the next chunk begin a new message.
func (m *lastMessage) end() {
	m.previous = m.text()
	m.current.Reset()
}

func (m *lastMessage) text() string {
	if isBlank(m.current.String()) {
		return m.previous
	}
	return strings.TrimSpace(clip(m.current.String(), maxResultBytes))
}
