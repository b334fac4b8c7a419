package browser

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand-run/errand/internal/config"
)

// privateServer is on loopback and not listed. It counts the connections that it gets.
func privateServer(t *testing.T) (port string, connections *atomic.Int64) {
	connections = new(atomic.Int64)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "private")
	}))
	server.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	server.Start()
	t.Cleanup(server.Close)
	_, port, _ = net.SplitHostPort(server.Listener.Addr().String())
	return port, connections
}

func TestAPageReachesAPrivateHostOnlyOnceItIsListed(t *testing.T) {
	r := newRig(t)
	r.openPath("keeper", "/plain")
	port, connections := privateServer(t)
	private := "http://127.0.0.1:" + port + "/"
	r.mux.Handle("/redirect", http.RedirectHandler(private, http.StatusFound))
	r.page("/script", fmt.Sprintf(`<script>location = %q</script>`, private))
	for _, address := range []string{
		private, "https://127.0.0.1:" + port, "http://localhost:" + port, "http://intranet.test:" + port,
		"http://0x7f.1:" + port,
		"http://app.localhost:" + port, r.site.URL + "/redirect",
	} {
		_, err := r.Open(t.Context(), "a", address)
		wantError(t, err, port+" is on this machine or on a private network")
	}
	_, err := r.try("a", "/script")
	eventually(t, "the page has gone on", func() bool {
		if err == nil {
			_, _, err = r.Read(t.Context(), "a", "")
		}
		return err != nil
	})
	wantError(t, err, "allow_hosts")

	datagrams, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:0")
	must(t, err)
	defer datagrams.Close()
	go func() {
		if _, _, err := datagrams.ReadFrom(make([]byte, 1)); err == nil {
			connections.Add(1)
		}
	}()
	r.page("/parts", fmt.Sprintf(`<img src=%[1]q><iframe src=%[1]q></iframe><script>
		const call = new RTCPeerConnection({iceServers: [{urls: "stun:%[2]s"}]})
		call.createDataChannel("")
		call.setLocalDescription()
		Promise.allSettled([
			fetch(%[1]q, {mode: "no-cors"}),
			new Promise(done => new WebSocket(%[1]q.replace("http", "ws")).onclose = done),
			new Promise(done => call.onicegatheringstatechange = () => call.iceGatheringState == "complete" && done()),
		]).then(() => fetch("/tried"))
	</script>`, private, datagrams.LocalAddr()))
	r.openPath("a", "/parts")
	eventually(t, "the page has tried every way", func() bool {
		return r.requests("/tried") > 0 || connections.Load() > 0
	})
	if connections.Load() > 0 {
		t.Fatal("a page reached the private server")
	}

	r.allow("intranet.test")
	_, err = r.Open(t.Context(), "a", "http://intranet.test:"+port)
	must(t, err)
	text := r.text("a", "")
	if text != "private" {
		t.Errorf("read %q", text)
	}
}

// The machine's own proxy is played by a second one of ours, which knows one name more.
func TestTheProxyCarriesHTTPAndHTTPSAlsoThroughTheMachinesProxy(t *testing.T) {
	page := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	plain, secure := httptest.NewServer(page), httptest.NewTLSServer(page)
	defer plain.Close()
	defer secure.Close()
	start := func(g guard) func(*http.Request) (*url.URL, error) {
		p, err := startProxy(t.Context(), g)
		must(t, err)
		t.Cleanup(p.stop)
		address, err := url.Parse(p.url)
		must(t, err)
		return http.ProxyURL(address)
	}
	machines := start(guard{
		allowed: func() []config.HostRule { return rules("127.0.0.0/8") }, upstream: http.ProxyURL(nil),
		lookup: func(ctx context.Context, network, _ string) ([]netip.Addr, error) {
			return loopbackOnly(ctx, network, "localhost")
		},
	})
	transport := secure.Client().Transport.(*http.Transport)
	transport.TLSClientConfig.ServerName = "127.0.0.1"
	transport.Proxy = start(guard{
		allowed:  func() []config.HostRule { return nil },
		lookup:   loopbackOnly,
		upstream: machines,
	})

	for _, server := range []*httptest.Server{plain, secure} {
		for host, wantReached := range map[string]bool{"outside.test": true, "intranet.test": false} {
			address := strings.Replace(server.URL, "127.0.0.1", host, 1)
			req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
			must(t, err)
			answer, err := transport.RoundTrip(req)
			if err == nil {
				answer.Body.Close()
			}
			reached := err == nil && answer.StatusCode == http.StatusTeapot
			if reached != wantReached {
				t.Errorf("%s: reached is %v, with the error %v", address, reached, err)
			}
		}
	}
}
