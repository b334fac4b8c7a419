// Package fakemedia fakes OpenAI's images API and fal's queue on loopback. Its files
// are served from another origin, and a request there that carries a key fails the test.
package fakemedia

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/errand-run/errand/internal/external/media"
)

// Key is the only key that the fake accepts.
const Key = "fake-media-key-0123456789"

// Step is a kind of request.
type Step string

// The steps. Submit is also OpenAI's only request.
const (
	Submit   Step = "submit"
	Status   Step = "status"
	Result   Step = "result"
	Cancel   Step = "cancel"
	Download Step = "download"
)

// Fault is what goes wrong with one request.
type Fault struct {
	// Status is answered, with Body and RetryAfter, in place of serving the request.
	Status           int
	Body, RetryAfter string
	// With no Status, the request is served but its answer breaks off halfway.
}

// Server is both services. It is safe for concurrent use.
type Server struct {
	t          testing.TB
	api, files *httptest.Server

	mu       sync.Mutex
	changed  chan struct{}
	jobs     []*Job
	hold     bool
	inline   bool
	faults   map[Step][]Fault
	requests map[Step]int
}

// New starts a server that lasts as long as the test. Its jobs finish at once.
func New(t testing.TB) *Server {
	s := &Server{t: t, changed: make(chan struct{}), faults: map[Step][]Fault{}, requests: map[Step]int{}}
	api, files := http.NewServeMux(), http.NewServeMux()
	api.Handle("POST /v1/images/generations", s.step(Submit, s.generate))
	api.Handle("POST /{model...}", s.step(Submit, falKey(s.submit)))
	api.Handle("GET /{owner}/{app}/requests/{id}/status", s.step(Status, s.falJob(s.status)))
	api.Handle("GET /{owner}/{app}/requests/{id}", s.step(Result, s.falJob(s.result)))
	api.Handle("PUT /{owner}/{app}/requests/{id}/cancel", s.step(Cancel, s.falJob(s.cancel)))
	files.Handle("GET /{id}/{n}", s.step(Download, s.download))
	s.api, s.files = httptest.NewServer(api), httptest.NewServer(files)
	t.Cleanup(func() {
		s.api.CloseClientConnections()
		s.api.Close()
		s.files.Close()
	})
	return s
}

// OpenAI returns the provider of images. It has the models gpt-image-1, which answers in
// base64, and dall-e-2 and dall-e-3, which answer with URLs.
func (s *Server) OpenAI() media.Provider {
	return media.Provider{
		Name:    "openai",
		API:     media.OpenAI,
		BaseURL: s.api.URL + "/v1",
		Key:     Key,
		KeyEnv:  "OPENAI_API_KEY",
	}
}

// Fal returns the provider with the queue. It has the models fal-ai/flux/schnell,
// fal-ai/flux/dev, fal-ai/veo3, fal-ai/minimax-music/v2 and fal-ai/stable-audio.
func (s *Server) Fal() media.Provider {
	return media.Provider{Name: "fal", API: media.Fal, BaseURL: s.api.URL, Key: Key, KeyEnv: "FAL_KEY"}
}

// Hold makes each job from now on wait until the test finishes or fails it.
func (s *Server) Hold() { s.change(func() { s.hold = true }) }

// Inline makes fal's results hold data URLs from now on.
func (s *Server) Inline() { s.change(func() { s.inline = true }) }

// Trouble has the next requests of a step meet these faults, one each.
func (s *Server) Trouble(step Step, faults ...Fault) {
	s.change(func() { s.faults[step] = append(s.faults[step], faults...) })
}

// Requests counts the requests of a step, whatever became of them.
func (s *Server) Requests(step Step) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[step]
}

// Jobs returns the jobs that were accepted, and so paid for, in order.
func (s *Server) Jobs() []*Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.jobs)
}

// Submits counts the jobs that were accepted.
func (s *Server) Submits() int { return len(s.Jobs()) }

// Cancels counts the requests to cancel.
func (s *Server) Cancels() int { return s.Requests(Cancel) }

func (s *Server) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	close(s.changed)
	s.changed = make(chan struct{})
}

// step counts requests and applies faults. serve is called with the lock held.
func (s *Server) step(step Step, serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if step == Download && r.Header.Get("Authorization") != "" {
			s.t.Errorf("the download of %s carried a key", r.URL.Path)
		}
		answer := httptest.NewRecorder()
		s.mu.Lock()
		s.requests[step]++
		var fault *Fault
		queue := s.faults[step]
		if len(queue) > 0 {
			fault, s.faults[step] = &queue[0], queue[1:]
		}
		if fault == nil || fault.Status == 0 {
			serve(answer, r)
		} else {
			if fault.RetryAfter != "" {
				w.Header().Set("Retry-After", fault.RetryAfter)
			}
			answer.Code, answer.Body = fault.Status, bytes.NewBufferString(fault.Body)
		}
		s.mu.Unlock()

		body := answer.Body.Bytes()
		w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		if fault != nil && fault.Status == 0 {
			body = body[:len(body)/2]
		}
		w.WriteHeader(answer.Code)
		_, _ = w.Write(body)
	}
}

func (s *Server) download(w http.ResponseWriter, r *http.Request) {
	job := s.find(r.PathValue("id"))
	n, err := strconv.Atoi(r.PathValue("n"))
	if job == nil || err != nil || n < 0 || n >= len(job.files) {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = w.Write(job.files[n])
}

func (s *Server) fileURL(job *Job, n int) string {
	return fmt.Sprintf("%s/%s/%d", s.files.URL, job.ID, n)
}

type object = map[string]any

func reply(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

// File returns the nth file that a job of a kind makes by default, counting from zero: a
// whole PNG, or the start of an MP4 or an MP3.
func File(kind media.Kind, n int) []byte {
	switch kind {
	case media.Video:
		return fmt.Appendf(nil, "\x00\x00\x00\x14ftypisom\x00\x00\x02\x00mp41video %d", n)
	case media.Music:
		return fmt.Appendf(nil, "ID3\x04\x00\x00\x00\x00\x00\x00music %d", n)
	}
	var b bytes.Buffer
	_ = png.Encode(&b, image.NewGray(image.Rect(0, 0, 8+n, 8)))
	return b.Bytes()
}
