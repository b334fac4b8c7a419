// Package sse writes server-sent events.
package sse

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"
)

// ContentType is the media type of an event stream.
const ContentType = "text/event-stream"

// keepAliveEvery is how often a quiet stream gets a comment, so that proxies do not close it.
const keepAliveEvery = 25 * time.Second

// Event is one message of a stream.
type Event struct {
	// Name and ID are left out if they are empty.
	Name, ID string
	// Data is sent as JSON.
	Data any
}

// Writer is safe for concurrent use, and flushes each event. It sends nothing before the first write, so
// until then the handler can still answer with an ordinary error.
type Writer struct {
	response http.ResponseWriter

	mu        sync.Mutex
	keepAlive *time.Timer // nil before the first write
	closed    bool
}

// NewWriter returns a writer, which the handler must close before it returns.
func NewWriter(response http.ResponseWriter) *Writer { return &Writer{response: response} }

// Send writes an event.
func (w *Writer) Send(e Event) error {
	var frame bytes.Buffer
	if e.Name != "" {
		fmt.Fprintf(&frame, "event: %s\n", e.Name)
	}
	if e.ID != "" {
		fmt.Fprintf(&frame, "id: %s\n", e.ID)
	}
	frame.WriteString("data: ")
	encoder := json.NewEncoder(&frame)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(e.Data); err != nil {
		return err
	}
	frame.WriteString("\n")
	return w.write(frame.Bytes())
}

// Comment writes one line, which clients do not take for an event.
func (w *Writer) Comment(line string) error { return w.write([]byte(": " + line + "\n\n")) }

func (w *Writer) write(frame []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil
	}
	if w.keepAlive == nil {
		w.response.Header().Set("Content-Type", ContentType)
		w.response.Header().Set("Cache-Control", "no-store")
		w.response.Header().Set("X-Accel-Buffering", "no") // Or nginx would hold events back.
		w.keepAlive = time.AfterFunc(keepAliveEvery, func() { _ = w.write([]byte(":\n\n")) })
	}
	w.keepAlive.Reset(keepAliveEvery)
	if _, err := w.response.Write(frame); err != nil {
		return err
	}
	return http.NewResponseController(w.response).Flush()
}

// Started reports whether anything has been written.
func (w *Writer) Started() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.keepAlive != nil
}

// Close stops all further writes.
func (w *Writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	if w.keepAlive != nil {
		w.keepAlive.Stop()
	}
}
