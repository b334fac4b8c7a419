package agent

import (
	"strings"
	"unicode/utf8"

	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// Reply is what people are to see of an agent's message.
type Reply struct {
	Text string
	// Files are the paths of its MEDIA lines, as they were written.
	Files []string
	// Silent is set if the agent chose to say nothing.
	Silent bool
}

// maxHeartbeatRemark is how much may go with HEARTBEAT_OK in a reply that is still dropped.
const maxHeartbeatRemark = 300

// ReadReply takes the control words out of an agent's message.
func ReadReply(message string) Reply {
	var r Reply
	var kept []string
	for line := range strings.SplitSeq(plain.Text(message), "\n") {
		path, ok := strings.CutPrefix(strings.TrimSpace(line), "MEDIA:")
		switch {
		case ok:
			r.Files = append(r.Files, strings.Trim(path, " `\"'"))
		case bare(line) == "NO_REPLY" || bare(line) == "ANNOUNCE_SKIP":
			r.Silent = true
		default:
			kept = append(kept, line)
		}
	}
	r.Text = strings.TrimSpace(strings.Join(kept, "\n"))
	const ok = "HEARTBEAT_OK"
	words := bare(r.Text)
	if strings.HasPrefix(words, ok) || strings.HasSuffix(words, ok) {
		r.Text, r.Silent = strings.TrimSpace(strings.TrimSuffix(strings.TrimPrefix(words, ok), ok)), true
		if utf8.RuneCountInString(r.Text) <= maxHeartbeatRemark {
			r.Text = ""
		}
	}
	r.Silent = r.Silent && r.Text == ""
	return r
}

// ReadMessage returns what an agent says to people in a message of its transcript, which is nothing unless
// that is its reply or came from its message tool.
func ReadMessage(m task.Message) Reply {
	switch {
	case m.Role == task.RoleAssistant:
		return ReadReply(m.Text)
	case m.Notice == task.NoticeSent:
		return Reply{Text: strings.TrimSpace(strings.TrimSuffix(m.Text, strings.Join(m.Files, "\n"))), Files: m.Files}
	}
	return Reply{}
}

// bare removes the marks that models put around a control word.
func bare(text string) string { return strings.Trim(text, " \t\n*`.!") }
