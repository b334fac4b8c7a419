package access_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
)

func TestIdleConnectionsWithNoTokenLeaveRoomForWork(t *testing.T) {
	t.Parallel()
	const files = 128
	r := rig.New(t)
	limited := exec.CommandContext(t.Context(), "sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$0" gateway run`, files),
		r.Binary)
	limited.Env = r.Env
	if err := limited.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = limited.Wait() })
	rig.Eventually(t, "the gateway runs", func() bool { return r.Gateway().Running })
	gateway := r.Endpoint()
	events := send(t, gateway.URL, "GET /v1/events", gateway.Token, "")
	defer events.Body.Close()

	// Each has had an answer, so the gateway would keep it for two minutes.
	var idle []net.Conn
	for range 2 * files {
		conn := must(new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(gateway.URL, "http://")))
		defer conn.Close()
		must(io.WriteString(conn, "GET /healthz HTTP/1.1\r\nHost: errand\r\n\r\n"))
		idle = append(idle, conn)
	}
	rig.Same(t, "a command's output", r.Run("run", "--wait", "--", "echo ran"), "ran\n")
	_ = idle[0].SetReadDeadline(time.Now().Add(rig.Patience))
	if _, err := io.ReadAll(idle[0]); os.IsTimeout(err) {
		t.Error("the oldest idle connection was kept")
	}
	for lines := bufio.NewReader(events.Body); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			t.Fatalf("a stream with a token, older than all of them, was closed: %v", err)
		}
		if strings.Contains(line, "succeeded") {
			return
		}
	}
}

func TestABodyWithTooManyItemsIsRefusedBeforeItIsDecoded(t *testing.T) {
	t.Parallel()
	gateway := rig.New(t).Endpoint()
	response := send(t, gateway.URL, "POST /v1/tasks", gateway.Token,
		`{"label": "\"", "command": [`+strings.Repeat("1,", 2<<20)+`1]}`)
	defer response.Body.Close()
	rig.Has(t, string(must(io.ReadAll(response.Body))), `"status":400`, "body.command", "250,000 items")

	commas := `{"command": ["true"], "env": ["LIST=\"` + strings.Repeat(",", 100_000) + `", "B=` +
		strings.Repeat("[,", 60_000) + `", "C=` + strings.Repeat("{,", 60_000) + `"]}`
	rig.Same(t, "a body with as many commas in its text",
		status(t, gateway.URL, "POST /v1/tasks", gateway.Token, commas), http.StatusOK)
}

func TestASuspendedGatewayIsReportedAsNotAnswering(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Endpoint()
	rig.Same(t, "the check of a gateway that answers", r.Try("status", "--check").Code, 0)
	gateway, _ := proc.Find(r.Gateway().PID)
	if err := gateway.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	var commands sync.WaitGroup
	for command, code := range map[string]int{"status --check": 1, "gateway status": 0, "gateway start": 1} {
		commands.Go(func() {
			result := r.Try(strings.Fields(command)...)
			rig.Same(t, command, result.Code, code)
			rig.Has(t, result.Stdout+result.Stderr, "not answering", "errand gateway restart")
		})
	}
	commands.Wait()
}
