package server

import (
	"io"
	"net"
	"time"
)

// WithWriteTimeout returns a listener that drops a client which has read nothing for the length of the timeout. A
// stream that is dropped can be resumed.
func WithWriteTimeout(l net.Listener, patience time.Duration) net.Listener {
	return timeoutListener{l, patience}
}

type timeoutListener struct {
	net.Listener
	timeout time.Duration
}

func (l timeoutListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return timeoutConn{conn.(*net.TCPConn), l.timeout}, nil
}

type timeoutConn struct {
	*net.TCPConn
	timeout time.Duration
}

func (c timeoutConn) Write(p []byte) (written int, err error) {
	const part = 64 << 10
	for err == nil && written < len(p) {
		_ = c.SetWriteDeadline(time.Now().Add(c.timeout))
		var n int
		n, err = c.TCPConn.Write(p[written:min(len(p), written+part)])
		written += n
	}
	return written, err
}

// ReadFrom copies through Write. The embedded connection's own would send a file without renewing the deadline.
func (c timeoutConn) ReadFrom(r io.Reader) (int64, error) {
	return io.Copy(struct{ io.Writer }{c}, r)
}
