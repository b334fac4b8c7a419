package hub

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
)

// slowPost is a chat service that takes its time to give a post's id, and the record and the handler around it.
type slowPost struct {
	chat.Service
	channel.Record
	InboundHandler
	takes  time.Duration
	events chan string
}

func (s slowPost) Post(context.Context, chat.Address, chat.Post) (string, error) {
	time.Sleep(s.takes)
	return "7", nil
}

func (s slowPost) Posted(string) error {
	s.events <- "recorded"
	return nil
}

func (s slowPost) HandleMessage(context.Context, config.Account, chat.Incoming) error {
	s.events <- "handled"
	return nil
}

func TestAReplyThatOvertakesItsNoticeWaitsForTheRecord(t *testing.T) {
	path := filepath.Join(t.TempDir(), "errand.toml")
	if err := os.WriteFile(path, []byte("[channels.telegram]\nallow_from = [\"1\"]\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	settings, err := config.Load(path, path+".env")
	if err != nil {
		t.Fatal(err)
	}
	account, reply := settings.Accounts()[0], chat.ReplyTo("7", chat.Quote{})
	for name, c := range map[string]struct {
		reply *chat.Reply
		takes time.Duration
		want  []string
	}{
		"a reply":                 {reply, time.Second, []string{"recorded", "handled"}},
		"another message":         {nil, time.Second, []string{"handled", "recorded"}},
		"a reply to a stuck post": {reply, time.Hour, []string{"handled", "recorded"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			h := &Hub{Config: func() *config.Config { return settings }}
			s := slowPost{takes: c.takes, events: make(chan string, 2)}
			posts := recordingPosts{Service: s, record: s, open: &h.posts, account: account.Section()}
			go func() { _, _ = posts.Post(t.Context(), chat.Address{}, chat.Post{}) }()
			synctest.Wait()
			filter := &senderFilter{Hub: h, handler: s, account: account}
			err := filter.Message(t.Context(), chat.Incoming{SenderID: "1", Reply: c.reply})
			got := []string{<-s.events, <-s.events}
			if err != nil || !slices.Equal(got, c.want) {
				t.Errorf("%s: got %v (%v), want %v", name, got, err, c.want)
			}
		})
	}
}
