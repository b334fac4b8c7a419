package model_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/errand-run/errand/internal/external/model"
	fake "github.com/errand-run/errand/internal/testkit/fakemodel"
)

func everyAPI(t *testing.T, test func(*testing.T, model.API)) {
	for _, api := range []model.API{model.OpenAI, model.Responses, model.Anthropic} {
		t.Run(string(api), func(t *testing.T) { test(t, api) })
	}
}

func serve(t *testing.T, script func(fake.Request) fake.Reply, options ...fake.Option) *fake.Server {
	s := fake.New(script, options...)
	t.Cleanup(s.Close)
	return s
}

func user(text string) model.Message { return model.Message{Role: model.User, Text: text} }

func assistant(text string, calls ...model.Call) model.Message {
	return model.Message{Role: model.Assistant, Text: text, Calls: calls}
}

func result(id, text string) model.Message {
	return model.Message{Role: model.ToolResult, CallID: id, Text: text}
}

func call(id, name, arguments string) model.Call {
	return model.Call{ID: id, Name: name, Arguments: arguments}
}

func hello() model.Request {
	return model.Request{Messages: []model.Message{user("hello")}}
}

// ask makes one request of the fake's model, with a client of its own.
func ask(ctx context.Context, p model.Provider, r model.Request) (model.Reply, error) {
	return model.NewClient(p, fake.Model).Complete(ctx, r)
}

func complete(t *testing.T, p model.Provider, r model.Request) model.Reply {
	t.Helper()
	reply, err := ask(t.Context(), p, r)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	diff := cmp.Diff(want, got)
	if diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q lacks %q", err, phrase)
		}
	}
}

// failsAtOnce returns the error of a request that is not worth waiting for.
func failsAtOnce(t *testing.T, p model.Provider, r model.Request, phrases ...string) error {
	t.Helper()
	_, err := ask(t.Context(), p, r)
	wantError(t, err, phrases...)
	if errors.Is(err, model.ErrUnavailable) {
		t.Errorf("%v would be waited out", err)
	}
	return err
}

func TestATurnWithTools(t *testing.T) {
	everyAPI(t, func(t *testing.T, api model.API) {
		s := serve(t, fake.InOrder(
			fake.Say("Let me look — 見る").Call("read", `{"path":"a"}`).Call("status", "").Using(120, 30),
			fake.Say("Done."),
		))
		var pieces []string
		r := hello()
		r.System, r.MaxOutput, r.Effort = "Be brief.", 500, "high"
		r.Tools = []model.Tool{
			{Name: "read", Schema: json.RawMessage(`{"type":"object","properties":{}}`)}, {Name: "status"},
		}
		r.OnText = func(piece string) { pieces = append(pieces, piece) }
		reply := complete(t, s.Provider(api), r)
		equal(t, reply, model.Reply{
			Text: "Let me look — 見る", Stop: model.Finished, Usage: model.Usage{Input: 120, Output: 30},
			Calls: []model.Call{call("call_1", "read", `{"path":"a"}`), call("call_2", "status", "{}")},
		})
		equal(t, pieces, []string{"Let me look", " — 見る"})

		failed := result("call_2", "no such task")
		failed.Failed = true
		r.Messages = append(r.Messages, assistant(reply.Text, reply.Calls...), result("call_1", "text"), failed,
			user("hurry"))
		equal(t, complete(t, s.Provider(api), r).Text, "Done.")
		got := s.Requests()[1]
		equal(t, got.Messages, r.Messages)
		equal(t, got.Tools, []string{"read", "status"})
		equal(t, got.System, r.System)
		equal(t, got.MaxOutput, 500)
		equal(t, got.Effort, "high")
	})
}

func TestHowRepliesEnd(t *testing.T) {
	for name, c := range map[string]struct {
		reply fake.Reply
		want  model.Reply
	}{
		"empty":   {fake.Empty(), model.Reply{Stop: model.Finished}},
		"cut off": {fake.Say("So").Then(fake.CutOff), model.Reply{Text: "So", Stop: model.CutOff}},
		"refused": {fake.Empty().Then(fake.Refusal), model.Reply{Stop: model.Refused}},
		"malformed arguments": {
			fake.Call("read", `{"path": 'a`),
			model.Reply{Stop: model.Finished, Calls: []model.Call{call("call_1", "read", `{"path": 'a`)}},
		},
		"cut off before the arguments": {
			fake.Call("read", "").Then(fake.CutOff),
			model.Reply{Stop: model.CutOff, Calls: []model.Call{call("call_1", "read", "")}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			everyAPI(t, func(t *testing.T, api model.API) {
				s := serve(t, fake.InOrder(c.reply.Using(1, 2)))
				c.want.Usage = model.Usage{Input: 1, Output: 2}
				equal(t, complete(t, s.Provider(api), hello()), c.want)
			})
		})
	}
}

func TestErrorsThatWillNotPass(t *testing.T) {
	everyAPI(t, func(t *testing.T, api model.API) {
		s := serve(t, fake.InOrder(fake.Empty().Then(fake.OutOfCredit)), fake.ContextLimit(100))
		for _, key := range []string{"sk-wrong-0123456789", "x7q"} {
			p := s.Provider(api)
			p.Key = key
			err := failsAtOnce(t, p, hello(), "model test/fake: the key was refused (HTTP 401: ", "check TEST_API_KEY")
			if strings.Contains(err.Error(), key) {
				t.Errorf("the key is in %q", err)
			}
		}
		p := s.Provider(api)
		p.Key = ""
		_ = failsAtOnce(t, p, hello(), "wants a key", "set TEST_API_KEY")
		p.Key = "sk-two\nlines"
		_ = failsAtOnce(t, p, hello(), "line break", "check TEST_API_KEY")

		p, r := s.Provider(api), hello()
		if err := failsAtOnce(t, p, r, "out of credit", "billing"); errors.Is(err, model.ErrContextFull) {
			t.Errorf("%v matches ErrContextFull", err)
		}
		r.Messages = []model.Message{user(strings.Repeat("long ", 100))}
		if err := failsAtOnce(t, p, r, "context is full", "125 tokens"); !errors.Is(err, model.ErrContextFull) {
			t.Errorf("%v does not match ErrContextFull", err)
		}
		_, err := model.NewClient(p, "nonesuch").Complete(t.Context(), r)
		wantError(t, err, "test/nonesuch", "no such model", "use one of test/fake")

		p.BaseURL += "/wrong"
		_ = failsAtOnce(t, p, r, "nothing at that address", "base URL")
		p.BaseURL = "localhost:11434"
		_ = failsAtOnce(t, p, r, "base URL is not valid")
		p.API = "other"
		_ = failsAtOnce(t, p, r, `API is "other"`)
	})
}

func TestTheServersWordsAreBoundedAndSafe(t *testing.T) {
	everyAPI(t, func(t *testing.T, api model.API) {
		words := "\x1b[31mno\n" + strings.Repeat(fake.Key+" ", 200)
		s := serve(t, fake.InOrder(fake.Reply{Status: http.StatusBadRequest, Text: words}))
		text := failsAtOnce(t, s.Provider(api), hello(), "HTTP 400: no [secret]").Error()
		if len(text) > 600 || strings.Contains(text, "sk-") || strings.ContainsAny(text, "\x1b\n") {
			t.Errorf("got %q", text)
		}
	})
}

func TestBaseURLs(t *testing.T) {
	s := serve(t, fake.InOrder(fake.Say("hi")))
	for api, endings := range map[model.API][]string{model.OpenAI: {"/"}, model.Anthropic: {"/", "/v1", "/v1/"}} {
		for _, ending := range endings {
			p := s.Provider(api)
			p.BaseURL += ending
			equal(t, complete(t, p, hello()).Text, "hi")
		}
	}
}

func TestOnlyTheProvidersKeyIsSent(t *testing.T) {
	s := serve(t, fake.InOrder(fake.Say("hi")), fake.WithKey(""))
	headers := make(chan http.Header, 1)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		headers <- r.Header
		s.ServeHTTP(w, r)
	}))
	defer front.Close()
	for _, name := range []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY"} {
		t.Setenv(name, "from-the-environment")
	}
	everyAPI(t, func(t *testing.T, api model.API) {
		p := model.Provider{API: api, BaseURL: front.URL + "/v1"}
		complete(t, p, hello())
		h := <-headers
		equal(t, h.Get("Authorization")+h.Get("X-Api-Key"), "")
		p.Key = "mine"
		complete(t, p, hello())
		h = <-headers
		equal(t, h.Get("Authorization"), "Bearer mine")
		equal(t, h.Get("X-Api-Key") == "mine", api == model.Anthropic)
	})
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	everyAPI(t, func(t *testing.T, api model.API) {
		other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("followed") }))
		defer other.Close()
		front := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
		defer front.Close()
		_ = failsAtOnce(t, model.Provider{API: api, BaseURL: front.URL, Key: fake.Key}, hello(), "redirects",
			"HTTP 307")
	})
}

func TestAnUntrustedCertificate(t *testing.T) {
	front := httptest.NewUnstartedServer(http.NotFoundHandler())
	front.Config.ErrorLog = log.New(io.Discard, "", 0)
	front.StartTLS()
	defer front.Close()
	everyAPI(t, func(t *testing.T, api model.API) {
		_ = failsAtOnce(t, model.Provider{API: api, BaseURL: front.URL}, hello(), "no secure connection", "certificate")
	})
}

func TestRepliesAreBounded(t *testing.T) {
	many := fake.Empty()
	for range 257 {
		many = many.Call("read", "{}")
	}
	everyAPI(t, func(t *testing.T, api model.API) {
		s := serve(t, fake.InOrder(fake.Say(strings.Repeat("a", 2<<20)).Call("write", strings.Repeat("a", 2<<20)),
			many))
		_ = failsAtOnce(t, s.Provider(api), hello(), "longer than 4 MiB")
		_ = failsAtOnce(t, s.Provider(api), hello(), "more than 256 tool calls")
		_ = failsAtOnce(t, canned(t, api, 200, "data: "+strings.Repeat("a", 9<<20)), hello(), "line longer than 8 MiB")
	})
}

func TestConnectionsAreUsedAgain(t *testing.T) {
	const width = 20
	everyAPI(t, func(t *testing.T, api model.API) {
		var arrived, calls sync.WaitGroup
		s := serve(t, func(fake.Request) fake.Reply {
			arrived.Done()
			arrived.Wait()
			return fake.Say("hi")
		})
		var fresh atomic.Int64
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(c httptrace.GotConnInfo) {
			if !c.Reused {
				fresh.Add(1)
			}
		}})
		for range 3 {
			arrived.Add(width)
			for range width {
				calls.Go(func() {
					if _, err := ask(ctx, s.Provider(api), hello()); err != nil {
						t.Error(err)
					}
				})
			}
			calls.Wait()
		}
		// The transport drops a connection now and then on a busy machine.
		n := fresh.Load()
		if n >= 2*width {
			t.Errorf("three rounds of %d calls opened %d connections", width, n)
		}
	})
}

func TestTokensErrOnTheHighSide(t *testing.T) {
	text := strings.Repeat("word ", 200)
	for _, m := range []model.Message{user(text), assistant("", call("a", "write", text))} {
		n := model.Tokens(m)
		if n < len(text)/4 || n > len(text)/2 {
			t.Errorf("%d tokens for %d bytes", n, len(text))
		}
	}
}

func dozenTools() model.Request {
	r := hello()
	r.System = strings.Repeat("You are an agent that hands work off. ", 40)
	const property = `{"type":"string","description":"What this argument is for, in a line or so."}`
	for i := range 12 {
		r.Tools = append(r.Tools, model.Tool{
			Name: fmt.Sprint("tool_", i), Description: strings.Repeat("It does a thing. ", 10),
			Schema: fmt.Appendf(nil,
				`{"type":"object","properties":{"a":%s,"b":%[1]s,"c":%[1]s,"d":%[1]s},"required":["a"]}`, property),
		})
	}
	return r
}

// BenchmarkComplete replays a recorded answer, so that it counts little but the client.
func BenchmarkComplete(b *testing.B) {
	s := fake.New(fake.InOrder(fake.Say("On it.").Call("tool_1", `{"a":"b"}`)))
	defer s.Close()
	for _, api := range []model.API{model.OpenAI, model.Anthropic} {
		b.Run(string(api), func(b *testing.B) {
			var once sync.Once
			answer := httptest.NewRecorder()
			front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				once.Do(func() { s.ServeHTTP(answer, r) })
				_, _ = io.Copy(io.Discard, r.Body)
				_, _ = w.Write(answer.Body.Bytes())
			}))
			defer front.Close()
			p, r := model.Provider{API: api, BaseURL: front.URL + "/v1", Key: s.Key}, dozenTools()
			b.ReportAllocs()
			for b.Loop() {
				if _, err := ask(b.Context(), p, r); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// canned is a server with one answer.
func canned(t *testing.T, api model.API, status int, body string) model.Provider {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(s.Close)
	return model.Provider{Name: "test", API: api, BaseURL: s.URL}
}
