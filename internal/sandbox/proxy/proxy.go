// Package proxy is a sandbox's only way to the network: an HTTP proxy that opens no TLS.
// It runs in the task's shim, which is why it does without net/http.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"time"

	"github.com/errand-run/errand/internal/util/hosts"
)

const (
	// connectTimeout is how long one address has to take a connection.
	connectTimeout = 10 * time.Second
	// maxConnections is how many one listener serves at a time. More wait their turn.
	maxConnections = 256
)

// Proxy decides on and carries the connections of one sandbox.
type Proxy struct {
	// Allowed may be reached without asking.
	Allowed []hosts.Rule
	// Ask decides about any other public host, and may take long. It returns nil to allow the
	// host, and otherwise the reason against it.
	Ask func(ctx context.Context, target hosts.Target) error
	// Record is told of each connection that is made, with nil, or refused, with the reason.
	Record func(target hosts.Target, refusal error)
	// Lookup resolves names.
	Lookup hosts.Lookup
	// Env is the work's environment outside the sandbox, which may name a proxy of the machine's own.
	Env []string
}

// refusedError is a connection that the sandbox's rules forbid, as opposed to one that failed.
type refusedError struct{ reason error }

func (e refusedError) Error() string { return e.reason.Error() }

// Serve answers proxy requests until ctx ends.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener) {
	accept(ctx, listener, func(client net.Conn) {
		request, err := readRequest(client)
		if err != nil {
			respond(client, "400 "+err.Error())
			return
		}
		server, err := p.open(ctx, request)
		if _, refused := errors.AsType[refusedError](err); refused {
			respond(client, fmt.Sprintf("403 errand's sandbox refuses %s: %v. Trying again will not help",
				request.target, err))
			return
		}
		if err != nil {
			respond(client, fmt.Sprintf("502 errand's sandbox cannot reach %s: %v", request.target, err))
			return
		}
		join(ctx, client, server)
	})
}

// Forward passes each connection on to a server on the machine's loopback, until ctx ends.
func (p *Proxy) Forward(ctx context.Context, listener net.Listener, target hosts.Target) {
	accept(ctx, listener, func(client net.Conn) {
		server, err := p.dial(ctx, target)
		if err != nil {
			return
		}
		p.Record(target, nil)
		join(ctx, client, server)
	})
}

func accept(ctx context.Context, listener net.Listener, serve func(net.Conn)) {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	serving := make(chan struct{}, maxConnections)
	for ctx.Err() == nil {
		serving <- struct{}{}
		client, err := listener.Accept()
		if err != nil {
			<-serving
			time.Sleep(10 * time.Millisecond) // It is out of descriptors, or closed.
			continue
		}
		go func() {
			defer func() { <-serving }()
			defer client.Close()
			defer context.AfterFunc(ctx, func() { _ = client.Close() })()
			serve(client)
		}()
	}
}

// open returns a connection on which the request has been begun.
func (p *Proxy) open(ctx context.Context, r *request) (net.Conn, error) {
	server, via, err := p.connect(ctx, r)
	if errors.Is(err, hosts.ErrPrivate) {
		err = refusedError{fmt.Errorf("%w; only --allow-host %s opens it", err, r.target)}
	}
	if refused, ok := errors.AsType[refusedError](err); ok {
		p.Record(r.target, refused.reason)
	}
	if err != nil {
		return nil, err
	}
	p.Record(r.target, nil)
	if err := r.begin(server, via); err != nil {
		_ = server.Close()
		return nil, err
	}
	return server, nil
}

// connect connects to a request's host, or to the machine's own proxy for it, which is then via.
func (p *Proxy) connect(ctx context.Context, r *request) (server net.Conn, via *url.URL, err error) {
	// The name is judged before it is looked up, or the look-up itself could carry data out.
	if err := p.permit(ctx, r.target); err != nil {
		return nil, nil, err
	}
	via, err = upstreamFor(p.Env, r)
	if err != nil {
		return nil, nil, err
	}
	if via == nil {
		server, err = p.dial(ctx, r.target)
		return server, nil, err
	}
	// That proxy resolves the name again, and may know names that this machine does not.
	if _, err := hosts.Resolve(ctx, p.Lookup, p.Allowed, r.target); errors.Is(err, hosts.ErrPrivate) {
		return nil, nil, err
	}
	dialer := net.Dialer{Timeout: connectTimeout}
	server, err = dialer.DialContext(ctx, "tcp", hosts.OfURL(via))
	return server, via, err
}

func (p *Proxy) permit(ctx context.Context, target hosts.Target) error {
	if slices.ContainsFunc(p.Allowed, func(rule hosts.Rule) bool { return rule.Covers(target) }) {
		return nil
	}
	if target.IsPrivate() {
		return hosts.ErrPrivate
	}
	if err := p.Ask(ctx, target); err != nil {
		return refusedError{err}
	}
	return nil
}

func (p *Proxy) dial(ctx context.Context, target hosts.Target) (net.Conn, error) {
	addresses, err := hosts.Resolve(ctx, p.Lookup, p.Allowed, target)
	if err != nil {
		return nil, err
	}
	return hosts.Dial(ctx, addresses, connectTimeout)
}

// join copies both ways until the server has no more to send.
func join(ctx context.Context, client, server net.Conn) {
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	go func() {
		_, err := io.Copy(server, client)
		if half, ok := server.(*net.TCPConn); ok && err == nil {
			_ = half.CloseWrite() // The answer may still be coming.
			return
		}
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}
