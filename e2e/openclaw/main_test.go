// Package openclaw_test speaks OpenClaw's gateway protocol to the built binary, by hand and
// through OpenClaw's own CLI.
package openclaw_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// world is an installation with a running gateway, whose agent does as its last message says.
type world struct {
	*rig.Rig
	model      *fakemodel.Server
	config     string
	url, token string
}

// start puts settings under [agents.main].
func start(t *testing.T, settings string) world {
	t.Parallel()
	w := world{Rig: rig.New(t)}
	w.model, w.config = w.Model(model.OpenAI, func(r fakemodel.Request) fakemodel.Reply {
		news := r.News()
		switch {
		case strings.Contains(news, "please hang"):
			return fakemodel.Hang()
		case strings.Contains(news, "please fail"):
			return fakemodel.Reply{Status: 400, Text: "the model has refused"}
		case strings.Contains(news, "please hush"):
			return fakemodel.Say("NO_REPLY")
		}
		return fakemodel.Say("pong")
	})
	w.Config(w.config + settings)
	endpoint := w.Endpoint()
	w.url, w.token = strings.Replace(endpoint.URL, "http", "ws", 1), endpoint.Token
	return w
}

func (w world) newToken(scope api.Scope) api.NewToken {
	w.T.Helper()
	token, err := w.Client().CreateToken(w.T.Context(), api.CreateToken{Scopes: []api.Scope{scope}})
	must(w.T, err)
	return token
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// value is any JSON. The tests read frames so, to owe nothing to the types that wrote them.
type value struct {
	t testing.TB
	v any
}

func parse(t testing.TB, text string) value { return value{t, rig.Decode[any](t, text)} }

// at follows a path of names and indexes, such as payload.tasks.0.id. # is a list's length.
func (v value) at(path string) value {
	for step := range strings.SplitSeq(path, ".") {
		switch node := v.v.(type) {
		case map[string]any:
			v.v = node[step]
		case []any:
			i, err := strconv.Atoi(step)
			v.v = nil
			if step == "#" {
				v.v = len(node)
			} else if err == nil && i < len(node) {
				v.v = node[i]
			}
		default:
			v.v = nil
		}
	}
	return v
}

// String returns a string as it is, and anything else as JSON.
func (v value) String() string {
	if text, ok := v.v.(string); ok {
		return text
	}
	data, _ := json.Marshal(v.v)
	return string(data)
}

// is checks claims of the form path=text, or path~part.
func (v value) is(claims ...string) value {
	v.t.Helper()
	for _, claim := range claims {
		i := strings.IndexAny(claim, "=~")
		got, want := v.at(claim[:i]).String(), claim[i+1:]
		if got != want && (claim[i] == '=' || !strings.Contains(got, want)) {
			v.t.Errorf("want %s, got %.300s in %.2000s", claim, got, v)
		}
	}
	return v
}

type socket struct {
	*websocket.Conn
	t    testing.TB
	ctx  context.Context
	sent int
	// unread are the frames that came while the test waited for another.
	unread []value
}

// dial returns a socket that has had its challenge.
func (w world) dial() *socket {
	w.T.Helper()
	ctx, cancel := context.WithTimeout(w.T.Context(), rig.Patience)
	w.T.Cleanup(cancel)
	conn, _, err := websocket.Dial(ctx, w.url, nil) //nolint:bodyclose // The library owns the body.
	must(w.T, err)
	w.T.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(-1)
	s := &socket{Conn: conn, t: w.T, ctx: ctx}
	s.next("event=connect.challenge")
	return s
}

// connectParams takes a token.
const connectParams = `{"minProtocol":4,"maxProtocol":4,"client":{"id":"cli","mode":"cli"},"role":"operator",` +
	`"scopes":["operator.admin"],"auth":{"token":%q}}`

func (w world) connect(token string) *socket {
	w.T.Helper()
	s := w.dial()
	s.ok("connect", connectParams, token).is("type=hello-ok", "protocol=4")
	return s
}

// send formats its params, and returns a claim that only the request's responses meet.
func (s *socket) send(method, params string, args ...any) string {
	s.t.Helper()
	s.sent++
	frame := fmt.Appendf(nil, `{"type":"req","id":"%d","method":%q,"params":%s}`, s.sent, method,
		fmt.Sprintf(params, args...))
	must(s.t, s.Write(s.ctx, websocket.MessageText, frame))
	return fmt.Sprint("id=", s.sent)
}

// next returns the first frame that meets every claim, each of the form path=text.
func (s *socket) next(claims ...string) value {
	s.t.Helper()
frames:
	for i := 0; ; i++ {
		if i == len(s.unread) {
			frame := value{t: s.t}
			if err := wsjson.Read(s.ctx, s.Conn, &frame.v); err != nil {
				s.t.Fatalf("no frame with %s: %v", claims, err)
			}
			s.unread = append(s.unread, frame)
		}
		frame := s.unread[i]
		for _, claim := range claims {
			path, want, _ := strings.Cut(claim, "=")
			if frame.at(path).String() != want {
				continue frames
			}
		}
		s.unread = append(s.unread[:i], s.unread[i+1:]...)
		return frame
	}
}

// ok returns the payload of a call that must succeed.
func (s *socket) ok(method, params string, args ...any) value {
	s.t.Helper()
	return s.next(s.send(method, params, args...)).is("ok=true").at("payload")
}

// refused returns the error of a call that must fail.
func (s *socket) refused(method, params string, args ...any) value {
	s.t.Helper()
	return s.next(s.send(method, params, args...)).is("ok=false").at("error")
}

// closes reads until the gateway closes the socket, and fails if a request succeeds before that.
func (s *socket) closes(want websocket.StatusCode) {
	s.t.Helper()
	for {
		frame := value{t: s.t}
		err := wsjson.Read(s.ctx, s.Conn, &frame.v)
		if frame.at("ok").v == true {
			s.t.Errorf("a request was answered: %s", frame)
		}
		if err != nil {
			if websocket.CloseStatus(err) != want {
				s.t.Errorf("want the close %v, got %v", want, err)
			}
			return
		}
	}
}
