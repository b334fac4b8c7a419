// Command bench measures the built errand binary, as whole processes, and pueue
// beside it. docs/performance.md has the method and the current figures.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

var (
	only  = flag.String("only", "", "run one part, such as work or ledger")
	large = flag.Int("large", 1_000_000, "the size of the larger ledger, or 0 for none")
	idle  = flag.Duration("idle", 70*time.Second, "how long to watch the idle gateway; the default spans a sweep")
)

// part is a set of measurements that can be run alone.
type part struct {
	name string
	run  func(*bench, context.Context) error
}

var parts []part

// register is called by each part's file.
func register(name string, run func(*bench, context.Context) error) {
	parts = append(parts, part{name, run})
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	missed, err := measure(ctx, *only)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
	}
	if err != nil || missed {
		os.Exit(1)
	}
}

// bench is one run.
type bench struct {
	dir    string // scratch space, on the disk that TMPDIR names
	errand string
	missed bool
}

func measure(ctx context.Context, only string) (missed bool, err error) {
	b := &bench{}
	if b.dir, err = os.MkdirTemp("", "errand-bench"); err != nil {
		return false, err
	}
	defer func() { _ = os.RemoveAll(b.dir) }()
	b.errand = filepath.Join(b.dir, "errand")
	build := exec.CommandContext(ctx, "go", "build", "-o", b.errand, "github.com/errand-run/errand/cmd/errand")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if _, err := output(build); err != nil {
		return false, err
	}

	fmt.Printf("%s/%s, %d cores, %s\n\n| measure | result | target | |\n| --- | --- | --- | --- |\n",
		runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	ran := false
	for _, part := range parts {
		if only == "" || only == part.name {
			if ran = true; ctx.Err() == nil {
				err = part.run(b, ctx)
			}
			if err != nil {
				return b.missed, fmt.Errorf("%s: %w", part.name, err)
			}
		}
	}
	if !ran {
		return false, fmt.Errorf("there is no part named %q", only)
	}
	return b.missed, nil
}

// note prints a figure that has no target.
func (b *bench) note(measure, result string) { fmt.Printf("| %s | %s | | |\n", measure, result) }

func (b *bench) judge(measure, result, target string, met bool) {
	verdict := "met"
	if !met {
		verdict, b.missed = "MISSED", true
	}
	fmt.Printf("| %s | %s | %s | %s |\n", measure, result, target, verdict)
}

func (b *bench) within(measure string, s samples, limit time.Duration) {
	b.judge(measure, s.String(), "within "+limit.String(), s.median() <= limit)
}

// samples are the times of repeated runs.
type samples []time.Duration

// repeat times n runs, after one that warms the caches.
func repeat(n int, run func() (time.Duration, error)) (samples, error) {
	var s samples
	for range n + 1 {
		took, err := run()
		if err != nil {
			return nil, err
		}
		s = append(s, took)
	}
	return s[1:], nil
}

func (s samples) median() time.Duration { return slices.Sorted(slices.Values(s))[len(s)/2] }

func (s samples) String() string {
	return fmt.Sprintf("%s (worst of %d: %s)", millis(s.median()), len(s), millis(slices.Max(s)))
}

func millis(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

func megabytes(n int64) string { return fmt.Sprintf("%.1f MB", float64(n)/1e6) }

// program is a command line tool with its own state.
type program struct {
	path string
	env  []string
}

// newErrand returns errand on an empty state root.
func (b *bench) newErrand() (p program, root string, err error) {
	root, err = os.MkdirTemp(b.dir, "root")
	return program{b.errand, cleanEnv(root, "ERRAND_STATE_DIR="+root, "ERRAND_LISTEN=127.0.0.1:0")}, root, err
}

func cleanEnv(home string, extra ...string) []string {
	return append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + home}, extra...)
}

func (p program) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.path, args...)
	cmd.Env = p.env
	return cmd
}

func (p program) run(ctx context.Context, args ...string) ([]byte, error) {
	return output(p.command(ctx, args...))
}

// timed returns a function that times one run, whose output is discarded.
func (p program) timed(ctx context.Context, args ...string) func() (time.Duration, error) {
	return func() (time.Duration, error) {
		start := time.Now()
		if err := p.command(ctx, args...).Run(); err != nil {
			return 0, fmt.Errorf("%s %s: %w", filepath.Base(p.path), strings.Join(args, " "), err)
		}
		return time.Since(start), nil
	}
}

func (p program) stopGateway(ctx context.Context) {
	_, _ = p.run(context.WithoutCancel(ctx), "gateway", "stop")
}

func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", cmd, err, stderr.String())
	}
	return out, nil
}
