package importer

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/errand-run/errand/task"
)

const originColumn = "requester_origin_json"

// origin reads an origin as OpenClaw does: four keys, each of its own type and
// trimmed, with the channel and the account in lower case. If that leaves
// anything out, a note keeps the whole text.
func (r *row) origin() *task.Origin {
	data := r.json(originColumn)
	if data == nil {
		return nil
	}
	var keys map[string]json.RawMessage
	if json.Unmarshal(data, &keys) != nil {
		r.note(originColumn, string(data), "dropped, as it is not an object")
		return nil
	}

	intact := 0
	text := func(key string, tidy func(string) string) string {
		var stored string
		if json.Unmarshal(keys[key], &stored) != nil {
			return ""
		}
		value := tidy(stored)
		if value == stored {
			intact++
		}
		return value
	}
	fold := func(s string) string { return strings.ToLower(strings.TrimSpace(s)) }
	origin := task.Origin{
		Channel:   text("channel", fold),
		To:        text("to", strings.TrimSpace),
		AccountID: text("accountId", fold),
	}
	thread := keys["threadId"]
	if isNumber(thread) {
		origin.ThreadID = thread
		intact++
	} else {
		name := text("threadId", strings.TrimSpace)
		if name != "" {
			origin.ThreadID, _ = json.Marshal(name) // A string always encodes.
		}
	}

	if intact < len(keys) {
		r.note(originColumn, string(data), "only a valid channel, to, accountId and threadId were taken from it")
	}
	if origin.Channel+origin.To+origin.AccountID == "" && origin.ThreadID == nil {
		return nil
	}
	return &origin
}

func isNumber(value json.RawMessage) bool {
	return len(value) > 0 && bytes.ContainsAny(value[:1], "-0123456789")
}
