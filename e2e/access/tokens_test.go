package access_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/need"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

var update = flag.Bool("update", false, "rewrite docs/openapi.json")

// routes returns each route that the gateway describes, with the id of its operation.
func routes(t *testing.T, r *rig.Rig) map[string]string {
	gateway := r.Endpoint()
	document := rig.Decode[struct {
		Paths map[string]map[string]struct{ OperationID string }
	}](t, string(fetch(t, gateway.URL, "GET /openapi.json", gateway.Token)))
	all := map[string]string{}
	for path, methods := range document.Paths {
		for method, operation := range methods {
			all[strings.ToUpper(method)+" "+path] = operation.OperationID
		}
	}
	return all
}

func TestEachRouteRefusesATokenThatIsNotGoodEnough(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	url, tokens := r.Endpoint().URL, map[string]string{"no": "", "a wrong": "errand_wrong"}
	for name, scope := range map[string]string{
		"read":    "read",
		"report":  " Report",
		"admin":   "admin",
		"revoked": "admin",
	} {
		tokens[name] = r.Start("token", "create", name, "--scope", scope)
	}
	r.Run("token", "revoke", "revoked")

	all := routes(t, r)
	all["GET /openapi.json"] = ""
	delete(all, "GET /healthz")
	for route := range all {
		needs := "admin"
		switch {
		case slices.Contains([]string{
			"POST /v1/tasks/register", "POST /v1/tasks/{id}/report", "POST /v1/tasks/{id}/end",
		}, route):
			needs = "report"
		case strings.HasPrefix(route, "GET ") && route != "GET /v1/tokens",
			route == "POST /v1/tasks/find", route == "POST /v1/tasks/wait":
			needs = "read"
		}
		for name, token := range tokens {
			got := status(t, url, strings.NewReplacer("{id}", "absent", "{key}", "absent").Replace(route), token, "{}")
			refusal := map[string]int{"no": 401, "a wrong": 401, "revoked": 401, "read": 403, "report": 403}[name]
			if name == needs {
				refusal = 0
			}
			if refusal != 0 && got != refusal || refusal == 0 && (got == 401 || got == 403 || got >= 500) {
				t.Errorf("%s with %s token: got %d", route, name, got)
			}
		}
	}
	if len(all) < 50 {
		t.Errorf("only %d routes were tried", len(all))
	}

	r.Run("gateway", "stop")
	stored := r.Run("token", "list", "--json")
	for _, path := range must(filepath.Glob(r.Root + "/state/*")) {
		stored += string(must(os.ReadFile(path)))
	}
	if strings.Contains(stored+string(must(os.ReadFile(r.Root+"/gateway.log"))), tokens["admin"]) {
		t.Error("a token is stored as it is")
	}
}

func TestRevokingATokenEndsItsStreams(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	events := send(t, r.Endpoint().URL, "GET /v1/events", r.Start("token", "create", "watcher"), "")
	defer events.Body.Close()
	r.Run("token", "revoke", "watcher")
	id := r.Start("run", "--", "true")
	seen := must(io.ReadAll(events.Body))
	if bytes.Contains(seen, []byte(id)) {
		t.Errorf("the stream went on: %s", seen)
	}
	rig.Has(t, r.Run("token", "list"), "revoked")
}

func TestRevokingATokenSignsItsBrowsersOut(t *testing.T) {
	t.Parallel()
	r, far := rig.New(t), rig.New(t)
	url := r.Endpoint().URL
	far.Env = append(far.Env, "ERRAND_URL="+url,
		"ERRAND_TOKEN="+r.Start("token", "create", "laptop", "--scope", "admin"))
	browser := rig.SignIn(t, far.Start("ui", "--print")).Client()
	visit := func(address string, want int) {
		t.Helper()
		response, err := browser.Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)))
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("got %d, want %d", response.StatusCode, want)
		}
	}
	visit(url+"/ui/tasks", http.StatusOK)
	r.Run("token", "revoke", "laptop")
	visit(url+"/ui/tasks", http.StatusUnauthorized)
}

func TestTheCurlExampleReportsWork(t *testing.T) {
	t.Parallel()
	need.Program(t, "curl")
	need.Program(t, "jq")
	r := rig.New(t)
	env := append(slices.Clone(r.Env), "ERRAND_URL="+r.Endpoint().URL,
		"ERRAND_TOKEN="+r.Start("token", "create", "--scope", "report"), "REPORT_EVERY=0.05")
	report := func(command ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), "../../examples/report.sh", command...)
		cmd.Env = env
		return cmd
	}
	failing := report("sh", "-c", `exit 3 # "quoted"`)
	_ = failing.Run()
	got := r.Tasks()[0]
	if failing.ProcessState.ExitCode() != 3 || got.Status != task.Failed || *got.ExitCode != 3 {
		t.Errorf("it exited %d, and left %+v", failing.ProcessState.ExitCode(), got)
	}

	sleeping := report("sleep", "600")
	if err := sleeping.Start(); err != nil {
		t.Fatal(err)
	}
	id := string(r.Find("it is registered", func(t task.Task) bool { return t.Status == task.Running }).ID)
	r.Run("tasks", "cancel", id)
	_ = sleeping.Wait()
	if r.Show(id).Status != task.Cancelled {
		t.Errorf("after a cancel: %+v", r.Show(id))
	}
}

func TestTheCommittedOpenAPIDocumentIsTheGatewaysOwn(t *testing.T) {
	t.Parallel()
	const path = "../../docs/openapi.json"
	gateway := rig.New(t).Endpoint()
	var served bytes.Buffer
	if err := json.Indent(&served, fetch(t, gateway.URL, "GET /openapi.json", gateway.Token), "", " "); err != nil {
		t.Fatal(err)
	}
	// The version is that of the build.
	want := append(regexp.MustCompile(`(?m)^  "version": ".*"`).ReplaceAll(served.Bytes(), []byte(`  "version": "v1"`)),
		'\n')
	if *update {
		if err := os.WriteFile(path, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(must(os.ReadFile(path)), want) {
		t.Error("docs/openapi.json is out of date; run go test ./e2e/access -run OpenAPI -update")
	}
}
