package telegram

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/png"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/external/channel/markup"
	"github.com/errand-run/errand/internal/testkit/fakechat"
	"github.com/errand-run/errand/internal/testkit/fakechat/faketelegram"
	"github.com/errand-run/errand/internal/testkit/seeded"
)

func TestMain(m *testing.M) {
	seeded.Rapid(200)
	os.Exit(m.Run())
}

func setUp(t *testing.T) (*faketelegram.Fake, chat.Service) {
	fake := faketelegram.New()
	t.Cleanup(fake.Close)
	return fake, New(fake.Account())
}

func text(s string) chat.Post { return chat.Post{Part: chat.Part{Markup: s, Plain: s}} }

func post(t *testing.T, s chat.Service, to chat.Address, p chat.Post) string {
	t.Helper()
	id, err := s.Post(t.Context(), to, p)
	if err != nil {
		t.Fatal(err)
	}
	return id
}

// wantFailure takes want.Cause as a piece of the cause.
func wantFailure(t *testing.T, err error, want channel.Failure) {
	t.Helper()
	got, ok := errors.AsType[*channel.Failure](err)
	if !ok || !strings.Contains(got.Cause, want.Cause) || strings.Contains(got.Cause, "secret") {
		t.Fatalf("got %#v, want %#v", err, want)
	}
	want.Cause = got.Cause
	if *got != want {
		t.Errorf("got %#v, want %#v", *got, want)
	}
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// offline returns a service with no socket under it, for answers that the fake has
// no reason to give and for tests on a fake clock.
func offline(a chat.Account, answer transport) chat.Service {
	a.Token, a.BaseURL = "1:secret", "http://127.0.0.1"
	s := New(a)
	s.(*service).client.http.Transport = answer
	return s
}

func respond(status int, body string) (*http.Response, error) {
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func TestCheck(t *testing.T) {
	fake, s := setUp(t)
	if name, err := s.Check(t.Context()); name != "@"+faketelegram.BotName || err != nil {
		t.Errorf("got %q, %v", name, err)
	}
	for token, cause := range map[string]string{
		"1:secret":       "401",
		"secret":         "404",
		"":               "empty",
		"1:secret\x7f/%": "stray",
	} {
		s := New(chat.Account{Token: token, BaseURL: fake.Account().BaseURL})
		_, err := s.Check(t.Context())
		wantFailure(t, err, channel.Failure{Cause: cause, Permanent: true})
		wantFailure(t, s.Listen(t.Context(), nil), channel.Failure{Cause: cause, Permanent: true})
	}
}

func TestALongResultArrivesWholeInItsTopicAndPingsNobody(t *testing.T) {
	fake, s := setUp(t)
	topic := fake.Thread(fake.Group())
	line := "😀 <b> & @everyone *"
	for _, p := range s.Render("**Done** " + markup.Escape(line) + "\n```sh\n" + strings.Repeat(line+"\n", 400) +
		"```") {
		post(t, s, topic, chat.Post{Part: p})
	}
	lines := 0
	for _, m := range fake.Messages() {
		if m.In != topic || m.Pings || !strings.HasSuffix(m.Raw, "</pre>") {
			t.Errorf("got %+v", m)
		}
		lines += strings.Count(m.Text, line)
	}
	if lines != 401 {
		t.Errorf("%d lines arrived", lines)
	}
}

func TestRefusedMarkupGoesAsPlainText(t *testing.T) {
	for _, refused := range []string{
		"<b>open", "<b><i>x</b></i>", "a < b", "<div>x</div>", "<b></b>", strings.Repeat("😀", 2049),
	} {
		fake, s := setUp(t)
		_, dm := fake.User()
		id := post(t, s, dm, chat.Post{Part: chat.Part{Markup: refused, Plain: "<plain>"}})
		first := fake.Messages()[0].Text
		err := s.Edit(t.Context(), dm, id, chat.Part{Markup: refused, Plain: "<edited>"})
		all := fake.Messages()
		if err != nil || len(all) != 1 || first != "<plain>" || all[0].Text != "<edited>" {
			t.Errorf("%.20s: got %q, then %+v, %v", refused, first, all, err)
		}
	}
}

func TestAnEditThatChangesNothingIsDone(t *testing.T) {
	fake, s := setUp(t)
	_, dm := fake.User()
	id := post(t, s, dm, text("one"))
	for range 2 {
		if err := s.Edit(t.Context(), dm, id, text("two").Part); err != nil {
			t.Fatal(err)
		}
	}
	m := fake.Messages()[0]
	if m.ID != id || m.Text != "two" || m.Edits != 1 {
		t.Errorf("got %+v", m)
	}
	wantFailure(t, s.Edit(t.Context(), dm, "99", text("x").Part), channel.Failure{
		Cause:     "message to edit not found",
		Permanent: true,
	})
}

func TestWhatCannotBeReachedFailsForGoodAndGoesNowhereElse(t *testing.T) {
	fake, s := setUp(t)
	_, dm := fake.User()
	topic := fake.Thread(fake.Group())
	fake.Remove(dm)
	fake.Remove(topic)
	for cause, to := range map[string]chat.Address{
		"bot was blocked by the user": dm, "message thread not found": topic, "chat not found": fake.Missing(),
		"not a Telegram chat": {},
	} {
		_, err := s.Post(t.Context(), to, text("x"))
		wantFailure(t, err, channel.Failure{Cause: cause, Permanent: true})
		wantFailure(t, s.Upload(t.Context(), to, chat.File{Name: "a.png", Data: picture(t, 2, 2)}), channel.Failure{
			Cause:     cause,
			Permanent: true,
		})
	}
	if len(fake.Messages()) != 0 || len(fake.Calls()) != 6 {
		t.Errorf("%v posted %+v", fake.Calls(), fake.Messages())
	}
}

func TestFaults(t *testing.T) {
	for fault, want := range map[fakechat.Fault]channel.Failure{
		{Kind: fakechat.RateLimit, RetryAfter: 40 * time.Second}: {
			Cause:      "retry after 40",
			Hold:       true,
			RetryAfter: 40 * time.Second,
		},

		{Kind: fakechat.ServerError}: {Cause: "500", Hold: true, Uncertain: true},
		{Kind: fakechat.DropBefore}:  {Cause: "no answer came", Hold: true, Uncertain: true},
		{Kind: fakechat.DropAfter}:   {Cause: "no answer came", Hold: true, Uncertain: true},
		{Kind: fakechat.Refuse}:      {Cause: "403: Forbidden", Permanent: true},
	} {
		fake, s := setUp(t)
		_, dm := fake.User()
		post(t, s, dm, text("net/http would repeat a request only on a used connection"))
		fake.Trouble(func(fakechat.Try) fakechat.Fault { return fault })
		_, err := s.Post(t.Context(), dm, text("x"))
		wantFailure(t, err, want)
		posted := len(fake.Messages()) == 2
		if len(fake.Calls()) != 2 || posted != (fault.Kind == fakechat.DropAfter) {
			t.Errorf("%v: %v posted %+v", fault, fake.Calls(), fake.Messages())
		}
	}
}

func TestAnswersFromSomethingInBetween(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		want   channel.Failure
	}{
		{404, "<html>/bot1:secret/sendMessage", channel.Failure{Cause: "404", Hold: true}},
		{503, "<html>/bot1:secret/sendMessage", channel.Failure{Cause: "503", Hold: true}},
		{502, "<html>/bot1:secret/sendMessage", channel.Failure{Cause: "502", Hold: true, Uncertain: true}},
		{
			200, "<html>/bot1:secret/sendMessage",
			channel.Failure{Cause: "not in the Bot API's form", Hold: true, Uncertain: true},
		},
		{
			200, `{"description":"/bot1:secret/"}`,
			channel.Failure{Cause: "could not be read", Hold: true, Uncertain: true},
		},
		{
			500, `{"error_code":500,"description":"/bot1%3Asecret/"}`,
			channel.Failure{Cause: "***", Hold: true, Uncertain: true},
		},
		{0, "no route for /bot1:secret/", channel.Failure{Cause: "was not reached: no route", Hold: true}},
	} {
		s := offline(chat.Account{}, func(*http.Request) (*http.Response, error) {
			if c.status == 0 {
				return nil, errors.New(c.body)
			}
			return respond(c.status, c.body)
		})
		_, err := s.Post(t.Context(), chat.Address{To: "5"}, text("x"))
		wantFailure(t, err, c.want)
	}
}

func TestACallTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := offline(chat.Account{}, func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, r.Context().Err()
		})
		_, err := s.Post(t.Context(), chat.Address{To: "5"}, text("x"))
		wantFailure(t, err, channel.Failure{Cause: "timed out", Hold: true})
	})
}

func TestPace(t *testing.T) {
	for name, c := range map[string]struct {
		to   func(i int) string
		want time.Duration
	}{
		"one person": {func(int) string { return "5" }, 55 * time.Second},
		"one group":  {func(int) string { return "-5" }, 150 * time.Second},
		"many":       {func(i int) string { return fmt.Sprint(i + 1) }, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := offline(chat.Account{}, func(*http.Request) (*http.Response, error) {
				return respond(200, `{"ok":true,"result":{}}`)
			})
			start := time.Now()
			for i := range 60 {
				post(t, s, chat.Address{To: c.to(i)}, text("x"))
			}
			got := time.Since(start).Round(time.Millisecond)
			if got != c.want {
				t.Errorf("%s: 60 messages took %s, want %s", name, got, c.want)
			}
		})
	}
}

func TestAGroupIsFollowedToItsSupergroup(t *testing.T) {
	fake, s := setUp(t)
	group := fake.Group()
	before := post(t, s, group, text("before"))
	super := fake.Migrate(group)
	after := post(t, s, group, text("after"))
	post(t, s, group, text("later"))
	got := len(fake.Calls())
	if got != 4 {
		t.Errorf("%d calls: the new id was not kept", got)
	}
	// Both messages have the same number, each in its own chat.
	if err := New(fake.Account()).Edit(t.Context(), group, after, text("edited").Part); err != nil {
		t.Fatal(err)
	}
	wantFailure(t, s.Edit(t.Context(), group, before, text("wrong").Part), channel.Failure{
		Cause:     "upgraded",
		Permanent: true,
	})
	m := fake.Messages()[1]
	if m.In != super || m.Text != "edited" {
		t.Errorf("got %+v", m)
	}
}

func picture(t *testing.T, width, height int) []byte {
	var b bytes.Buffer
	if err := png.Encode(&b, image.NewGray(image.Rect(0, 0, width, height))); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func TestUploads(t *testing.T) {
	for name, c := range map[string]struct {
		data  []byte
		calls []string
	}{
		"cat.png":   {picture(t, 8, 8), []string{"sendPhoto"}},
		"strip.png": {picture(t, 300, 2), []string{"sendPhoto", "sendDocument"}},
		"huge.png":  {append(picture(t, 8, 8), make([]byte, maxPhoto)...), []string{"sendDocument"}},
		"text.png":  {[]byte("text"), []string{"sendDocument"}},
		"clip.MP4":  {[]byte("clip"), []string{"sendVideo"}},
		"song.mp3":  {[]byte("song"), []string{"sendAudio"}},
		`"é".txt`:   {[]byte("log"), []string{"sendDocument"}},
	} {
		fake, s := setUp(t)
		topic := fake.Thread(fake.Group())
		if err := s.Upload(t.Context(), topic, chat.File{Name: name, Data: c.data}); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		m := fake.Messages()[0]
		if m.In != topic || m.FileName != name || !bytes.Equal(m.File, c.data) || !slices.Equal(fake.Calls(), c.calls) {
			t.Errorf("%s: %v sent %s to %v", name, fake.Calls(), m.FileName, m.In)
		}
	}
	fake, s := setUp(t)
	wantFailure(t, s.Upload(t.Context(), fake.Group(), chat.File{Data: make([]byte, maxFile+1)}), channel.Failure{
		Cause:     "50 MB",
		Permanent: true,
	})
}
