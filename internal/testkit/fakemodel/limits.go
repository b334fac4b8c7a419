package fakemodel

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/external/model"
)

// leastCached is the size below which Anthropic caches nothing, in tokens.
const leastCached = 1024

// beyondTheModel returns why the model cannot take a request that is well formed, or "".
func (s *Server) beyondTheModel(r Request) string {
	efforts := []string{"", "low", "medium", "high", "xhigh", "max"}
	if r.API != model.Anthropic {
		efforts = append(efforts, "none", "minimal")
	}
	reasons := strings.HasPrefix(r.Model, "gpt-5.6") || strings.HasPrefix(r.Model, "gpt-6")
	switch {
	case !slices.Contains(efforts, r.Effort):
		return fmt.Sprintf("Unsupported value: the effort %q", r.Effort)
	case s.blind && r.Images() != nil:
		return "this model does not support image input"
	case r.API == model.Anthropic && r.MaxOutput > s.outputLimit:
		return fmt.Sprintf("max_tokens: %d > %d, which is the maximum allowed number of output tokens for %s",
			r.MaxOutput, s.outputLimit, r.Model)
	case r.API == model.OpenAI && reasons && len(r.Tools) > 0 && r.Effort != "none":
		return "Function tools with reasoning_effort are not supported for " + r.Model + " in /v1/chat/completions. " +
			"To use function tools, use /v1/responses or set reasoning_effort to 'none'."
	}
	return ""
}

// truncate does as Ollama does. It drops the oldest messages until the rest fit or one is left, and
// cuts a request that is still too long to half of the window.
func (r *Request) truncate(window int) {
	r.wantsCache = false
	tools := r.Tokens - size(r.System, r.Messages...)
	for r.Tokens > window && len(r.Messages) > 1 {
		r.Messages = r.Messages[1:]
		r.Tokens = tools + size(r.System, r.Messages...)
	}
	if r.Tokens > window {
		r.Tokens = window/2 + 2
		r.Messages[0].Text = r.Messages[0].Text[max(len(r.Messages[0].Text)-2*window, 0):]
	}
}

// useCache returns the tokens of the longest earlier request that this one begins with, and those of the rest.
func (s *Server) useCache(r Request) (read, written int64) {
	if r.Tokens < leastCached {
		return 0, 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	written = int64(r.Tokens)
	for _, p := range r.prefixes {
		if s.cache[p.digest] {
			written = int64(size("", r.Messages[p.messages:]...))
		}
	}
	s.cache[r.prefixes[len(r.prefixes)-1].digest] = true
	return int64(r.Tokens) - written, written
}

// describe answers the questions about the server's models.
func (s *Server) describe(w http.ResponseWriter, hr *http.Request) {
	list := func(format string) string {
		var entries []string
		for _, name := range s.models {
			entries = append(entries, fmt.Sprintf(format, quote(name)))
		}
		return strings.Join(entries, ",")
	}
	name, one := strings.CutPrefix(hr.URL.Path, "/v1/models/")
	switch {
	case s.Key != "" && !(messages{}).authorized(hr.Header, s.Key):
		fail(w, chat{}, problem{status: http.StatusUnauthorized, code: badKey})
	case hr.URL.Path == "/v1/models":
		fmt.Fprintf(w, `{"object":"list","data":[%s]}`, list(`{"id":%s,"object":"model"}`))
	case one && slices.Contains(s.models, name):
		fmt.Fprintf(w, `{"id":%s,"object":"model"}`, quote(name))
	case hr.URL.Path == "/api/ps" && s.vendor == Ollama:
		fmt.Fprintf(w, `{"models":[%s]}`, list(fmt.Sprintf(`{"name":%%s,"context_length":%d}`, s.window)))
	default:
		http.NotFound(w, hr)
	}
}
