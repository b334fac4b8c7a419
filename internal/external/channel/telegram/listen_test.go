package telegram

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-telegram/bot/models"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
)

// inbox is a handler that waits for the test to say how each message went.
type inbox struct {
	messages chan chat.Incoming
	verdicts chan error
	presses  chan chat.Press
}

func (i inbox) Message(ctx context.Context, m chat.Incoming) error {
	select {
	case i.messages <- m:
		return <-i.verdicts
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (i inbox) Press(_ context.Context, p chat.Press) (chat.Pressed, error) {
	i.presses <- p
	return chat.Pressed{Text: strings.Repeat("ok ", 100), Settled: p.Data == "yes"}, nil
}

func (i inbox) take(verdict error) chat.Incoming {
	m := <-i.messages
	i.verdicts <- verdict
	return m
}

func listen(t *testing.T, s chat.Service) (i inbox, stop func()) {
	i = inbox{make(chan chat.Incoming), make(chan error), make(chan chat.Press, 2)}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := s.Listen(ctx, i); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(running.Wait)
	return i, func() { cancel(); running.Wait() }
}

func TestMessagesComeInOrderWithTheirPlace(t *testing.T) {
	fake, s := setUp(t)
	user, dm := fake.User()
	topic := fake.Thread(fake.Group())
	again := fake.Say(user, dm, "hello", false)
	fake.Say(user, topic, "among ourselves", false)
	fake.Say(user, topic, "build it", true)
	fake.Say(user, topic, "/cancel 12", true)
	again()
	in, _ := listen(t, s)
	var ids []string
	for _, want := range []chat.Incoming{
		{From: dm, Text: "hello"},
		{From: topic, Group: true, Text: "among ourselves"},
		{From: topic, Group: true, Addressed: true, Text: "build it"},
		{From: topic, Group: true, Addressed: true, Text: "/cancel 12"},
		{From: dm, Text: "hello"},
	} {
		got := in.take(nil)
		want.ID, want.SenderID, want.SenderName = got.ID, user, "User "+user
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
		ids = append(ids, got.ID)
	}
	if ids[0] != ids[4] || len(slices.Compact(slices.Sorted(slices.Values(ids)))) != 4 {
		t.Errorf("the ids are %v", ids)
	}
}

func TestOnlyAHandledMessageIsConfirmed(t *testing.T) {
	fake, s := setUp(t)
	user, dm := fake.User()
	for _, text := range []string{"one", "two", "three"} {
		fake.Say(user, dm, text, false)
	}
	full := errors.New("the disk is full")
	in, stop := listen(t, s)
	got := []string{in.take(nil).Text, in.take(full).Text, in.take(full).Text}
	stop()
	n := fake.Unconfirmed()
	if n != 2 {
		t.Errorf("%d updates are left, want 2", n)
	}
	in, _ = listen(t, New(fake.Account()))
	got = append(got, in.take(nil).Text, in.take(nil).Text)
	want := []string{"one", "two", "two", "two", "three"}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestButtons(t *testing.T) {
	fake, s := setUp(t)
	user, _ := fake.User()
	topic := fake.Thread(fake.Group())
	p := text("May I?")
	p.Buttons = []chat.Button{{Label: "Approve", Data: "yes"}, {Label: "Hm", Data: "hm"}}
	post(t, s, topic, p)
	in, _ := listen(t, s)
	for i, c := range []struct {
		label, data string
		left        int
	}{{"Hm", "hm", 2}, {"Approve", "yes", 0}} {
		fake.Press(user, fake.Messages()[0], c.label)
		fake.Say(user, topic, "heard once the press is dealt with", false)
		in.take(nil)
		got, want := <-in.presses, (chat.Press{From: topic, SenderID: user, SenderName: "User " + user, Data: c.data})
		if got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
		m, answers := fake.Messages()[0], fake.PressAnswers()
		if len(m.Buttons) != c.left || len(answers) != i+1 {
			t.Errorf("after %s: buttons %v, answers %q", c.label, m.Buttons, answers)
		}
	}
	p.Buttons[0].Data = strings.Repeat("x", 65)
	_, err := s.Post(t.Context(), topic, p)
	wantFailure(t, err, channel.Failure{Cause: "BUTTON_DATA_INVALID", Permanent: true})
}

type lines chan string

func (l lines) Write(b []byte) (int, error) {
	l <- string(b)
	return len(b), nil
}

func TestASecondPollerIsReported(t *testing.T) {
	fake, _ := setUp(t)
	log := make(lines, 8)
	account := fake.Account()
	account.Log = slog.New(slog.NewTextHandler(log, nil))
	listen(t, New(account))
	listen(t, New(account))
	line := <-log
	if !strings.Contains(line, "stop it or delete its webhook") || !strings.Contains(line, "409") {
		t.Errorf("logged %s", line)
	}
}

func TestListeningOutlastsTroubleQuietly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		var offsets []string
		var longest time.Duration
		start, last := time.Now(), time.Now()
		s := offline(chat.Account{Log: slog.New(slog.NewTextHandler(&log, nil))},
			func(r *http.Request) (*http.Response, error) {
				longest, last = max(longest, time.Since(last)), time.Now()
				switch {
				case time.Since(start) < time.Minute:
					return nil, errors.New("no route for " + r.URL.Path)
				case path.Base(r.URL.Path) == "getMe":
					return respond(200, `{"ok":true,"result":{"id":1,"username":"bot"}}`)
				case time.Since(start) < 2*time.Minute:
					return respond(409, `{"error_code":409,"description":"Conflict"}`)
				}
				offsets = append(offsets, r.FormValue("offset"))
				switch len(offsets) {
				case 1:
					return respond(200, `{"ok":true,"result":[{"update_id":900,"message":"unreadable"}]}`)
				case 2:
					return respond(200, `{"ok":true,"result":[]}`)
				}
				return respond(200, `{"ok":true,"result":[{"update_id":5,"message":{"from":{"id":2},"text":"hi"}}]}`)
			})
		in, stop := listen(t, s)
		in.take(nil)
		stop()
		want := []string{"0", "901", "0"}
		if !slices.Equal(offsets[:3], want) || longest != maxBackoff {
			t.Errorf("offsets %v, want %v; the longest pause was %s", offsets, want, longest)
		}
		for piece, want := range map[string]int{
			"cannot hear":            1,
			"another program":        1,
			"is skipped":             1,
			"hearing Telegram again": 1,
			"secret":                 0,
		} {
			if strings.Count(log.String(), piece) != want {
				t.Errorf("want %q %d times in\n%s", piece, want, &log)
			}
		}
	})
}

func TestReadingAMessage(t *testing.T) {
	for _, c := range []struct {
		fields, text, thread string
		addressed            bool
	}{
		{`"text":"😀 @My_Bot go","entities":[{"type":"mention","offset":3,"length":7}]`, "😀 go", "", true},
		{`"text":"@my_bot2 go","entities":[{"type":"mention","offset":0,"length":8}]`, "@my_bot2 go", "", false},
		{`"text":"Bot go","entities":[{"type":"text_mention","offset":0,"length":3,"user":{"id":1}}]`, "go", "", true},
		{`"text":"/tasks","entities":[{"type":"bot_command","offset":0,"length":6}]`, "/tasks", "", true},
		{`"text":"/tasks@other","entities":[{"type":"bot_command","offset":0,"length":12}]`, "/tasks@other", "", false},
		{`"text":"in /tmp","entities":[{"type":"bot_command","offset":3,"length":4}]`, "in /tmp", "", false},
		{`"text":"x","entities":[{"type":"mention","offset":0,"length":9}]`, "x", "", false},
		{`"text":"x","message_thread_id":4,"reply_to_message":{"message_id":4,"from":{"id":1}}`, "x", "", true},
		{
			`"text":"x","message_thread_id":4,"is_topic_message":true,"reply_to_message":{"message_id":4,` +
				`"from":{"id":1}}`, "x", "4", false,
		},
		{
			`"text":"x","message_thread_id":4,"is_topic_message":true,"reply_to_message":{"message_id":6,` +
				`"from":{"id":1}}`, "x", "4", true,
		},
		{
			`"caption":"@my_bot see","caption_entities":[{"type":"mention","offset":0,"length":7}],"photo":[{}]`,
			"see", "", true,
		},
		{
			`"text":"😀 see this, ok","entities":[{"type":"text_link","offset":7,"length":4,"url":"https://a.test"}]`,
			"😀 see this (https://a.test), ok", "", false,
		},
		{`"location":{"latitude":1.5,"longitude":-2}`, "[location: 1.500000, -2.000000]", "", false},
		{`"contact":{"first_name":"Ann","phone_number":"+1"}`, "[contact: Ann, +1]", "", false},
		{
			`"poll":{"question":"Ship?","options":[{"text":"yes","voter_count":2}]}`,
			"[poll: Ship?]\n[option: yes; votes: 2]", "", false,
		},
		{
			`"rich_message":{"blocks":[{"type":"paragraph","text":["a ",{"type":"bold","text":"b"}]}]}`,
			"a b", "", false,
		},
		{`"new_chat_title":"not heard"`, "", "", false},
		{`"text":"not heard","from":{"id":3,"is_bot":true}`, "", "", false},
		{`"text":"not heard","sender_chat":{"id":-9}`, "", "", false},
	} {
		var m models.Message
		if err := json.Unmarshal([]byte(`{"from":{"id":2},`+c.fields+`}`), &m); err != nil {
			t.Fatal(err)
		}
		got, heard := new(service).incoming(&m, &models.User{ID: 1, Username: "my_bot"})
		if heard != (c.text != "") || got.Text != c.text || got.From.Thread != c.thread ||
			got.Addressed != c.addressed {
			t.Errorf("%s gave %+v, %t", c.fields, got, heard)
		}
	}
}
