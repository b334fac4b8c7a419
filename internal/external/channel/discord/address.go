package discord

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/errand-run/errand/internal/external/channel/chat"
)

// personPrefix stays in an address, because a person's id looks like a channel's.
const personPrefix = "user:"

// ParseAddress checks what a user typed, and returns it in the form that Listen gives.
// A thread is a channel, so it takes the place of the channel that it is in.
func ParseAddress(a chat.Address) (chat.Address, error) {
	to, thread := strings.TrimSpace(a.To), strings.TrimSpace(a.Thread)
	id, person := strings.CutPrefix(to, personPrefix)
	if !person {
		id = strings.TrimPrefix(to, "channel:")
	}
	switch {
	case id == "":
		return chat.Address{}, errors.New(
			"a Discord address needs the id of a channel, or user: and the id of a person")
	case !isID(id):
		return chat.Address{}, notID(a.To)
	case person && thread != "":
		return chat.Address{}, errors.New("a private chat on Discord has no threads: leave the thread out")
	case person:
		return chat.Address{To: to}, nil
	case thread == "":
		return chat.Address{To: id}, nil
	case !isID(thread):
		return chat.Address{}, notID(a.Thread)
	}
	return chat.Address{To: thread}, nil
}

func isID(s string) bool {
	_, err := strconv.ParseUint(s, 10, 64)
	return err == nil && len(s) >= 17 && s[0] != '0'
}

func notID(typed string) error {
	return fmt.Errorf("%.60q is not a Discord id, which has 17 to 20 digits: "+
		"turn on Developer Mode in Discord's settings, and copy the id with a right-click", typed)
}
