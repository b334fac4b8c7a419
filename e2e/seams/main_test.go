// Package seams_test crashes the real binary at each point that package seam names,
// and checks from outside that the promise holds afterwards.
package seams_test

import (
	"encoding/json"
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/internal/util/seam"
	"github.com/errand-run/errand/task"
)

func TestMain(m *testing.M) {
	const crashable = " -ldflags=-X=github.com/errand-run/errand/internal/util/seam.crashable=yes"
	if err := os.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+crashable); err != nil {
		panic(err)
	}
	os.Exit(rig.Main(m))
}

func TestCrash(t *testing.T) {
	t.Parallel()
	for _, s := range scenarios {
		for _, point := range s.points {
			t.Run(s.name+"/"+string(point), func(t *testing.T) {
				t.Parallel()
				w := newWorld(t, point)
				s.run(w)
				w.settled()
			})
		}
	}
}

func TestEveryPointHasAScenario(t *testing.T) {
	t.Parallel()
	file, err := parser.ParseFile(token.NewFileSet(), "../../internal/util/seam/seam.go", nil, 0)
	must(t, err)
	var named, covered []seam.Point
	for node := range ast.Preorder(file) {
		if text, ok := node.(*ast.BasicLit); ok {
			named = append(named, seam.Point(strings.Trim(text.Value, `"`)))
		}
	}
	for _, s := range scenarios {
		covered = append(covered, s.points...)
	}
	slices.Sort(named)
	slices.Sort(covered)
	rig.Same(t, "points that have a scenario", slices.Compact(covered), named)
}

// world is an installation that is to crash once, and a receiver of its webhooks.
type world struct {
	*rig.Rig
	point   seam.Point
	hook    string
	gateway proc.Process // the one that ran when the point was armed
	reached bool

	mu      sync.Mutex
	notices []notice
}

type notice struct {
	ID   string    `json:"-"`
	Type string    `json:"type"`
	Task task.Task `json:"data"`
}

const settings = "[tasks]\nlost_after = \"100ms\"\n"

func newWorld(t *testing.T, point seam.Point) *world {
	// A point is armed beside the binary, so each world has its own name for that.
	binary := filepath.Join(t.TempDir(), "errand")
	w := &world{Rig: rig.New(t), point: point}
	must(t, os.Link(w.Binary, binary))
	w.Binary = binary
	_, agent := w.Model(model.OpenAI, script)
	w.Config(agent + "exec = \"allow\"\n" + settings)

	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		n := notice{ID: r.Header.Get("webhook-id")}
		if json.NewDecoder(r.Body).Decode(&n) != nil {
			return // Its sender died.
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.notices = append(w.notices, n)
	}))
	t.Cleanup(receiver.Close)
	w.hook = receiver.URL
	return w
}

func (w *world) trigger() string { return w.Binary + "." + string(w.point) }

// arm starts the gateway if none runs, and has the next process at the point die.
func (w *world) arm() {
	w.Endpoint()
	w.gateway, _ = proc.Find(w.Gateway().PID)
	w.armCold()
}

func (w *world) armCold() { must(w.T, os.WriteFile(w.trigger(), nil, 0o600)) }

// restart waits for the crash, and starts a gateway if that was its victim.
func (w *world) restart() {
	w.T.Helper()
	rig.Eventually(w.T, "the point is reached", func() bool { return !exists(w.trigger()) })
	if !slices.Contains(slices.Concat(inShim, inGitHelper), w.point) {
		rig.Eventually(w.T, "the gateway is dead", func() bool { return !w.gateway.Alive() })
	}
	w.reached = true
	w.Endpoint()
}

// settled checks what must hold after any crash.
func (w *world) settled() {
	rig.Same(w.T, "the scenario saw its crash", w.reached, true)
	rig.Eventually(w.T, "only the gateway is left", func() bool { return len(w.Processes()) == 1 })
	for _, t := range w.Tasks() {
		if t.Status.Active() {
			w.T.Errorf("task %q is still %s", t.Text, t.Status)
		}
	}
}

// ends waits for a task's result to be delivered, and returns how often it was sent.
func (w *world) ends(id string, status task.Status, result string) (sent int) {
	w.T.Helper()
	w.Wait(id)
	t := w.Until(id, "the result is delivered", func(t task.Task) bool { return t.Delivery == task.Delivered })
	rig.Same(w.T, "status", t.Status, status)
	rig.Same(w.T, "result", strings.TrimSpace(t.Result()), result)

	w.mu.Lock()
	defer w.mu.Unlock()
	ids := map[string]bool{}
	for _, n := range w.notices {
		if n.Task.ID == t.ID {
			sent, ids[n.ID] = sent+1, true
			rig.Same(w.T, "notice", n.Type+" "+n.Task.Result(), "task."+string(status)+" "+t.Result())
		}
	}
	rig.Same(w.T, "notices with ids of their own", len(ids), 1)
	return sent
}

// effects returns the words that the work has added to the file "effects".
func (w *world) effects() []string {
	data, _ := os.ReadFile(filepath.Join(w.Dir, "effects")) // It may have added none.
	return strings.Fields(string(data))
}

func (w *world) did(words ...string) {
	w.T.Helper()
	rig.Same(w.T, "what the work did", strings.Join(w.effects(), " "), strings.Join(words, " "))
}

func (w *world) awaitEffects(n int) {
	w.T.Helper()
	rig.Eventually(w.T, "the work has run", func() bool { return len(w.effects()) >= n })
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
