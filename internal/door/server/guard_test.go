package server_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/door/server"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
)

// patience is short, and no assertion depends on how much longer anything takes.
const patience = 200 * time.Millisecond

// dial serves the routes, and returns a connection that has sent a request's start.
func dial(t *testing.T, bodyTime time.Duration, routes map[string]http.Handler, request string) net.Conn {
	t.Helper()
	s := &service.Service{OwnToken: "own", Ledger: ledgertest.SQLite(t).Ledger}
	gateway := httptest.NewUnstartedServer(server.New(server.Options{
		Service:     s,
		Refresh:     func() {},
		BodyTimeout: bodyTime,
		Routes:      routes,
	}))
	gateway.Listener = server.WithWriteTimeout(gateway.Listener, patience)
	gateway.Start()
	t.Cleanup(gateway.Close)
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", gateway.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	go func() { _, _ = io.WriteString(conn, request) }() // The server may refuse the rest.
	return conn
}

func TestABodyThatIsTooLargeOrTooSlowIsCutOff(t *testing.T) {
	const start = "POST /v1/tasks HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer "
	const over = 16<<20 + 1
	for name, c := range map[string]struct {
		request string
		want    int
	}{
		"declared too large": {fmt.Sprintf("%sown\r\nContent-Length: %d\r\n\r\n", start, over), 413},
		"found too large": {
			fmt.Sprintf("%sown\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s", start, over,
				strings.Repeat(" ", over)+"\r\n0\r\n\r\n"), 413,
		},
		"slow":               {start + "own\r\nContent-Length: 10\r\n\r\n{", 408},
		"slow, from anybody": {start + "other\r\nContent-Length: 10\r\n\r\n{", 401},
	} {
		t.Run(name, func(t *testing.T) {
			bodyTime := patience
			if c.want == 413 {
				bodyTime = time.Minute
			}
			answer := bufio.NewReader(dial(t, bodyTime, nil, c.request))
			rest, err := io.ReadAll(answer) // It ends only when the server hangs up.
			want := fmt.Sprint("HTTP/1.1 ", c.want)
			if !strings.HasPrefix(string(rest), want) || err != nil {
				t.Errorf("got %.40q, %v; want %s", rest, err, want)
			}
		})
	}
}

func TestAClientThatStopsReadingIsDropped(t *testing.T) {
	dropped := make(chan error)
	dial(t, patience,
		map[string]http.Handler{"GET /endless": http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			var err error
			for err == nil {
				_, err = w.Write(make([]byte, 1<<20))
			}
			dropped <- err
		})}, "GET /endless HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer own\r\n\r\n")
	if err := <-dropped; !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error(err)
	}
}

func TestACallMayWaitLongAfterItsBody(t *testing.T) {
	conn := dial(t, patience,
		map[string]http.Handler{"POST /wait": http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-time.After(3 * patience):
			case <-r.Context().Done():
				w.WriteHeader(http.StatusGone)
			}
		})}, "POST /wait HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer own\r\nContent-Length: 2\r\n\r\n{}")
	line, err := bufio.NewReader(conn).ReadString('\n')
	if !strings.Contains(line, "200") {
		t.Errorf("got %q, %v", line, err)
	}
}
