package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

func init() { register("sandbox", (*bench).sandbox) }

// sandbox measures the same work with a sandbox and without, in turns.
func (b *bench) sandbox(ctx context.Context) error {
	errand, _, err := b.newErrand()
	if err != nil {
		return err
	}
	defer errand.stopGateway(ctx)
	project := filepath.Join(b.dir, "project")
	if err := os.MkdirAll(project, 0o700); err != nil {
		return err
	}
	run := []string{"run", "--wait", "--cwd", project}

	plain, confined, err := inTurns(30,
		errand.timed(ctx, append(run, "--", "true")...),
		errand.timed(ctx, append(run, "--sandbox", "--", "true")...))
	if err != nil {
		return err
	}
	added := confined.median() - plain.median()
	b.judge("what a sandbox adds to `run --wait -- true`",
		fmt.Sprintf("%s, to %s", millis(added), millis(plain.median())), "at most 30 ms", added <= 30*time.Millisecond)

	const size = 1 << 30
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(size))
		block := make([]byte, 1<<20)
		for range size / len(block) {
			_, _ = w.Write(block) // curl notices a short download.
		}
	}))
	defer server.Close()
	host := "localhost:" + strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port)
	// With no exceptions, curl goes through the proxy even to loopback.
	curl := []string{"--", "curl", "-fsS", "--noproxy", "", "-o", "/dev/null", "-w", "%{time_total}", host}
	download := func(flags ...string) func() (time.Duration, error) {
		return func() (time.Duration, error) {
			seconds, err := errand.run(ctx, append(append(run, flags...), curl...)...)
			if err != nil {
				return 0, err
			}
			return time.ParseDuration(strings.TrimSpace(string(seconds)) + "s")
		}
	}
	direct, proxied, err := inTurns(3, download(), download("--allow-host", host))
	if err != nil {
		return err
	}
	rate := func(s samples) string { return fmt.Sprintf("%.1f GB/s", size/1e9/s.median().Seconds()) }
	b.compare("a download through the sandbox's proxy", rate(proxied), "direct "+rate(direct),
		direct.median().Seconds()/proxied.median().Seconds(), 0.5)
	return nil
}

// inTurns times two things alternately, so that they meet the same noise.
func inTurns(n int, first, second func() (time.Duration, error)) (firsts, seconds samples, err error) {
	for range n {
		a, err := first()
		if err != nil {
			return nil, nil, err
		}
		b, err := second()
		if err != nil {
			return nil, nil, err
		}
		firsts, seconds = append(firsts, a), append(seconds, b)
	}
	return firsts, seconds, nil
}
