package rig

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/task"
)

// Model starts a scripted model server, and returns it with the lines that make it the
// main agent's model. They end within [agents.main], so more of its keys can follow.
// The test fails if errand sends a request that the real API would refuse.
func (r *Rig) Model(api model.API, script func(
	fakemodel.Request,
) fakemodel.Reply, options ...fakemodel.Option) (*fakemodel.Server, string) {
	server := fakemodel.New(script, options...)
	r.T.Cleanup(func() {
		server.Close()
		for _, refusal := range server.Refusals() {
			r.T.Errorf("the model's API refused a request: %s", refusal)
		}
	})
	r.Setenv("TEST_MODEL_KEY", fakemodel.Key)
	return server, fmt.Sprintf("[providers.test]\napi = %q\nbase_url = %q\napi_key_env = \"TEST_MODEL_KEY\"\n"+
		"[agents.main]\nmodel = \"test/%s\"\n",
		api, server.URL(api), fakemodel.Model)
}

// Setenv adds a variable to errand.env.
func (r *Rig) Setenv(name, value string) {
	r.T.Helper()
	path := filepath.Join(r.Root, "errand.env")
	before, _ := os.ReadFile(path) // There may be none yet.
	if err := os.WriteFile(path, fmt.Appendf(before, "%s=%s\n", name, value), 0o600); err != nil {
		r.T.Fatal(err)
	}
}

// Tasks returns every task, newest first.
func (r *Rig) Tasks() []task.Task {
	r.T.Helper()
	return Decode[api.TaskPage](r.T, r.Run("tasks", "list", "--json")).Tasks
}

// Find returns the newest task that satisfies ok, once there is one.
func (r *Rig) Find(what string, ok func(task.Task) bool) (found task.Task) {
	r.T.Helper()
	Eventually(r.T, what, func() bool {
		for _, found = range r.Tasks() {
			if ok(found) {
				return true
			}
		}
		return false
	})
	return found
}

// Transcript returns a session as sessions show prints it.
func (r *Rig) Transcript(key string) api.Transcript {
	r.T.Helper()
	return Decode[api.Transcript](r.T, r.Run("sessions", "show", key, "--json"))
}
