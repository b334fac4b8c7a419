// Package fleet_test drives several gateways on one PostgreSQL ledger, through the built binary.
package fleet_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/pgserver"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // These tests mostly wait for leases.
	os.Exit(rig.Main(m))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fleet is some installations with one database and one working directory.
type fleet struct {
	t        *testing.T
	url, dir string
}

func newFleet(t *testing.T) fleet {
	t.Parallel()
	return fleet{t, ledgertest.EmptyPostgres(t), t.TempDir()}
}

// onOwnServer is newFleet with a server that the test may stop.
func onOwnServer(t *testing.T) (fleet, *pgserver.Server) {
	server, err := pgserver.New()
	if errors.Is(err, pgserver.ErrMissing) {
		need.Skip(t, err.Error())
	}
	must(t, err)
	t.Cleanup(server.Remove)
	return fleet{t, server.URL, t.TempDir()}, server
}

// A node that is to stay away has a short grace period. Each node is judged by its own.
const (
	patient = "[tasks]\nlost_after = '5m'\n"
	hasty   = "[tasks]\nlost_after = '4s'\n"
)

type node struct {
	*rig.Rig
	name string
}

// add returns a node that has not been started. settings follow its name in [gateway].
func (f fleet) add(name, settings string) node {
	n := node{rig.New(f.t), name}
	n.Database, n.Dir, n.Env = f.url, f.dir, append(n.Env, "WHERE="+name)
	n.configure(settings)
	return n
}

func (f fleet) start(name, settings string) node {
	n := f.add(name, settings)
	n.Run("gateway", "start")
	return n
}

// configure also gives all work on the node the variable WHERE, unless that has its caller's.
func (n node) configure(settings string) {
	const tasks = "[tasks]\n"
	if !strings.Contains(settings, tasks) {
		settings += "\n" + tasks
	}
	settings = strings.Replace(settings, tasks, tasks+"pass_env = ['WHERE']\n", 1)
	n.Config(fmt.Sprintf("[gateway]\nnode = %q\n%s", n.name, settings))
}

func (n node) sees(name string) (found task.Node) {
	n.T.Helper()
	for _, other := range rig.Decode[api.NodeList](n.T, n.Run("nodes", "--json")).Nodes {
		if other.Name == name {
			return other
		}
	}
	return found
}

func (n node) awaitDuty(duty string) {
	n.T.Helper()
	rig.Eventually(n.T, n.name+" has the duty "+duty, func() bool {
		return slices.Contains(n.sees(n.name).Duties, duty)
	})
}

// freeze stops the node's gateway, and returns what lets it go on.
func (n node) freeze() (thaw func()) {
	p, _ := proc.Find(n.Gateway().PID)
	must(n.T, p.Signal(syscall.SIGSTOP))
	return func() { must(n.T, p.Signal(syscall.SIGCONT)) }
}

func (n node) history(id string) string { return n.Run("tasks", "events", id) }

func (f fleet) touch(name string) {
	must(f.t, os.WriteFile(filepath.Join(f.dir, name), nil, 0o600))
}

// lines returns those of a file, which may not exist yet.
func (f fleet) lines(name string) []string {
	data, _ := os.ReadFile(filepath.Join(f.dir, name))
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
}

func (f fleet) awaitLines(name string, n int) {
	f.t.Helper()
	rig.Eventually(f.t, name+" has its lines", func() bool { return len(f.lines(name)) >= n })
}

// until is a shell line that waits for a file.
func until(file string) string { return "while [ ! -e " + file + " ]; do sleep 0.05; done" }

type notice struct {
	Data task.Task `json:"data"`

	uri    string
	header http.Header
	body   []byte
}

// receiver keeps the webhooks that it gets.
type receiver struct {
	url     string
	mu      sync.Mutex
	notices map[task.ID][]notice
}

func (f fleet) receiver() *receiver {
	r := &receiver{notices: map[task.ID][]notice{}}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		n := notice{uri: request.RequestURI, header: request.Header}
		n.body, _ = io.ReadAll(request.Body)
		if json.Unmarshal(n.body, &n) == nil { // Else its sender was killed.
			r.mu.Lock()
			defer r.mu.Unlock()
			r.notices[n.Data.ID] = append(r.notices[n.Data.ID], n)
		}
	}))
	f.t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *receiver) about(id task.ID) []notice {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.notices[id])
}

func (r *receiver) await(t *testing.T, id string) notice {
	t.Helper()
	rig.Eventually(t, "a notice arrives", func() bool { return len(r.about(task.ID(id))) > 0 })
	return r.about(task.ID(id))[0]
}

func (f fleet) sql(statement string) {
	_, err := ledgertest.Dial(f.t, f.url).ExecContext(f.t.Context(), statement)
	must(f.t, err)
}
