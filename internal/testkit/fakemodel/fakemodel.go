// Package fakemodel is a scripted model server. It speaks OpenAI's Chat Completions and
// Responses and Anthropic's Messages, as streams, and refuses what the real ones refuse.
package fakemodel

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/errand-run/errand/internal/external/model"
)

const (
	// Model is the one model that a server has, unless it is given Models.
	Model = "fake"
	// Key is the key that a server wants, unless it is given another.
	Key = "sk-fake-0123456789abcdef"

	maxBody = 32 << 20
)

// Server answers each valid request with what its script returns.
type Server struct {
	// Key is empty if the server wants none.
	Key string

	script       func(Request) Reply
	models       []string
	contextLimit int
	outputLimit  int
	vendor       Vendor
	window       int
	strict       bool
	blind        bool
	unrecorded   bool
	http         *httptest.Server
	calls        atomic.Int64

	mu       sync.Mutex
	requests []Request
	refusals []string
	// cache has the digests of the requests that asked to be cached.
	cache map[string]bool
}

// Option changes a server before it starts.
type Option func(*Server)

// Models names the models that the server has.
func Models(names ...string) Option { return func(s *Server) { s.models = names } }

// WithKey sets the key. With an empty one, the server asks for none.
func WithKey(key string) Option { return func(s *Server) { s.Key = key } }

// ContextLimit refuses requests with more than so many Tokens.
func ContextLimit(tokens int) Option { return func(s *Server) { s.contextLimit = tokens } }

// OutputLimit is the most that max_tokens may be in the Messages API, if not 128,000.
func OutputLimit(tokens int) Option { return func(s *Server) { s.outputLimit = tokens } }

// Vendor is a service with rules of its own for Chat Completions.
type Vendor int

// The vendors.
const (
	DeepSeek   Vendor = iota + 1 // wants reasoning_content back
	Gemini                       // wants each step's thought signature back
	OpenRouter                   // wants reasoning_details back
	Ollama                       // names itself in its stream, and tells its Window
)

// Like gives Chat Completions a vendor's rules.
func Like(v Vendor) Option { return func(s *Server) { s.vendor = v } }

// Window drops the oldest messages of a request with more than so many Tokens, with no error.
func Window(tokens int) Option { return func(s *Server) { s.window = tokens } }

// StrictTemplate refuses a user's message straight after a tool's result in chat
// completions, as Mistral's models do.
func StrictTemplate() Option { return func(s *Server) { s.strict = true } }

// Unrecorded keeps no Requests, for benchmarks.
func Unrecorded() Option { return func(s *Server) { s.unrecorded = true } }

// New starts a server on the loopback interface. The script is called for many
// requests at once. One that blocks must return when the request's Context ends.
func New(script func(Request) Reply, options ...Option) *Server {
	s := &Server{Key: Key, script: script, models: []string{Model}, outputLimit: 128_000, cache: map[string]bool{}}
	for _, option := range options {
		option(s)
	}
	s.http = httptest.NewServer(s)
	return s
}

// Close ends the requests that are open, and waits for their scripts.
func (s *Server) Close() {
	_ = s.http.Config.Close()
	s.http.Close()
}

// URL is the base URL for an API, in the form that its own SDK takes.
func (s *Server) URL(api model.API) string {
	if api != model.Anthropic {
		return s.http.URL + "/v1"
	}
	return s.http.URL
}

// Provider is the server as model.NewClient takes it.
func (s *Server) Provider(api model.API) model.Provider {
	return model.Provider{Name: "test", API: api, BaseURL: s.URL(api), Key: s.Key, KeyEnv: "TEST_API_KEY"}
}

// Requests returns those that reached the script, in order.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Refusals says what was wrong with each malformed request. A wrong key, an unknown
// model, a full context and the other limits of a model are not among them.
func (s *Server) Refusals() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.refusals)
}

// protocol is what differs between the APIs.
type protocol interface {
	authorized(h http.Header, key string) bool
	parse(h http.Header, body []byte) (Request, error)
	// errorBody words a problem as the real service does.
	errorBody(p problem) []byte
	stream(w *events, r Request, reply Reply)
}

type problem struct {
	status int
	// code is OpenAI's, for the problems that have one.
	code, message string
	// tokens and limit are for a full context.
	tokens, limit int
}

const (
	badKey      = "invalid_api_key"
	noModel     = "model_not_found"
	contextFull = "context_length_exceeded"
	noCredit    = "insufficient_quota"
)

func (s *Server) ServeHTTP(w http.ResponseWriter, hr *http.Request) {
	var api protocol
	switch hr.Method + " " + hr.URL.Path {
	case "POST /v1/chat/completions":
		api = chat{s.strict, s.vendor}
	case "POST /v1/responses":
		api = responses{}
	case "POST /v1/messages":
		api = messages{}
	case "POST /v1/audio/transcriptions":
		s.transcribe(w, hr)
		return
	default:
		if hr.Method == http.MethodGet {
			s.describe(w, hr)
			return
		}
		s.refuse("no such route: " + hr.Method + " " + hr.URL.Path)
		http.NotFound(w, hr)
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, hr.Body, maxBody))
	if err != nil {
		fail(w, api, problem{status: http.StatusRequestEntityTooLarge, message: "Request exceeds the maximum size"})
		return
	}
	r, p := s.admit(api, hr.Header, body)
	if p != nil {
		fail(w, api, *p)
		return
	}
	r.Context = hr.Context()
	if !s.unrecorded {
		s.mu.Lock()
		s.requests = append(s.requests, r)
		s.mu.Unlock()
	}
	s.answer(w, api, r, s.script(r))
}

func (s *Server) admit(api protocol, h http.Header, body []byte) (Request, *problem) {
	if s.Key != "" && !api.authorized(h, s.Key) {
		return Request{}, &problem{status: http.StatusUnauthorized, code: badKey, message: h.Get("Authorization")}
	}
	r, err := api.parse(h, body)
	if err == nil {
		err = check(r)
	}
	if err != nil {
		s.refuse(err.Error())
		return r, &problem{status: http.StatusBadRequest, message: err.Error()}
	}
	if !slices.Contains(s.models, r.Model) {
		return r, &problem{status: http.StatusNotFound, code: noModel, message: r.Model}
	}
	why := s.beyondTheModel(r)
	if why != "" {
		return r, &problem{status: http.StatusBadRequest, message: why}
	}
	r.Tokens += size(r.System, r.Messages...)
	if s.window > 0 {
		r.truncate(s.window)
	}
	if s.contextLimit > 0 && r.Tokens > s.contextLimit {
		return r, &problem{status: http.StatusBadRequest, code: contextFull, tokens: r.Tokens, limit: s.contextLimit}
	}
	return r, nil
}

// size counts four bytes as a token.
func size(text string, messages ...model.Message) int {
	n := len(text)
	for _, m := range messages {
		n += len(m.Text)
		for _, c := range m.Calls {
			n += len(c.Name) + len(c.Arguments)
		}
	}
	return (n + 3) / 4
}

func (s *Server) refuse(why string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusals = append(s.refusals, why)
}

func (s *Server) answer(w http.ResponseWriter, api protocol, r Request, reply Reply) {
	switch {
	case reply.Fault == NeverAnswer:
		<-r.Context.Done()
		panic(http.ErrAbortHandler)
	case reply.Fault == OutOfCredit:
		fail(w, api, problem{status: http.StatusTooManyRequests, code: noCredit})
		return
	case reply.Status != 0:
		wait := reply.RetryAfter
		if wait > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int((wait+time.Second-1)/time.Second)))
			if wait%time.Second != 0 {
				w.Header().Set("Retry-After-Ms", strconv.FormatInt(max(1, wait.Milliseconds()), 10))
			}
		}
		fail(w, api, problem{
			status:  reply.Status,
			message: cmp.Or(reply.Text, http.StatusText(reply.Status), "Overloaded"),
		})
		return
	}
	reply.Calls = slices.Clone(reply.Calls)
	for i := range reply.Calls {
		if reply.Calls[i].ID == "" {
			reply.Calls[i].ID = fmt.Sprintf("call_%d", s.calls.Add(1))
		}
	}
	if reply.InputTokens == 0 && r.wantsCache && !s.unrecorded {
		reply.CacheReadTokens, reply.cacheWriteTokens = s.useCache(r)
	}
	reply.InputTokens = cmp.Or(reply.InputTokens, int64(r.Tokens))
	reply.OutputTokens = cmp.Or(reply.OutputTokens,
		int64(1+size(reply.Thinking+reply.Text, model.Message{Calls: reply.Calls})))
	w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	api.stream(&events{w}, r, reply)
	if reply.Fault == BreakOff || reply.Fault == Stall {
		_ = http.NewResponseController(w).Flush()
		if reply.Fault == Stall {
			<-r.Context.Done()
		}
		panic(http.ErrAbortHandler)
	}
}

func fail(w http.ResponseWriter, api protocol, p problem) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(p.status)
	_, _ = w.Write(api.errorBody(p))
}
