package shim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/errand-run/errand/internal/shim/rundir"
)

// maxOrderSize has room for a reply of 1 MiB in which JSON escapes every byte.
const maxOrderSize = 8 << 20

// serveOrders takes orders from an inherited socket. When ctx ends it hangs up on all, as an exit would.
func serveOrders(
	ctx context.Context, socket int, publisher *statusPublisher, replies *replyQueue, cancel func(),
) error {
	listener, err := inheritedListener(socket)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go acceptAll(listener, func(conn net.Conn) { go carryOut(ctx, conn, publisher, replies, cancel) })
	return nil
}

func acceptAll(listener net.Listener, handle func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(100 * time.Millisecond) // Out of descriptors, for now.
			continue
		}
		handle(conn)
	}
}

func inheritedListener(socket int) (net.Listener, error) {
	inherited := os.NewFile(uintptr(socket), "socket")
	defer inherited.Close()
	listener, err := net.FileListener(inherited)
	if err != nil {
		return nil, fmt.Errorf("take over the socket: %w", err)
	}
	return listener, nil
}

func carryOut(ctx context.Context, conn net.Conn, publisher *statusPublisher, replies *replyQueue, cancel func()) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var order rundir.Order
	if json.NewDecoder(io.LimitReader(conn, maxOrderSize)).Decode(&order) != nil {
		return
	}
	switch {
	case order.Cancel:
		cancel()
	case order.Answer != nil:
		publisher.answer(*order.Answer)
	case order.Reply != nil:
		replies.add(*order.Reply)
	case order.Follow != "":
		changed := make(chan struct{}, 1)
		defer publisher.follow(order.Follow, changed)()
		notifyUntilClosed(conn, changed)
	}
}

func notifyUntilClosed(conn net.Conn, changed <-chan struct{}) {
	closed := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		close(closed)
	}()
	for {
		select {
		case <-closed:
			return
		case <-changed:
			if _, err := conn.Write([]byte{'!'}); err != nil {
				return
			}
		}
	}
}
