package discord

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/testkit/fakechat"
	"github.com/errand-run/errand/internal/testkit/fakechat/fakediscord"
	"github.com/errand-run/errand/internal/testkit/rig"
)

func start(t *testing.T) (*fakediscord.Fake, *fakechat.Bot) {
	t.Parallel()
	f := fakediscord.New()
	return f, fakechat.NewBot(t, f, New)
}

func TestParseAddress(t *testing.T) {
	const a, b = "123456789012345678", "1234567890123456789"
	for typed, want := range map[chat.Address]string{
		{To: " channel:" + a}:        a,
		{To: "user:" + a}:            "user:" + a,
		{To: a, Thread: b}:           b,
		{To: "user:" + a, Thread: b}: "",
		{To: "user:"}:                "",
		{To: "123"}:                  "",
		{To: a + a}:                  "",
		{To: "#general"}:             "",
	} {
		if got, err := ParseAddress(typed); got != (chat.Address{To: want}) || (err != nil) != (want == "") {
			t.Errorf("ParseAddress(%+v) = %+v, %v", typed, got, err)
		}
	}
}

func TestPersonAndThreadAsAddress(t *testing.T) {
	f, b := start(t)
	user, private := f.User()
	group := f.Group()
	thread := f.Thread(group)
	for to, want := range map[chat.Address]chat.Address{
		{To: "user:" + user}:              private,
		{To: group.To, Thread: thread.To}: thread,
	} {
		m := b.Send(to, b.Text("hello"))
		if m.In != want {
			t.Errorf("sent to %+v, arrived in %+v", to, m.In)
		}
	}
}

func TestRepeatAfterLostAnswerPostsOnce(t *testing.T) {
	f, b := start(t)
	to, p := f.Group(), b.Text("done")
	both := func() error {
		_, err := b.Post(t.Context(), to, p)
		return errors.Join(err,
			b.Upload(t.Context(), to, chat.File{Name: "a.txt", Data: []byte("a"), Key: p.Key + "/file"}))
	}
	f.Trouble(func(fakechat.Try) fakechat.Fault { return fakechat.Fault{Kind: fakechat.DropAfter} })
	got := b.Failure(both())
	if !got.Uncertain {
		t.Errorf("got %+v", *got)
	}
	f.Trouble(nil)
	if err := both(); err != nil || len(f.Messages()) != 2 {
		t.Errorf("got %+v, %v", f.Messages(), err)
	}
}

func TestRawMentionDoesNotPing(t *testing.T) {
	f, b := start(t)
	m := b.Send(f.Group(), chat.Post{Part: chat.Part{Markup: "@everyone"}})
	if m.Pings {
		t.Errorf("got %+v", m)
	}
}

func TestFileTooLarge(t *testing.T) {
	f, b := start(t)
	err := b.Upload(t.Context(), f.Group(), chat.File{Name: "big", Data: make([]byte, 10<<20+1)})
	got := b.Failure(err)
	if !got.Permanent || !strings.Contains(got.Cause, "too large") {
		t.Errorf("got %+v", *got)
	}
}

// answering returns a service whose every request gets one answer, and counts them.
func answering(t *testing.T, status int, header, value, body string) (chat.Service, *atomic.Int32) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("X-RateLimit-Remaining", "0")
		w.Header().Set(header, value)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	return New(chat.Account{Token: "some.bot.token", BaseURL: server.URL}), &requests
}

func TestAnswers(t *testing.T) {
	f, b := start(t)
	for _, c := range []struct {
		status           int
		retryAfter, body string
		want             channel.Failure
	}{
		{502, "", "<html>", channel.Failure{Cause: "502", Hold: true, Uncertain: true}},
		{403, "", "<html>", channel.Failure{Cause: "403", Hold: true}},
		{200, "", "<html>", channel.Failure{Cause: "no id", Hold: true, Uncertain: true}},
		{429, "600", "error code: 1015", channel.Failure{Cause: "10m", Hold: true, RetryAfter: 10 * time.Minute}},
		{
			429, "2", `{"message":"Slow","retry_after":1.5}`,
			channel.Failure{Cause: "1.5s", Hold: true, RetryAfter: 1500 * time.Millisecond},
		},
		{400, "", `{"message":"Too fast","code":40003}`, channel.Failure{Cause: "Too fast", Hold: true}},
		{
			403, "", `{"message":"Thread is locked","code":160005}`,
			channel.Failure{Cause: "Thread is locked", Permanent: true},
		},
		{400, "", `{"message":"some.bot.token","code":1}`, channel.Failure{Cause: "[secret]", Permanent: true}},
	} {
		s, requests := answering(t, c.status, "Retry-After", c.retryAfter, c.body)
		_, err := s.Post(t.Context(), f.Group(), b.Text("hello"))
		got := *b.Failure(err)
		if strings.Contains(got.Cause, c.want.Cause) {
			c.want.Cause = got.Cause
		}
		if got != c.want || requests.Load() != 1 {
			t.Errorf("%d %s gave %+v after %d requests", c.status, c.body, got, requests.Load())
		}
	}
}

func TestLongPauseIsLeftToCaller(t *testing.T) {
	f, b := start(t)
	s, requests := answering(t, 200, "X-RateLimit-Reset-After", "3600", `{"id":"1"}`)
	to := f.Group()
	if _, err := s.Post(t.Context(), to, b.Text("one")); err != nil {
		t.Fatal(err)
	}
	_, err := s.Post(t.Context(), to, b.Text("two"))
	got := b.Failure(err)
	if got.Permanent || got.RetryAfter < 50*time.Minute || requests.Load() != 1 {
		t.Errorf("got %+v after %d requests", *got, requests.Load())
	}
	if _, err := s.Post(t.Context(), f.Group(), b.Text("elsewhere")); err != nil {
		t.Error(err)
	}
}

func TestEvents(t *testing.T) {
	f, b := start(t)
	b.Start()
	const bot = `{"id":"` + fakediscord.BotID + `"}`
	for i, c := range []struct {
		fields, want string
		addressed    bool
	}{
		{`"content":"from a webhook","webhook_id":"5"`, "", false},
		{`"content":"a new thread","type":18`, "", false},
		{`"content":"/tmp/x is full"`, "/tmp/x is full", false},
		{`"content":"/tasks@errand all"`, "/tasks all", true},
		{`"content":"/tasks@other"`, "/tasks@other", false},
		{`"content":"go on","type":19,"referenced_message":{"author":` + bot + `}`, "go on", true},
		{
			`"content":"<@!` + fakediscord.BotID + `> ask <@7>","mentions":[` + bot + `,{"id":"7","username":"ann"}]`,
			"ask @ann", true,
		},
		{`"sticker_items":[{"name":"wave"}]`, "[sticker: wave]", false},
		{
			`"poll":{"question":{"text":"Ship?"},"answers":[{"answer_id":1,"poll_media":{"text":"yes"}}]}`,
			"[poll: Ship? | yes]", false,
		},
		{`"content":"why?","type":19,"referenced_message":{"components":[{"type":99}]}`, "why?", false},
	} {
		f.Event(fmt.Sprintf(`{"id":"%d","channel_id":"1","guild_id":"2","author":{"id":"3"},%s}`, i, c.fields))
		if c.want == "" {
			continue
		}
		m := b.Next()
		if m.Text != c.want || m.Addressed != c.addressed {
			t.Errorf("%s gave %+v", c.fields, m)
		}
	}
}

func TestPressBehindStuckHandlerIsAnswered(t *testing.T) {
	f, b := start(t)
	var stuck atomic.Bool
	stuck.Store(true)
	b.Refuse = func(chat.Incoming) error {
		if stuck.Load() {
			return errors.New("the disk is full")
		}
		return nil
	}
	b.Start()
	user, private := f.User()
	p := b.Text("May I?")
	p.Buttons = []chat.Button{{Label: "OK", Data: "ok"}}
	m := b.Send(private, p)
	f.Say(user, private, "first", false)
	f.Press(user, m, "OK")
	rig.Eventually(t, "the interaction to be acknowledged", func() bool { return f.Unacked() == 0 })
	stuck.Store(false)
	rig.Eventually(t, "the answer", func() bool { return len(f.PressAnswers()) == 1 })
}

func TestResumesAndMissesNothing(t *testing.T) {
	f, b := start(t)
	b.Start()
	user, private := f.User()
	f.Say(user, private, "before", false)
	b.Next()
	f.Disconnect()
	f.Say(user, private, "while away", false)
	m := b.Next()
	if m.Text != "while away" {
		t.Errorf("got %+v", m)
	}
	f.Expire()
	rig.Eventually(t, "a new session", f.Listening)
	f.Say(user, private, "after", false)
	later := b.Next()
	if later.Text != "after" {
		t.Errorf("got %+v", later)
	}
}

func TestOutlivesInterruptedHandshake(t *testing.T) {
	f, b := start(t)
	b.Service.(*service).handshake = 2 * time.Second
	f.Interrupt()
	b.Start()
}

func TestIntentWithdrawn(t *testing.T) {
	f, b := start(t)
	ended := make(chan error, 1)
	go func() { ended <- b.Listen(t.Context(), b) }()
	rig.Eventually(t, "the bot to listen", f.Listening)
	f.DenyContent()
	f.Expire()
	got := b.Failure(<-ended)
	if !got.Permanent || !strings.Contains(got.Cause, "Message Content Intent") {
		t.Errorf("got %+v", *got)
	}
}

// remembering is a handler that knows its past.
type remembering struct {
	*fakechat.Bot
	past chat.Past
}

func (r remembering) Past(context.Context) (chat.Past, error) { return r.past, nil }

func TestANewSessionCatchesUpOnADayInOrder(t *testing.T) {
	f, b := start(t)
	user, private := f.User()
	group, now := f.Group(), time.Now()
	f.SaidAt(now.Add(-25*time.Hour), user, private, "too old")
	f.SaidAt(now.Add(-23*time.Hour), user, group, "one")
	f.SaidAt(now.Add(-22*time.Hour), user, private, "two")
	f.SaidAt(now.Add(-21*time.Hour), user, group, "three")
	f.CardAt(now, group)
	past := chat.Past{
		Conversations: []chat.Conversation{
			{Address: private}, {Address: f.Missing()}, {Address: group, Group: true},
			{Address: chat.Address{To: "user:" + user}},
		},
	}
	var listening sync.WaitGroup
	t.Cleanup(listening.Wait)
	listening.Go(func() { rig.Same(t, "the end of Listen", b.Listen(t.Context(), remembering{b, past}), nil) })
	rig.Eventually(t, "the bot to listen", f.Listening)
	f.Event(`{"id":"1","channel_id":"1","author":{"id":"3"},"content":"new"}`)

	for _, want := range []string{"one true", "two false", "three true", "new false"} {
		m := b.Next()
		rig.Same(t, "the text, and whether it is from a group", fmt.Sprint(m.Text, " ", m.Group), want)
	}
}
