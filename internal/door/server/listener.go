package server

import (
	"io"
	"net"
	"time"
)

// Impatient returns a listener that drops a client which takes none of what it is sent
// for that long. A stream that is dropped can be resumed.
func Impatient(l net.Listener, patience time.Duration) net.Listener {
	return impatientListener{l, patience}
}

type impatientListener struct {
	net.Listener
	patience time.Duration
}

func (l impatientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return impatientConn{conn.(*net.TCPConn), l.patience}, nil
}

type impatientConn struct {
	*net.TCPConn
	patience time.Duration
}

func (c impatientConn) Write(p []byte) (written int, err error) {
	const part = 64 << 10
	for err == nil && written < len(p) {
		_ = c.SetWriteDeadline(time.Now().Add(c.patience))
		var n int
		n, err = c.TCPConn.Write(p[written:min(len(p), written+part)])
		written += n
	}
	return written, err
}

// ReadFrom keeps a file from being sent around Write, with a deadline that is long past.
func (c impatientConn) ReadFrom(r io.Reader) (int64, error) {
	return io.Copy(struct{ io.Writer }{c}, r)
}
