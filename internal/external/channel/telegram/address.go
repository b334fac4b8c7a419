package telegram

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/util/plain"
)

const nameChars = "abcdefghijklmnopqrstuvwxyz0123456789_"

// ParseAddress checks an address that a person typed, and gives it the one form that
// it has in an incoming message. To is a chat id or the @name of a public group or
// channel, and may end in ":topic:" and a topic id.
func ParseAddress(a chat.Address) (chat.Address, error) {
	to, topic, joined := strings.Cut(strings.ToLower(strings.TrimSpace(a.To)), ":topic:")
	if id, err := strconv.ParseInt(to, 10, 64); err == nil && id != 0 {
		to = strconv.FormatInt(id, 10)
	} else if !isName(to) {
		return chat.Address{},
			fmt.Errorf("%q is not a Telegram chat: give its numeric id, such as 123456789 or -1001234567890, "+
				"or the @name of a public group or channel", plain.Cut(a.To, 80))
	}
	var topics []string
	if joined {
		topics = append(topics, topic)
	}
	if a.Thread != "" {
		topics = append(topics, a.Thread)
	}
	thread := ""
	for _, topic := range topics {
		id, err := strconv.ParseUint(strings.TrimSpace(topic), 10, 31)
		if err != nil || id == 0 {
			return chat.Address{}, fmt.Errorf("%q is not a Telegram topic: give its numeric id, such as 7",
				plain.Cut(topic, 80))
		}
		topic = strconv.FormatUint(id, 10)
		if thread != "" && thread != topic {
			return chat.Address{}, fmt.Errorf("the address names both topic %s and topic %s: give only one", thread,
				topic)
		}
		thread = topic
	}
	// A forum's General topic is 1 in links, but Telegram takes it only as no topic.
	if thread == "1" && isGroup(to) {
		thread = ""
	}
	return chat.Address{To: to, Thread: thread}, nil
}

func isName(to string) bool {
	name, ok := strings.CutPrefix(to, "@")
	return ok && len(name) >= 4 && len(name) <= 32 && name[0] >= 'a' && strings.Trim(name, nameChars) == ""
}

func isGroup(to string) bool { return to[0] == '-' || to[0] == '@' }
