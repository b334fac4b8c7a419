package rundir

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"time"

	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/proc"
)

const (
	socketName = "shim.sock"
	// orderTimeout keeps a stopped shim from holding up its gateway.
	orderTimeout = 2 * time.Second
)

// Listen makes the shim's socket in the directory that lock came from. It is
// made before the shim, so that there is no moment in which a live shim cannot
// be dialled.
func Listen(lock *os.File) (*os.File, error) {
	path := proc.ShortPath(lock, socketName)
	_ = os.Remove(path) // Left by a shim that never started the work.
	l, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
	if err != nil {
		return nil, err
	}
	defer l.Close()
	l.SetUnlinkOnClose(false)
	return l.File()
}

// Send gives the shim an order.
func (d Dir) Send(ctx context.Context, order Order) error {
	conn, err := d.dial(ctx, order)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (d Dir) connect(ctx context.Context) (net.Conn, error) {
	dir, err := os.Open(string(d))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	dialer := net.Dialer{Timeout: orderTimeout}
	return dialer.DialContext(ctx, "unix", proc.ShortPath(dir, socketName))
}

func (d Dir) dial(ctx context.Context, order Order) (net.Conn, error) {
	conn, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	_ = conn.SetWriteDeadline(time.Now().Add(orderTimeout))
	if err := json.NewEncoder(conn).Encode(order); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// Follow returns a channel that receives whenever the topic may have changed.
// It is closed when the shim has ended, or ctx has.
func (d Dir) Follow(ctx context.Context, topic Topic) <-chan struct{} {
	changed := make(chan struct{}, 1)
	ring := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	go func() {
		defer close(changed)
		// A dying shim's socket can close a moment before its lock is released.
		// The loop also copes with a socket that somebody deleted.
		backoff := pace.Backoff{First: time.Millisecond, Max: time.Second}
		for {
			d.listenTo(ctx, topic, ring)
			if held, err := d.Held(); err == nil && !held {
				return
			}
			ring()
			if !pace.Sleep(ctx, backoff.Next()) {
				return
			}
		}
	}()
	return changed
}

func (d Dir) listenTo(ctx context.Context, topic Topic, ring func()) {
	conn, err := d.dial(ctx, Order{Follow: topic})
	if err != nil {
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	buf := make([]byte, 512)
	for {
		if _, err := conn.Read(buf); err != nil {
			return
		}
		ring()
	}
}
