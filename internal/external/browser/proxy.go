package browser

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/errand-run/errand/internal/util/hosts"
)

// connectTime is how long one address, or the machine's proxy, has to take a connection.
const connectTime = 10 * time.Second

// proxy is the one way out for every page. It makes each connection itself, so the guard holds
// for redirects, frames, scripts and sockets alike. A request that it refuses gets no answer.
type proxy struct {
	guard
	url  string
	stop func()
	// direct carries plain HTTP to its host, and chained to the machine's proxy.
	direct, chained *http.Transport
}

func startProxy(ctx context.Context, g guard) (*proxy, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the browser's proxy: %w", err)
	}
	p := &proxy{guard: g, url: "http://" + listener.Addr().String()}
	// A connection that was kept open would outlast the host's removal from the config.
	p.direct = &http.Transport{DialContext: p.dial, DisableKeepAlives: true, DisableCompression: true}
	p.chained = &http.Transport{Proxy: g.upstream, DisableKeepAlives: true, DisableCompression: true}

	life, end := context.WithCancel(context.Background())
	server := &http.Server{
		Handler: p, ReadHeaderTimeout: connectTime, IdleTimeout: connectTime,
		BaseContext: func(net.Listener) context.Context { return life },
	}
	p.stop = func() {
		end()
		_ = server.Close()
	}
	go func() { _ = server.Serve(listener) }()
	return p, nil
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if req.Method == http.MethodConnect {
		p.tunnel(w, req)
		return
	}
	via, err := p.route(req.Context(), req.URL)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	forward := httputil.ReverseProxy{
		Transport: p.direct, FlushInterval: -1,
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		// An answer of the proxy's own would pass for the page.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ErrorLog:     slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	if via != nil {
		forward.Transport = p.chained
	}
	forward.ServeHTTP(w, req)
}

// route returns the machine's proxy for a URL, or nil to connect with dial. That proxy resolves
// the name again, and may know names that this machine does not.
func (p *proxy) route(ctx context.Context, target *url.URL) (*url.URL, error) {
	via, err := p.upstream(&http.Request{URL: target})
	if via == nil || err != nil {
		return nil, err
	}
	_, err = p.resolve(ctx, hosts.OfURL(target))
	if _, unresolved := errors.AsType[*net.DNSError](err); unresolved {
		return via, nil
	}
	return via, err
}

// dial connects to the first of a host's addresses that may be reached and answers.
func (p *proxy) dial(ctx context.Context, _, hostPort string) (net.Conn, error) {
	addresses, err := p.resolve(ctx, hostPort)
	if err != nil {
		return nil, err
	}
	return hosts.Dial(ctx, addresses, connectTime)
}

// tunnel carries HTTPS and WebSockets.
func (p *proxy) tunnel(w http.ResponseWriter, req *http.Request) {
	ctx := req.Context()
	via, err := p.route(ctx, &url.URL{Scheme: "https", Host: req.Host})
	var far net.Conn
	switch {
	case err != nil:
	case via != nil:
		far, err = dialThrough(ctx, via, req.Host)
	default:
		far, err = p.dial(ctx, "tcp", req.Host)
	}
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer far.Close()
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	if _, err := io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(far, buffered)
		far.Close()
	}()
	_, _ = io.Copy(near, far)
}

// dialThrough has an HTTP proxy open a tunnel to a host.
func dialThrough(ctx context.Context, via *url.URL, hostPort string) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, connectTime)
	defer cancel()
	switch via.Scheme {
	case "http":
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", hosts.OfURL(via))
	case "https":
		conn, err = new(tls.Dialer).DialContext(ctx, "tcp", hosts.OfURL(via))
	default:
		err = fmt.Errorf("the browser cannot use a proxy of the kind %s", via.Scheme)
	}
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err = hosts.OpenTunnel(conn, via, hostPort, connectTime); err != nil {
		conn.Close()
	}
	return conn, err
}
