// Command bench measures the built errand binary, as whole processes, with pueue, GNU parallel,
// task-spooler and OpenClaw beside it. docs/performance.md has the method and the current figures.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// mainParts make up the table of targets.
const mainParts = "work,urgent,batch,pipe,lifecycles,reads,agents,gateway,crowd,worktrees,sandbox"

// timeout is how long anything may take before it counts as stuck.
const timeout = 10 * time.Minute

var (
	only  = flag.String("only", mainParts, "the parts to run, with commas between them")
	scale = flag.Int("scale", 1, "multiply the size of the main parts by this, from 1 to 10")
	alone = flag.Bool("alone", false, "measure errand without the other programs")
	idle  = flag.Duration("idle", 65*time.Second, "how long to leave the gateways idle; the default spans a sweep")
	cache = flag.String("cache", "",
		"the `directory` that keeps the large ledgers between runs (default errand-bench in the user's cache)")
)

var parts = map[string]func(*bench, context.Context) error{}

// register is called by each part's file.
func register(name string, run func(*bench, context.Context) error) { parts[name] = run }

// repetitions returns how often to repeat what takes longer at a larger size.
func repetitions(usual int) int { return max(1, usual / *scale) }

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	b := &bench{}
	err := b.measure(ctx, strings.Split(*only, ","))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
	}
	if err != nil || b.missed {
		os.Exit(1)
	}
}

// bench is one run.
type bench struct {
	dir    string // scratch space, on the disk that TMPDIR names
	errand string
	missed bool
}

func (b *bench) measure(ctx context.Context, names []string) (err error) {
	for _, name := range names {
		if parts[name] == nil {
			return fmt.Errorf("there is no part named %q; the parts are %s", name,
				strings.Join(slices.Sorted(maps.Keys(parts)), ", "))
		}
	}
	if *scale < 1 || *scale > 10 {
		return fmt.Errorf("-scale is %d, and must be from 1 to 10", *scale)
	}
	if *cache == "" {
		if *cache, err = os.UserCacheDir(); err != nil {
			return fmt.Errorf("%w; give -cache", err)
		}
		*cache = filepath.Join(*cache, "errand-bench")
	}
	if *cache, err = filepath.Abs(*cache); err != nil {
		return err
	}
	if b.dir, err = os.MkdirTemp("", "errand-bench"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(b.dir) }()
	if err := b.install(ctx); err != nil {
		return err
	}

	fmt.Printf("%s/%s, %d cores, %s\n\n%s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), header)
	var failed []string
	for _, name := range names {
		syscall.Sync() // What the last part wrote would slow this one's syncs.
		// One part's failure does not cost the others their figures.
		err := parts[name](b, ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			fmt.Fprintf(os.Stderr, "bench: %s: %v\n", name, err)
			failed = append(failed, name)
		}
	}
	if failed != nil {
		return fmt.Errorf("these parts failed: %s", strings.Join(failed, ", "))
	}
	return nil
}

// install builds errand.
func (b *bench) install(ctx context.Context) error {
	b.errand = filepath.Join(b.dir, "errand")
	build := exec.CommandContext(ctx, "go", "build", "-o", b.errand, "github.com/errand-run/errand/cmd/errand")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	_, err := output(build)
	return err
}
