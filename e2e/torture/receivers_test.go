package torture_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/fakechat"
	"github.com/errand-run/errand/internal/testkit/fakechat/faketelegram"
	"github.com/errand-run/errand/task"
)

// receivers are where results go: webhooks, Telegram chats and the notify command.
type receivers struct {
	hook     string
	telegram *faketelegram.Fake
	chats    []api.Chat
	// outage is how all of them fail just now, as a fakechat.FaultKind.
	outage   atomic.Int64
	refusals atomic.Int64
}

// openReceivers returns the settings that lead to them.
func (s *world) openReceivers() string {
	hooks := httptest.NewServer(http.HandlerFunc(s.receive))
	s.T.Cleanup(hooks.Close)
	s.hook = hooks.URL

	s.telegram = faketelegram.New()
	s.T.Cleanup(s.telegram.Close)
	s.telegram.Trouble(func(fakechat.Try) fakechat.Fault { return fakechat.Fault{Kind: s.chooseFault()} })
	for range 8 { // Each takes about one message a second.
		_, private := s.telegram.User()
		s.chats = append(s.chats, api.Chat{Channel: "telegram", To: private.To})
	}
	s.Setenv("TELEGRAM_BOT_TOKEN", s.telegram.Account().Token)
	return fmt.Sprintf(`[notify]
command = ['sh', '-c', '[ ! -e ~/outage ] && echo "$0" >> ~/notices']
[channels.telegram]
token_env = "TELEGRAM_BOT_TOKEN"
base_url = %q
`, s.telegram.Account().BaseURL)
}

func (s *world) setOutage(kind fakechat.FaultKind) {
	s.outage.Store(int64(kind))
	if kind == fakechat.None {
		s.check(os.Remove(s.file("outage")))
	} else {
		s.check(os.WriteFile(s.file("outage"), nil, 0o600))
	}
}

func (s *world) chooseFault() fakechat.FaultKind {
	kind := fakechat.FaultKind(s.outage.Load())
	if kind != fakechat.None {
		s.refusals.Add(1)
	}
	return kind
}

func (s *world) receive(w http.ResponseWriter, r *http.Request) {
	var notice struct{ Data task.Task }
	if json.NewDecoder(r.Body).Decode(&notice) != nil {
		return // Its sender was killed.
	}
	e := entry{What: seen, ID: notice.Data.ID, Status: notice.Data.Status, Text: r.Header.Get("webhook-id")}
	fate := s.chooseFault()
	if fate == fakechat.None {
		e.What = delivered
	}
	if e.Status.Terminal() {
		s.note(e)
	}
	switch fate {
	case fakechat.None:
	case fakechat.RateLimit:
		w.WriteHeader(http.StatusTooManyRequests)
	case fakechat.ServerError:
		w.WriteHeader(http.StatusInternalServerError)
	default:
		panic(http.ErrAbortHandler)
	}
}

var headline = regexp.MustCompile(`\((w\d+)\) (succeeded|failed|timed out|cancelled|lost)`)

// noticesInWords returns those that the chats and the notify command have taken.
func (s *world) noticesInWords() (notices []entry) {
	text, _ := os.ReadFile(s.file("notices")) // There may have been none.
	for _, m := range s.telegram.Messages() {
		text = append(text, m.Text+"\n"...)
	}
	for _, match := range headline.FindAllStringSubmatch(string(text), -1) {
		notices = append(notices, entry{
			What:   delivered,
			Name:   match[1],
			Status: task.Status(strings.ReplaceAll(match[2], " ", "_")),
		})
	}
	return notices
}
