// Package flat_test puts many tasks through one gateway, and checks that its memory,
// goroutines and descriptors do not grow with them. make flat runs 100,000.
package flat_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/gateway"
	"github.com/errand-run/errand/internal/shim"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

var tasks = flag.Int("tasks", 2000, "how many tasks follow the warm-up")

const warmUp = 300

// usage is what a gateway holds, after a garbage collection.
type usage struct {
	Goroutines, Descriptors int
	// HeapKB is Go's live heap. PrivateKB also has the stacks and SQLite's memory.
	HeapKB, PrivateKB int
}

// slack is the same for any number of tasks. It covers pools of connections that the
// warm-up may not have filled, and SQLite's page caches, which fill as the ledger grows.
var slack = usage{Goroutines: 12, Descriptors: 12, HeapKB: 256, PrivateKB: 20 << 10}

func (u usage) within(first usage) bool {
	// The race detector keeps a history of its own.
	build, _ := debug.ReadBuildInfo()
	underRace := slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	return u.Goroutines <= first.Goroutines+slack.Goroutines && u.Descriptors <= first.Descriptors+slack.Descriptors &&
		u.HeapKB <= first.HeapKB+slack.HeapKB && (underRace || u.PrivateKB <= first.PrivateKB+slack.PrivateKB)
}

// Only a process can count its own goroutines, so this binary is the gateway, and hence its shims.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 1 && os.Args[1] == shim.Subcommand:
		os.Exit(shim.Main())
	case len(os.Args) > 1 && os.Args[1] == "gateway":
		if err := serve(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	default:
		os.Exit(rig.Main(m))
	}
}

// serve is a gateway that prints its usage when it is ready, and for each line of input.
func serve() error {
	root, err := home.Find()
	if err != nil {
		return err
	}
	return gateway.Run(context.Background(), gateway.Options{Root: root, Version: "test", Ready: func() {
		go func() {
			for asked, more := bufio.NewScanner(os.Stdin), true; more; more = asked.Scan() {
				if err := json.NewEncoder(os.Stdout).Encode(ownUsage()); err != nil {
					return
				}
			}
		}()
	}})
}

func ownUsage() usage {
	runtime.GC() // The second collection empties the sync.Pools.
	debug.FreeOSMemory()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	descriptors, err := os.ReadDir("/proc/self/fd")
	status, statusErr := os.ReadFile("/proc/self/status")
	if err = errors.Join(err, statusErr); err != nil {
		panic(err)
	}
	// It is all digits.
	private, _ := strconv.Atoi(string(regexp.MustCompile(`RssAnon:\s+(\d+)`).FindSubmatch(status)[1]))
	return usage{runtime.NumGoroutine(), len(descriptors), int(memory.HeapAlloc >> 10), private}
}

// startGateway returns what measures it.
func startGateway(r *rig.Rig) (measure func() usage) {
	self, err := os.Executable()
	must(r.T, err)
	cmd := exec.CommandContext(r.T.Context(), self, "gateway")
	cmd.Env, cmd.Stderr = r.Env, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // As errand gateway start has it.
	in, err := cmd.StdinPipe()
	must(r.T, err)
	out, err := cmd.StdoutPipe()
	must(r.T, err)
	must(r.T, cmd.Start())
	r.T.Cleanup(func() {
		_ = cmd.Wait() // The test's end has killed it.
		r.T.Logf("the gateway and its shims used %s of CPU", cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
	})
	answers := json.NewDecoder(out)
	must(r.T, answers.Decode(new(usage)))
	return func() (u usage) {
		_, err := io.WriteString(in, "\n")
		must(r.T, errors.Join(err, answers.Decode(&u)))
		return u
	}
}

func TestUsageStaysFlat(t *testing.T) {
	r := rig.New(t)
	_, agent := r.Model(model.OpenAI, fakemodel.InOrder(fakemodel.Say("done")), fakemodel.Unrecorded())
	r.Config(agent + "[tasks]\nsweep_every = \"1s\"\n")
	measure := startGateway(r)
	hooks := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer hooks.Close()
	g, err := home.Root(r.Root).Gateway()
	must(t, err)
	token, err := home.Root(r.Root).Token()
	must(t, err)
	connections := &http.Transport{MaxIdleConnsPerHost: 16}
	u := user{client.New(g.URL, token, client.WithHTTPClient(&http.Client{Transport: connections})), hooks.URL, r.Dir}

	done := 0
	run := func(n int) {
		users, ctx := errgroup.WithContext(t.Context())
		users.SetLimit(8)
		for range n {
			i := done
			users.Go(func() error { return u.do(ctx, i) })
			done++
		}
		must(t, users.Wait())
		connections.CloseIdleConnections()
		hooks.CloseClientConnections()
	}

	run(warmUp)
	// What the last tasks held is let go just after they have ended.
	first := measure()
	for next := measure(); next.Goroutines < first.Goroutines; next = measure() {
		first = next
	}
	t.Logf("%7d tasks: %+v", done, first)
	for range 5 {
		run(*tasks / 5)
		now := measure()
		for deadline := time.Now().Add(30 * time.Second); !now.within(first) &&
			time.Now().Before(deadline); now = measure() {
			time.Sleep(100 * time.Millisecond)
		}
		t.Logf("%7d tasks: %+v", done, now)
		if !now.within(first) {
			t.Fatalf("the gateway has grown by more than %+v", slack)
		}
	}
}

type user struct {
	*client.Client
	hook, dir string
}

// do sees task number i through. Of each 100, two are commands, one is a command that is
// cancelled, one an ACP run and five are sub-agents. The rest run elsewhere, which is cheap.
// No two share a requester or a webhook, so whatever is kept for each of those shows.
func (u user) do(ctx context.Context, i int) error {
	common := api.Common{Requester: fmt.Sprint("user-", i), Key: fmt.Sprint("key-", i)}
	if i%7 == 0 {
		common.Webhook = fmt.Sprint(u.hook, "/", i)
	}
	request, want := task.Request{Dir: task.OSString(u.dir)}, task.Succeeded
	switch i % 100 {
	case 0, 50:
		request.Command = []task.OSString{"echo", "done"}
	case 25:
		request.Command, want = []task.OSString{"sleep", "3600"}, task.Cancelled
	case 75:
		request.Agent, request.Prompt = "fake", "say done"
	case 4, 24, 44, 64, 84:
		request.Prompt = "Say done."
	default:
		t, err := u.Register(ctx, api.Register{Common: common, Text: "elsewhere"})
		if err == nil {
			_, err = u.End(ctx, string(t.ID), api.End{Status: task.Succeeded})
		}
		return err
	}
	t, err := u.Submit(ctx, api.Submit{Common: common, Request: request})
	id := string(t.ID)
	if err == nil && want == task.Cancelled {
		_, err = u.Cancel(ctx, id, api.Cancel{})
	}
	if err == nil {
		err = u.Logs(ctx, id, api.LogQuery{Follow: true}, func(api.LogChunk) error { return nil })
	}
	if err == nil {
		t, err = u.Wait(ctx, id)
	}
	if err == nil && t.Status != want {
		return fmt.Errorf("task %s is %s: %s", t.Text, t.Status, t.Error)
	}
	return err
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
