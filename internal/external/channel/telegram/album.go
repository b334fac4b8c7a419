package telegram

import (
	"context"
	"encoding/json"
	"time"

	"github.com/go-telegram/bot/models"

	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/util/pace"
)

// An album comes as one message for each of its files, with nothing to mark the last. It counts as
// whole once no more have come for albumPause.
const (
	albumPause = time.Second
	maxAlbum   = 10
)

// albums holds the messages of each album, by its id.
type albums map[string][]*models.Message

func albumsIn(updates []json.RawMessage) (found albums, messages int) {
	found = albums{}
	for _, raw := range updates {
		var u models.Update
		if json.Unmarshal(raw, &u) == nil && u.Message != nil && u.Message.MediaGroupID != "" {
			found[u.Message.MediaGroupID] = append(found[u.Message.MediaGroupID], u.Message)
			messages++
		}
	}
	return found, messages
}

// pollWhole is poll, repeated until the albums among the updates have stopped growing. That confirms
// none of them, so Telegram gives the same ones again, with any that are new.
func (l *listener) pollWhole(ctx context.Context) ([]json.RawMessage, albums, error) {
	for polls, before := 0, 0; ; polls++ {
		updates, err := l.poll(ctx)
		found, messages := albumsIn(updates)
		if err != nil || messages == before || polls == maxAlbum {
			return updates, found, err
		}
		before = messages
		pace.Sleep(ctx, albumPause)
	}
}

// joined returns an album as one message. It has the id of the last, which stays the same if only the
// end of the album is delivered again.
func (s *service) joined(album []*models.Message, self *models.User) (whole chat.Incoming, ok bool) {
	for _, m := range album {
		part, heard := s.incoming(m, self)
		switch {
		case !heard:
		case !ok:
			whole, ok = part, true
		default:
			whole.ID, whole.Addressed = part.ID, whole.Addressed || part.Addressed
			whole.Text = chat.Lines(whole.Text, part.Text)
			whole.Files, whole.Quotes = append(whole.Files, part.Files...), append(whole.Quotes, part.Quotes...)
		}
	}
	return whole, ok
}
