package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand-run/errand/internal/util/hosts"
)

// answerTo returns a proxy's answer to one request. Every name resolves to loopback.
func answerTo(t *testing.T, request string, decision error) (answer string, asks, lookups int64) {
	t.Helper()
	var asked, lookedUp atomic.Int64
	p := &Proxy{
		Ask:    func(context.Context, hosts.Target) error { asked.Add(1); return decision },
		Record: func(hosts.Target, error) {},
		Lookup: func(context.Context, string, string) ([]netip.Addr, error) {
			lookedUp.Add(1)
			return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
		},
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go p.Serve(t.Context(), listener)
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, request) // If this fails, so does the read.
	text, err := io.ReadAll(conn)
	if err != nil {
		t.Fatal(err)
	}
	return string(text), asked.Load(), lookedUp.Load()
}

func TestANameThatIsRefusedIsNeverLookedUp(t *testing.T) {
	answer, asks, lookups := answerTo(t, "CONNECT a-secret.example:443 HTTP/1.1\r\n\r\n", errors.New("denied"))
	if !strings.HasPrefix(answer, "HTTP/1.1 403 errand's sandbox refuses a-secret.example:443: denied") ||
		asks != 1 || lookups != 0 {
		t.Errorf("%d asks and %d look-ups gave %q", asks, lookups, answer)
	}
}

func TestAnApprovedNameDoesNotOpenAPrivateAddress(t *testing.T) {
	answer, _, lookups := answerTo(t, "GET http://rebound.example/ HTTP/1.1\r\n\r\n", nil)
	if !strings.Contains(answer, "403") || !strings.Contains(answer, "private network") || lookups != 1 {
		t.Errorf("%d look-ups gave %q", lookups, answer)
	}
}

func TestNobodyIsAskedAboutAPrivateAddress(t *testing.T) {
	answer, asks, _ := answerTo(t, "CONNECT [::ffff:127.0.0.1]:1 HTTP/1.1\r\n\r\n", nil)
	if !strings.Contains(answer, "403") || asks != 0 {
		t.Errorf("%d asks gave %q", asks, answer)
	}
}

func TestNoProxyExemptsWholeDomains(t *testing.T) {
	target := hosts.Target{Host: "git.corp.example", Port: 443}
	for noProxy, want := range map[string]bool{
		"*": true, "localhost, .corp.example": true, "corp.example": true, "GIT.corp.example:443": true,
		"": false, "orp.example": false, "git.corp.example:80": false,
	} {
		if isExempt(noProxy, target) != want {
			t.Errorf("%q should give %v", noProxy, want)
		}
	}
}

func FuzzParseRequest(f *testing.F) {
	f.Add("CONNECT example.com:443 HTTP/1.1\r\nHost: x\r\n\r\nearly")
	f.Add("POST http://Example.com/a?b HTTP/1.1\r\nProxy-Connection: keep-alive\r\n\r\nbody")
	f.Fuzz(func(t *testing.T, text string) {
		r, err := parseRequest(strings.NewReader(text))
		if err == nil && strings.ContainsAny(r.target.String(), " \r\n/@") {
			t.Errorf("the target is %q", r.target)
		}
	})
}
