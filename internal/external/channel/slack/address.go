package slack

import (
	"errors"
	"fmt"
	"strings"

	"github.com/errand-run/errand/internal/external/channel/chat"
)

// An id's first letter says what it names.
const (
	channelKinds = "CGD"
	personKinds  = "UW"
	digits       = "0123456789"
)

// ParseAddress checks what a user typed, and returns it in the form that Listen gives.
func ParseAddress(a chat.Address) (chat.Address, error) {
	id, kinds := strings.TrimSpace(a.To), channelKinds+personKinds
	rest, ok := strings.CutPrefix(id, "channel:")
	if ok {
		id, kinds = rest, channelKinds
	} else if strings.HasPrefix(id, "user:") {
		id, kinds = strings.TrimPrefix(id, "user:"), personKinds
	}
	if id == "" {
		return chat.Address{}, errors.New(
			"a Slack address needs the id of a channel, such as C0123ABCDEF, or of a person, such as U0123ABCDEF")
	}
	if !isID(id, kinds) {
		return chat.Address{},
			fmt.Errorf("%.60q is not a Slack id: give a channel's, such as C0123ABCDEF, "+
				"from the foot of its details, or a person's, such as U0123ABCDEF, from their profile", a.To)
	}
	thread := strings.TrimSpace(a.Thread)
	linkEnd, fromLink := strings.CutPrefix(thread, "p")
	if fromLink && len(linkEnd) == 16 {
		thread = linkEnd[:10] + "." + linkEnd[10:] // as a message's link ends
	}
	seconds, micros, _ := strings.Cut(thread, ".")
	if thread != "" && (len(seconds) != 10 || len(micros) != 6 || strings.Trim(seconds+micros, digits) != "") {
		return chat.Address{}, fmt.Errorf(
			"%.60q is not a Slack thread: give the timestamp of its first message, such as 1712345678.000200", a.Thread)
	}
	return chat.Address{To: id, Thread: thread}, nil
}

func isID(s, kinds string) bool {
	return len(s) >= 9 && len(s) <= 32 && strings.Contains(kinds, s[:1]) &&
		strings.Trim(s, digits+"ABCDEFGHIJKLMNOPQRSTUVWXYZ") == ""
}
