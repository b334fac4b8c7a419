package shim

import (
	"bytes"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/internal/util/secret"
)

// largestPipe is the most that Linux lets a user's pipe hold.
const largestPipe = 1 << 20

// pump copies what children write to a pipe.
type pump struct {
	r, w *os.File
	to   io.Writer
	// bulk spends memory on speed, once there has been much output.
	bulk bool
	// done is closed when the copying has stopped.
	done chan struct{}
}

func newPump(to io.Writer) (*pump, error) {
	r, w, err := os.Pipe()
	return &pump{r: r, w: w, to: to}, err
}

// start begins to copy, once the child has its own end of the pipe.
func (p *pump) start() {
	_ = p.w.Close()
	p.resume()
}

func (p *pump) resume() {
	_ = p.r.SetReadDeadline(time.Time{})
	p.done = make(chan struct{})
	go func() {
		defer close(p.done)
		p.copy()
	}()
}

// copy goes on until the pipe ends or the pump is paused.
func (p *pump) copy() {
	buffer := make([]byte, 32<<10)
	for copied := 0; ; {
		n, err := p.r.Read(buffer)
		if err != nil {
			return
		}
		_, _ = p.to.Write(buffer[:n]) // Neither a log nor a last line can fail.
		copied += n
		if p.bulk && copied > largestPipe && len(buffer) < largestPipe {
			proc.GrowPipe(p.r, largestPipe)
			buffer = make([]byte, largestPipe)
		}
	}
}

// pause copies what is in the pipe, and stops.
func (p *pump) pause() {
	_ = p.r.SetReadDeadline(time.Now())
	<-p.done
	_, _ = io.CopyN(p.to, nonBlocking{p.r}, largestPipe)
}

// flush returns once all that has been written so far is copied.
func (p *pump) flush() {
	p.pause()
	p.resume()
}

// finish copies what is left in the pipe and closes it, without waiting for a
// process that was spared and still holds it.
func (p *pump) finish() {
	p.pause()
	_ = p.r.Close()
}

// nonBlocking reads a pipe, and takes an empty one for the end.
type nonBlocking struct{ pipe *os.File }

func (r nonBlocking) Read(p []byte) (n int, err error) {
	raw, err := r.pipe.SyscallConn()
	if err != nil {
		return 0, err
	}
	if raw.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), p) }) != nil || n <= 0 {
		return 0, io.EOF
	}
	return n, nil
}

const lastLineWindow = 8 << 10

// lastLine remembers enough of a stream to give its last line of text.
type lastLine struct {
	mu   sync.Mutex
	tail []byte
	at   time.Time
}

func (l *lastLine) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.at = time.Now()
	l.tail = append(l.tail, p[max(0, len(p)-lastLineWindow):]...)
	extra := len(l.tail) - lastLineWindow
	if extra > 0 {
		l.tail = l.tail[:copy(l.tail, l.tail[extra:])]
	}
	return len(p), nil
}

func (l *lastLine) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tail = nil
}

func (l *lastLine) writtenAt() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.at
}

// text returns all that is remembered, as plain text.
func (l *lastLine) text() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	text := string(l.tail)
	if len(text) == lastLineWindow {
		text = secret.TrimFirstWord(text)
	}
	return plain.Text(plain.LastFrames(text))
}

// String returns the last line that shows anything, as plain text. A carriage
// return ends a line too, so a progress bar gives its latest state.
func (l *lastLine) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	for rest := l.tail; len(rest) > 0; {
		start := bytes.LastIndexAny(rest, "\r\n") + 1
		raw := rest[start:]
		if bytes.IndexByte(raw, 0) >= 0 {
			return "(binary output)"
		}
		line := plain.Line(string(raw))
		if start == 0 && len(l.tail) == lastLineWindow && line != "" {
			// The window opens mid-word, and half a secret could not be masked.
			_, whole, ok := strings.Cut(line, " ")
			if ok {
				return "…" + whole
			}
			return "(a line of over 8 KiB)"
		}
		if line != "" {
			return line
		}
		rest = rest[:max(0, start-1)]
	}
	return ""
}
