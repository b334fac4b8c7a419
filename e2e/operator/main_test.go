// Package operator tests what an operator and a harness rely on, with the built
// binary: lost work, audit, upkeep, flows, delivery, the API and moving in.
package operator

import (
	"context"
	"database/sql"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/door/cli"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// envNow makes the test binary act as errand, with its clock held at this time.
// The command line reads its state root from the environment, so tests that run
// side by side cannot share a process.
const envNow = "ERRAND_TEST_NOW"

func TestMain(m *testing.M) {
	if now, err := strconv.ParseInt(os.Getenv(envNow), 10, 64); err == nil {
		app := cli.App{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Now: task.Time(now).Time}
		os.Exit(app.Run(context.Background(), os.Args[1:]))
	}
	os.Exit(rig.Main(m))
}

// at returns the same installation with a set clock, for commands that start no gateway.
func at(r *rig.Rig, now task.Time) *rig.Rig {
	held := *r
	held.Binary = must(os.Executable())
	held.Env = append(slices.Clone(r.Env), envNow+"="+strconv.FormatInt(int64(now), 10))
	return &held
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func ask[T any](r *rig.Rig, args ...string) T {
	r.T.Helper()
	return rig.Decode[T](r.T, r.Run(append(args, "--json")...))
}

func list(r *rig.Rig) []task.Task {
	r.T.Helper()
	return ask[api.TaskPage](r, "tasks", "list").Tasks
}

func findings(r *rig.Rig) []api.Finding {
	r.T.Helper()
	return ask[api.Audit](r, "tasks", "audit").Findings
}

// events returns those of a task's events that are of one kind.
func events(r *rig.Rig, id string, kind task.EventKind) []task.Event {
	r.T.Helper()
	return slices.DeleteFunc(ask[api.History](r, "tasks", "events", id).Events, func(e task.Event) bool {
		return e.Kind != kind
	})
}

func wantText(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("want %q in:\n%s", part, got)
		}
	}
}

func wantConflict(t testing.TB, err error, parts ...string) {
	t.Helper()
	if !api.HasCode(err, api.CodeConflict) {
		t.Fatalf("error = %v, want a conflict", err)
	}
	wantText(t, err.Error(), parts...)
}

func wantNoGateway(r *rig.Rig) {
	r.T.Helper()
	if _, err := os.Stat(home.Root(r.Root).Log()); err == nil || r.Gateway().Running {
		r.T.Error("a gateway was started")
	}
}

// execute changes a database behind its owner's back.
func execute(t testing.TB, path, statement string, args ...any) {
	t.Helper()
	db := must(sql.Open("sqlite",
		(&url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(30000)"}).String()))
	defer db.Close()
	if _, err := db.ExecContext(t.Context(), statement, args...); err != nil {
		t.Fatal(err)
	}
}

func ledgerOf(r *rig.Rig) string { return home.Root(r.Root).Ledger() }

// untilOpened is a shell line that prints nothing and ends once openGate is called.
const untilOpened = "until [ -e gate ]; do sleep 0.05; done"

func openGate(r *rig.Rig) { check(os.WriteFile(filepath.Join(r.Dir, "gate"), nil, 0o600)) }

// line waits for a file in the working directory to hold a whole line.
func line(r *rig.Rig, name string) (text string) {
	r.T.Helper()
	rig.Eventually(r.T, name+" is written", func() bool {
		data, _ := os.ReadFile(filepath.Join(r.Dir, name))
		text = string(data)
		return strings.HasSuffix(text, "\n")
	})
	return strings.TrimSpace(text)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
