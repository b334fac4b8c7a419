package server

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/service"
)

// anonymousGrace is how long a connection is safe from being closed to make room. It protects a burst of real
// clients, whose requests have arrived and are still unread.
const anonymousGrace = 250 * time.Millisecond

// MaxAnonymous returns how many connections may be open without having shown a token. It leaves
// most of this process's file descriptors to the ledger, the tasks and the clients that have one.
func MaxAnonymous() int {
	const most = 1024
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return most
	}
	return int(max(min(files.Cur/4, most), 1))
}

// LimitAnonymous returns a listener that keeps at most limit connections which have shown no token,
// and closes the oldest to make room. The server's ConnContext must be TrackAuthentication.
func LimitAnonymous(l net.Listener, limit int) net.Listener {
	return &limitedListener{Listener: l, limit: limit}
}

// TrackAuthentication frees a connection from LimitAnonymous once any door has accepted a token on it.
func TrackAuthentication(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if counted, ok := conn.(*countedConn); ok {
		return service.OnAuthenticated(ctx, counted.uncount)
	}
	return ctx
}

type limitedListener struct {
	net.Listener
	limit int

	mu sync.Mutex
	// anonymous has a *countedConn for each, oldest first.
	anonymous list.List
}

func (l *limitedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	for oldest := l.oldestIfFull(); oldest != nil; oldest = l.oldestIfFull() {
		select {
		case <-oldest.uncounted:
		case <-time.After(time.Until(oldest.opened.Add(anonymousGrace))):
			if oldest.remove() {
				oldest.Conn.Close()
			}
		}
	}
	counted := &countedConn{Conn: conn, listener: l, opened: time.Now(), uncounted: make(chan struct{})}
	l.mu.Lock()
	defer l.mu.Unlock()
	counted.entry = l.anonymous.PushBack(counted)
	return counted, nil
}

func (l *limitedListener) oldestIfFull() *countedConn {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.anonymous.Len() < l.limit {
		return nil
	}
	return l.anonymous.Front().Value.(*countedConn)
}

// countedConn counts as anonymous until it shows a token or is closed.
type countedConn struct {
	net.Conn
	listener *limitedListener
	opened   time.Time
	// entry is nil, and uncounted closed, once it no longer counts. The listener's mutex guards entry.
	entry     *list.Element
	uncounted chan struct{}
}

// remove reports whether the connection still counted.
func (c *countedConn) remove() bool {
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	if c.entry == nil {
		return false
	}
	c.listener.anonymous.Remove(c.entry)
	c.entry = nil
	close(c.uncounted)
	return true
}

func (c *countedConn) uncount() { c.remove() }

func (c *countedConn) Close() error {
	c.remove()
	return c.Conn.Close()
}

// CloseWrite lets the server end an answer before it hangs up on a body that it refuses.
func (c *countedConn) CloseWrite() error {
	if tcp, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return tcp.CloseWrite()
	}
	return nil
}
