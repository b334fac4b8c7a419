package chat_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/external/channel/discord"
	"github.com/errand-run/errand/internal/external/channel/slack"
	"github.com/errand-run/errand/internal/external/channel/telegram"
	"github.com/errand-run/errand/internal/testkit/fakechat"
	"github.com/errand-run/errand/internal/testkit/fakechat/fakediscord"
	"github.com/errand-run/errand/internal/testkit/fakechat/fakeslack"
	"github.com/errand-run/errand/internal/testkit/fakechat/faketelegram"
	"github.com/errand-run/errand/internal/testkit/rig"
)

// subject is a service and its fake.
type subject struct {
	*fakechat.Bot
	fake    fakechat.Fake
	connect func(chat.Account) chat.Service
	parse   func(chat.Address) (chat.Address, error)
}

func TestConformance(t *testing.T) {
	for name, start := range map[string]func() subject{
		"telegram": func() subject {
			return subject{fake: faketelegram.New(), connect: telegram.New, parse: telegram.ParseAddress}
		},
		"slack": func() subject {
			return subject{fake: fakeslack.New(), connect: slack.New, parse: slack.ParseAddress}
		},
		"discord": func() subject {
			return subject{fake: fakediscord.New(), connect: discord.New, parse: discord.ParseAddress}
		},
	} {
		for behaviour, test := range map[string]func(*testing.T, subject){
			"checks its token":           checksToken,
			"posts where it is told":     postsWhereTold,
			"long text arrives whole":    longText,
			"pings nobody":               pingsNobody,
			"refused markup goes plain":  fallsBackToPlain,
			"edits":                      edits,
			"spreads out a burst":        spreadsBurst,
			"tells failures apart":       tellsFailuresApart,
			"never widens the audience":  neverWidens,
			"an outage passes":           outagePasses,
			"a call ends with its ctx":   endsWithContext,
			"hears people":               receivesMessages,
			"offers again, and in order": offersAgain,
			"listens through an outage":  listensThroughOutage,
			"takes presses":              takesPresses,
		} {
			t.Run(name+"/"+behaviour, func(t *testing.T) {
				t.Parallel()
				s := start()
				s.Bot = fakechat.NewBot(t, s.fake, s.connect)
				test(t, s)
			})
		}
	}
}

func checksToken(t *testing.T, s subject) {
	if name, err := s.Check(t.Context()); name == "" || err != nil {
		t.Errorf("Check = %q, %v", name, err)
	}
	account := s.fake.Account()
	account.Token += "wrong"
	wrong := s.connect(account)
	_, checked := wrong.Check(t.Context())
	_, posted := wrong.Post(t.Context(), s.fake.Group(), s.Text("hello"))
	for _, err := range []error{checked, posted, wrong.Listen(t.Context(), s.Bot)} {
		f := s.Failure(err)
		if !f.Permanent {
			t.Errorf("a wrong token gave %+v", *f)
		}
	}
}

func postsWhereTold(t *testing.T, s subject) {
	_, private := s.fake.User()
	for _, to := range []chat.Address{private, s.fake.Group(), s.fake.Thread(s.fake.Group())} {
		if parsed, err := s.parse(to); parsed != to || err != nil {
			t.Errorf("ParseAddress(%v) = %v, %v", to, parsed, err)
		}
		m := s.Send(to, s.Text("**done**: a < b & `c_d`"))
		if m.In != to || m.Text != "done: a < b & c_d" {
			t.Errorf("sent to %v, got %+v", to, m)
		}
		data := []byte("\x00\xff report")
		err := s.Upload(t.Context(), to, chat.File{Name: "report.bin", Data: data, Key: fmt.Sprint(to)})
		uploaded := s.Last()
		if err != nil || uploaded.In != to || uploaded.FileName != "report.bin" || !bytes.Equal(uploaded.File, data) {
			t.Errorf("uploaded to %v, got %+v, %v", to, uploaded, err)
		}
	}
	for _, typed := range []chat.Address{{}, {Thread: "7"}, {To: "the team"}, {To: private.To, Thread: "x"}} {
		if _, err := s.parse(typed); err == nil {
			t.Errorf("ParseAddress took %+v", typed)
		}
	}
}

func longText(t *testing.T, s subject) {
	var lines []string
	for i := range 400 {
		lines = append(lines, fmt.Sprintf("line %03d 🎉 <a> & *b* of output", i))
	}
	var read []string
	for i, part := range s.Render("```\n" + strings.Join(lines, "\n") + "\n```") {
		m := s.Send(s.fake.Group(), chat.Post{Part: part, Key: fmt.Sprint(i)})
		read = append(read, strings.Split(strings.TrimSpace(m.Text), "\n")...)
	}
	if !slices.Equal(read, lines) {
		t.Errorf("read %q", read)
	}
}

func pingsNobody(t *testing.T, s subject) {
	user, _ := s.fake.User()
	p := s.Text("@everyone @here @channel @someone <!channel> <@" + user + "> <@&1000000000000000001>")
	to := s.fake.Group()
	if err := s.Edit(t.Context(), to, s.Send(to, s.Text("quiet")).ID, p.Part); err != nil {
		t.Fatal(err)
	}
	s.Send(s.fake.Group(), p)
	p.Key, p.Buttons = "with buttons", []chat.Button{{Label: "OK", Data: "ok"}}
	s.Send(s.fake.Group(), p)
	for _, m := range s.fake.Messages() {
		if m.Pings {
			t.Errorf("%q pings", m.Raw)
		}
	}
}

func fallsBackToPlain(t *testing.T, s subject) {
	m := s.Send(s.fake.Group(), chat.Post{
		Part:    chat.Part{Markup: "<b>" + strings.Repeat("x", 3500), Plain: "a <b & c"},
		Buttons: []chat.Button{{Label: "OK", Data: "ok"}},
	})
	if m.Text != "a <b & c" || len(m.Buttons) != 1 || len(s.fake.Messages()) != 1 {
		t.Errorf("got %+v", s.fake.Messages())
	}
}

func edits(t *testing.T, s subject) {
	to := s.fake.Thread(s.fake.Group())
	id := s.Send(to, s.Text("10%")).ID
	for range 2 { // The second changes nothing, as after an answer that was lost.
		if err := s.Edit(t.Context(), to, id, s.Text("**90%**").Part); err != nil {
			t.Fatal(err)
		}
	}
	all := s.fake.Messages()
	if len(all) != 1 || all[0].Text != "90%" || all[0].In != to {
		t.Errorf("got %+v", all)
	}
	f := s.Failure(s.Edit(t.Context(), s.fake.Group(), id+"9", s.Text("lost").Part))
	if !f.Permanent {
		t.Errorf("an edit of no message gave %+v", *f)
	}
}

func spreadsBurst(t *testing.T, s subject) {
	_, private := s.fake.User()
	start := time.Now()
	var posts sync.WaitGroup
	for range 7 {
		posts.Go(func() {
			if _, err := s.Post(t.Context(), private, s.Text("hello")); err != nil {
				t.Error(err)
			}
		})
	}
	posts.Wait()
	took := s.Last().At.Sub(start)
	if len(s.fake.Messages()) != 7 || took < time.Second {
		t.Errorf("%d messages arrived in %s", len(s.fake.Messages()), took)
	}
}

func tellsFailuresApart(t *testing.T, s subject) {
	for name, call := range map[string]func(chat.Address, string) error{
		"post": func(to chat.Address, _ string) error {
			_, err := s.Post(t.Context(), to, s.Text("next"))
			return err
		},
		"edit": func(to chat.Address, id string) error { return s.Edit(t.Context(), to, id, s.Text("next").Part) },
		"upload": func(to chat.Address, _ string) error {
			return s.Upload(t.Context(), to, chat.File{Name: "a.txt", Data: []byte("a"), Key: to.To})
		},
	} {
		for _, fault := range []fakechat.Fault{
			{Kind: fakechat.RateLimit, RetryAfter: 40 * time.Second},
			{Kind: fakechat.ServerError}, {Kind: fakechat.DropBefore}, {Kind: fakechat.DropAfter},
			{Kind: fakechat.Refuse},
		} {
			s.fake.Trouble(nil)
			to := s.fake.Group()
			id := s.Send(to, s.Text("first")).ID
			var tries atomic.Int32
			s.fake.Trouble(func(fakechat.Try) fakechat.Fault { tries.Add(1); return fault })
			f := s.Failure(call(to, id))
			refused := fault.Kind == fakechat.Refuse
			uncertain := !refused && fault.Kind != fakechat.RateLimit
			if tries.Load() != 1 || f.Permanent != refused || f.Hold == refused || f.RetryAfter != fault.RetryAfter ||
				f.Uncertain != uncertain {
				t.Errorf("%s with %+v: %d tries, %+v", name, fault, tries.Load(), *f)
			}
		}
	}
}

func neverWidens(t *testing.T, s subject) {
	_, private := s.fake.User()
	thread := s.fake.Thread(s.fake.Group())
	s.fake.Remove(private)
	s.fake.Remove(thread)
	for _, to := range []chat.Address{private, thread, s.fake.Missing()} {
		_, posted := s.Post(t.Context(), to, s.Text("private"))
		for _, err := range []error{posted, s.Upload(t.Context(), to, chat.File{Name: "a.txt", Data: []byte("a")})} {
			f := s.Failure(err)
			if !f.Permanent {
				t.Errorf("%v gave %+v", to, *f)
			}
		}
	}
	all := s.fake.Messages()
	if len(all) != 0 {
		t.Errorf("posted %+v", all)
	}
	s.fake.Restore(thread)
	m := s.Send(thread, s.Text("again"))
	if m.In != thread {
		t.Errorf("got %+v", m)
	}
}

func outagePasses(t *testing.T, s subject) {
	account := s.fake.Account()
	account.BaseURL = unreachable(t)
	_, err := s.connect(account).Post(t.Context(), s.fake.Group(), s.Text("hello"))
	f := s.Failure(err)
	if f.Permanent || f.Uncertain || !f.Hold {
		t.Errorf("got %+v", *f)
	}
}

func endsWithContext(t *testing.T, s subject) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s.fake.Trouble(func(fakechat.Try) fakechat.Fault {
		cancel()
		<-t.Context().Done()
		return fakechat.Fault{}
	})
	_, err := s.Post(ctx, s.fake.Group(), s.Text("hello"))
	f := s.Failure(err)
	if f.Permanent || !f.Uncertain {
		t.Errorf("got %+v", *f)
	}
}

func receivesMessages(t *testing.T, s subject) {
	s.Start()
	user, private := s.fake.User()
	group := s.fake.Group()
	thread := s.fake.Thread(group)
	s.Send(group, s.Text("The bot does not hear this."))
	for _, want := range []struct {
		chat.Incoming
		mention bool
	}{
		{chat.Incoming{From: private, Text: "is a < b && c?"}, false},
		{chat.Incoming{From: group, Group: true, Text: "lunch?"}, false},
		{chat.Incoming{From: group, Group: true, Addressed: true, Text: "/cancel 7f3a"}, false},
		{chat.Incoming{From: thread, Group: true, Addressed: true, Text: "build it"}, true},
		{chat.Incoming{From: thread, Group: true, Addressed: true, Text: "/tasks"}, true},
	} {
		s.fake.Say(user, want.From, want.Text, want.mention)
		got := s.Next()
		want.ID, want.SenderID, want.SenderName = got.ID, user, got.SenderName
		got.Addressed = got.Addressed && got.Group // In private it makes no difference.
		got.Reply = nil                            // On Slack, all that is in a thread is a reply.
		if !reflect.DeepEqual(got, want.Incoming) || got.ID == "" || got.SenderName == "" {
			t.Errorf("got %+v, want %+v", got, want.Incoming)
		}
	}
}

func offersAgain(t *testing.T, s subject) {
	var offers atomic.Int32
	s.Refuse = func(m chat.Incoming) error {
		if m.Text == "one" && offers.Add(1) <= 2 {
			return errors.New("the disk is full")
		}
		return nil
	}
	s.Start()
	user, private := s.fake.User()
	redeliver := s.fake.Say(user, private, "one", false)
	s.fake.Say(user, private, "two", false)
	one, two := s.Next(), s.Next()
	if one.Text != "one" || two.Text != "two" {
		t.Errorf("got %q, then %q", one.Text, two.Text)
	}
	redeliver()
	s.fake.Say(user, private, "three", false)
	m := s.Next()
	if m.Text != "three" {
		t.Errorf("%q came again under a new ID", m.Text)
	}
}

// firstLine keeps the first line of a log.
type firstLine chan string

func (l firstLine) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func listensThroughOutage(t *testing.T, s subject) {
	log := make(firstLine, 1)
	account := s.fake.Account()
	account.BaseURL, account.Log = unreachable(t), slog.New(slog.NewTextHandler(log, nil))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- s.connect(account).Listen(ctx, s.Bot) }()
	select {
	case err := <-ended:
		t.Fatalf("Listen returned %v", err)
	case line := <-log:
		if !strings.Contains(line, "trying again") || strings.Contains(line, account.Token) {
			t.Errorf("logged %s", line)
		}
	}
	cancel()
	if err := <-ended; err != nil {
		t.Errorf("Listen returned %v after its ctx ended", err)
	}
}

func takesPresses(t *testing.T, s subject) {
	s.Start()
	user, private := s.fake.User()
	for i, to := range []chat.Address{private, s.fake.Thread(s.fake.Group())} {
		p := s.Text("May I?")
		p.Buttons = []chat.Button{{Label: "Approve", Data: "yes:1"}, {Label: "Deny", Data: "no:1"}}
		m := s.Send(to, p)
		if !slices.Equal(m.Buttons, []string{"Approve", "Deny"}) {
			t.Fatalf("got %+v", m)
		}
		s.fake.Press(user, m, "Deny")
		got := s.NextPress()
		if got.From != to || got.SenderID != user || got.SenderName == "" || got.Data != "no:1" {
			t.Errorf("got %+v", got)
		}
		rig.Eventually(t, "an answer, and no buttons", func() bool {
			return len(s.fake.PressAnswers()) > i && len(s.Last().Buttons) == 0
		})
		answer := s.fake.PressAnswers()[i]
		if answer != "Took no:1." || s.Last().Text != "May I?" {
			t.Errorf("answered %q, and left %+v", answer, s.Last())
		}
	}
}

// unreachable returns the URL of a port that is ours, and takes no connections.
func unreachable(t *testing.T) string {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Close(fd) })
	bound := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}})
	address, err := syscall.Getsockname(fd)
	if err := errors.Join(bound, err); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("http://127.0.0.1:%d", address.(*syscall.SockaddrInet4).Port)
}
