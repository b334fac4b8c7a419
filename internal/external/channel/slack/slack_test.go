package slack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/testkit/fakechat"
	"github.com/errand-run/errand/internal/testkit/fakechat/fakeslack"
	"github.com/errand-run/errand/internal/testkit/rig"
)

func start(t *testing.T) (*fakeslack.Fake, *fakechat.Bot) {
	t.Parallel()
	f := fakeslack.New()
	return f, fakechat.NewBot(t, f, New)
}

// behind connects through a proxy, whose intercept reports whether it answered.
func behind(t *testing.T, f *fakeslack.Fake, intercept func(http.ResponseWriter, *http.Request) bool) chat.Service {
	account := f.Account()
	target, _ := url.Parse(account.BaseURL)
	proxy := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	account.BaseURL = server.URL
	return New(account)
}

func TestParseAddress(t *testing.T) {
	for typed, want := range map[chat.Address]chat.Address{
		{To: " channel:C0123ABCDEF "}:                    {To: "C0123ABCDEF"},
		{To: "user:U0123ABCDEF"}:                         {To: "U0123ABCDEF"},
		{To: "C0123ABCDEF", Thread: "p1712345678000200"}: {To: "C0123ABCDEF", Thread: "1712345678.000200"},
		{To: "#general"}:                                 {},
		{To: "deployments"}:                              {},
		{To: "user:C0123ABCDEF"}:                         {},
		{To: "channel:"}:                                 {},
		{To: "C0123ABCDEF", Thread: "deployment.status"}: {},
		{To: "C0123ABCDEF", Thread: "1712345678.0002"}:   {},
	} {
		if got, err := ParseAddress(typed); got != want || (err != nil) != (want.To == "") {
			t.Errorf("ParseAddress(%+v) = %+v, %v", typed, got, err)
		}
	}
}

func TestBaseURLWithOrWithoutAPI(t *testing.T) {
	f, _ := start(t)
	for _, end := range []string{"", "/", "/api", "/api/"} {
		account := f.Account()
		account.BaseURL += end
		name, err := New(account).Check(t.Context())
		if name != "errand" {
			t.Errorf("with %q: %q, %v", end, name, err)
		}
	}
}

func TestAppToken(t *testing.T) {
	f, b := start(t)
	account := f.Account()
	for _, account.AppToken = range []string{"", "xapp-wrong", account.Token} {
		b.Service = New(account)
		b.Send(f.Group(), b.Text("Sending works."))
		got := b.Failure(b.Listen(t.Context(), b))
		if !got.Permanent || !strings.Contains(got.Cause, "app-level token") {
			t.Errorf("Listen with %q: %+v", account.AppToken, *got)
		}
		if _, err := b.Check(t.Context()); (err == nil) != (account.AppToken == "") {
			t.Errorf("Check with %q: %v", account.AppToken, err)
		}
	}
}

func TestAnswers(t *testing.T) {
	f, b := start(t)
	for body, want := range map[string]channel.Failure{
		`{"ok":false,"error":"is_archived"}`:                         {Cause: "is_archived", Permanent: true},
		`{"ok":false,"error":"missing_scope","needed":"chat:write"}`: {Cause: "chat:write", Permanent: true},
		`{"ok":false,"error":"service_unavailable"}`:                 {Cause: "service_unavailable", Hold: true},
		`{"ok":false,"error":"fatal_error"}`: {
			Cause:     "fatal_error",
			Hold:      true,
			Uncertain: true,
		},
		`{"ok":false,"error":"bad ` + f.Account().Token + `"}`: {Cause: "bad [secret]", Permanent: true},
		`{"ok":false}`: {Cause: "neither", Hold: true, Uncertain: true},
		`<html>`:       {Cause: "no answer", Hold: true, Uncertain: true},
	} {
		s := behind(t, f, func(w http.ResponseWriter, _ *http.Request) bool {
			_, _ = io.WriteString(w, body)
			return true
		})
		_, err := s.Post(t.Context(), f.Group(), b.Text("hello"))
		got := *b.Failure(err)
		if strings.Contains(got.Cause, want.Cause) {
			want.Cause = got.Cause
		}
		if got != want {
			t.Errorf("%s gave %+v", body, got)
		}
	}
}

func TestPersonAsAddress(t *testing.T) {
	f, b := start(t)
	user, private := f.User()
	to := chat.Address{To: user}
	id := b.Send(to, b.Text("one")).ID
	err := errors.Join(b.Edit(t.Context(), to, id, b.Text("two").Part),
		b.Upload(t.Context(), to, chat.File{Name: "a", Data: []byte("a")}))
	all := f.Messages()
	if err != nil || len(all) != 2 || all[0].Text != "two" || all[0].In != private || all[1].In != private {
		t.Errorf("got %+v, %v", all, err)
	}
}

func TestDeletedThread(t *testing.T) {
	f, b := start(t)
	thread := f.Thread(f.Group())
	var posts atomic.Int32
	f.Trouble(func(fakechat.Try) fakechat.Fault {
		posts.Add(1)
		f.Remove(thread)
		return fakechat.Fault{}
	})
	// The first post loses its thread on the way, and the second is never made.
	for _, want := range []string{"deleted it at once", "message_not_found"} {
		_, err := b.Post(t.Context(), thread, b.Text("private"))
		got := b.Failure(err)
		if !got.Permanent || !strings.Contains(got.Cause, want) || len(f.Messages()) != 0 || posts.Load() != 1 {
			t.Errorf("got %+v after %d posts, and %+v", *got, posts.Load(), f.Messages())
		}
	}
}

func TestLongTextWithButtons(t *testing.T) {
	f, b := start(t)
	text := strings.Repeat("a&", 650)
	p := b.Text(text)
	p.Buttons = []chat.Button{{Label: "OK", Data: "ok"}}
	m := b.Send(f.Group(), p)
	if m.Text != text || len(m.Buttons) != 1 {
		t.Errorf("got %+v", m)
	}
}

func TestMentionStartsThread(t *testing.T) {
	f, b := start(t)
	b.Start()
	user, _ := f.User()
	group := f.Group()
	f.Say(user, group, "build it", true)
	asked := b.Next()
	m := b.Send(asked.From, b.Text("done"))
	if m.In.To != group.To || m.In.Thread == "" {
		t.Fatalf("answered in %+v", m.In)
	}
	f.Say(user, asked.From, "thanks", false)
	thanks := b.Next()
	if thanks.Text != "thanks" || thanks.From != asked.From || thanks.Addressed {
		t.Errorf("got %+v", thanks)
	}
}

func TestReplyToTheBotIsAddressed(t *testing.T) {
	f, b := start(t)
	b.Start()
	user, _ := f.User()
	thread := f.Group()
	thread.Thread = b.Send(thread, b.Text("The build failed.")).ID
	f.Say(user, thread, "why?", false)
	m := b.Next()
	if m.From != thread || !m.Addressed {
		t.Errorf("got %+v", m)
	}
}

func TestSlashCommand(t *testing.T) {
	f, b := start(t)
	b.Start()
	user, private := f.User()
	_, someoneElse := f.User()
	group := f.Group()
	for _, c := range []struct {
		in, from    chat.Address
		typed, want string
	}{
		{group, group, "cancel 7f3a", "/cancel 7f3a"},
		{private, private, "/tasks", "/tasks"},
		{someoneElse, private, "", "/help"},
	} {
		f.Command(user, c.in, c.typed)
		m := b.Next()
		if m.Text != c.want || m.From != c.from || !m.Addressed || m.SenderID != user || m.Group != (c.in == group) {
			t.Errorf("%q gave %+v", c.typed, m)
		}
	}
}

func TestEvents(t *testing.T) {
	f, b := start(t)
	b.Start()
	for i, c := range []struct {
		fields, want string
		addressed    bool
	}{
		{`"text":"edited","subtype":"message_changed"`, "", false},
		{`"text":"from a bot","bot_id":"B1"`, "", false},
		{`"text":"joined","subtype":"channel_join"`, "", false},
		{`"text":"/tmp/x is full"`, "/tmp/x is full", false},
		{`"text":" /tasks@errand all"`, "/tasks all", true},
		{`"text":" /tasks@other"`, "/tasks@other", false},
		{`"text":"&lt;@` + fakeslack.BotID + `&gt; &amp;lt;"`, "<@" + fakeslack.BotID + "> &lt;", false},
		{
			`"text":"<http://a.io|a.io> <https://b.io?x&amp;y> <https://c.io|see> <#C1|ops> <@U2> <!here>"`,
			"a.io https://b.io?x&y see (https://c.io) #ops @U2 @here", false,
		},
		{`"text":"look","subtype":"file_share","files":[{"name":"a.png"}]`, "look", false},
		{
			`"text":"hi","blocks":[{"type":"rich_text","elements":[{"type":"text","text":"hi"}]},` +
				`{"type":"next_year","text":{"type":"mrkdwn","text":"<https://a.io|new>"}}]`,
			"hi\nnew (https://a.io)", false,
		},
		{
			`"text":"see","files":[{"name":"Plan","is_external":true,"url_private":"https://docs.test/1"}]`,
			"see\nPlan (https://docs.test/1)", false,
		},
	} {
		f.Event(fmt.Sprintf(`{"type":"message","user":"U1","channel":"C1","ts":"1.%d",%s}`, i, c.fields))
		if c.want == "" {
			continue
		}
		m := b.Next()
		if m.Text != c.want || m.Addressed != c.addressed {
			t.Errorf("%s gave %+v", c.fields, m)
		}
	}
	f.Event(`{"type":"invented_next_year"}`)
	rig.Eventually(t, "every event to be acknowledged", func() bool { return f.Unacked() == 0 })
}

func TestUntakenMessageComesAgain(t *testing.T) {
	f, b := start(t)
	var offers atomic.Int32
	b.Refuse = func(chat.Incoming) error {
		offers.Add(1)
		return errors.New("the disk is full")
	}
	stop := b.Start()
	user, private := f.User()
	f.Say(user, private, "keep me", false)
	rig.Eventually(t, "a second offer", func() bool { return offers.Load() > 1 })
	stop()
	b.Refuse = nil
	b.Start()
	m := b.Next()
	if m.Text != "keep me" {
		t.Errorf("got %+v", m)
	}
}

func TestReconnects(t *testing.T) {
	f, b := start(t)
	var failures atomic.Int32
	b.Service = behind(t, f, func(w http.ResponseWriter, r *http.Request) bool {
		down := strings.HasSuffix(r.URL.Path, "connections.open") && failures.Add(-1) >= 0
		if down {
			w.WriteHeader(http.StatusNotFound) // which the library would give up on
		}
		return down
	})
	b.Start()
	failures.Store(2)
	f.Disconnect()
	user, private := f.User()
	f.Say(user, private, "while away", false)
	m := b.Next()
	if m.Text != "while away" || failures.Load() >= 0 {
		t.Errorf("got %+v with %d failures to go", m, failures.Load())
	}
}

// remembering is a handler that knows its past.
type remembering struct {
	*fakechat.Bot
	past chat.Past
}

func (r remembering) Past(context.Context) (chat.Past, error) { return r.past, nil }

func TestCatchesUpOnChannelsAndThreadsInOrder(t *testing.T) {
	f, b := start(t)
	user, private := f.User()
	privateThread, groupThread := f.Thread(private), f.Thread(f.Group())
	f.Say(user, private, "before the last command", false)
	past := chat.Past{
		LastID: commandPrefix + "1", LastAt: time.Now(),
		Conversations: []chat.Conversation{{Address: groupThread}, {Address: f.Missing()}, {Address: privateThread}},
	}
	f.Thread(private) // This takes the timestamp that LastAt may share.
	f.Say(user, privateThread, "one", false)
	f.Say(user, chat.Address{To: groupThread.To}, "two", true)
	f.Say(user, private, "three", false)
	f.GiveUp()
	var listening sync.WaitGroup
	t.Cleanup(listening.Wait)
	listening.Go(func() { rig.Same(t, "the end of Listen", b.Listen(t.Context(), remembering{b, past}), nil) })

	one, two, three := b.Next(), b.Next(), b.Next()
	rig.Same(t, "the texts", []string{one.Text, two.Text, three.Text}, []string{"one", "two", "three"})
	rig.Same(t, "where the first was written", one.From, privateThread)
	rig.Same(t, "the mention counts", two.Group && two.Addressed, true)
}
