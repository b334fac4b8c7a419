package e2e

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestSecretsAndTheEnvironmentStayInTheRunDirectory(t *testing.T) {
	t.Parallel()
	const key, plain = "key-in-the-environment", "an-ordinary-variable"
	const password, query = "password-in-the-url", "token-in-the-query"
	s := newWorld(t, notifyToFile)
	caller, hooks := s.with("DEPLOY_KEY="+key, "ORDINARY="+plain), s.receiver()
	address := strings.Replace(hooks.url, "://", "://me:"+password+"@", 1) + "/hook?token=" + query

	command := caller.run("echo using "+key+"; exit 1", "--webhook", address, "--label", "with "+key, "--check",
		"echo "+key, "--retry", "1")
	agent := caller.spawn("ask use " + key + "\ntool curl " + key + "\nsay I used " + key)
	s.untilAsked(agent, "use [secret]")
	s.Run("tasks", "approve", agent)
	ids := []string{
		command, agent,
		caller.run("echo $DEPLOY_KEY"),
		caller.Start("run", "--", key),
		// These shells have nothing that marks the text as a secret.
		s.Start("tasks", "rerun", command),
	}
	ids = append(ids, s.Start("tasks", "rerun", ids[4]))

	endpoint := s.Endpoint()
	var seen strings.Builder
	for _, id := range ids {
		s.untilDelivered(id)
		for _, path := range []string{"", "/events"} {
			_, body := get(t, endpoint, "/v1/tasks/"+id+path)
			seen.WriteString(body)
		}
		for _, h := range hooks.about(id) {
			rig.Same(t, "the address that was posted to", h.uri, "/hook?token="+query)
			seen.WriteString(h.body)
		}
	}
	rig.Has(t, s.logs(ids[5]), "using "+key)
	secrets := []string{key, plain, password, query, endpoint.Token}
	rig.Lacks(t, seen.String()+s.read("notices"), secrets...)
	s.KillGateway() // It leaves the write-ahead log as it is.
	s.eachFile(filepath.Dir(s.ledgerPath()), func(_, content string) { rig.Lacks(t, content, secrets...) })
	s.eachFile(filepath.Join(s.Root, "gateway.log"), func(_, content string) { rig.Lacks(t, content, secrets...) })
}

func TestEnvironmentIsKeptUntilTheTaskIsPruned(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[tasks]", `retention = "1ms"`, `sweep_every = "1h"`).with("ORDINARY=an-ordinary-variable")
	holders := func() (paths []string) {
		s.eachFile(s.Root, func(path, content string) {
			if strings.Contains(content, "an-ordinary-variable") {
				paths = append(paths, path)
			}
		})
		return paths
	}
	id := s.run("true")
	s.ends(id, task.Succeeded)
	s.Run("gateway", "stop")
	rig.Same(t, "files with the variable", holders(), []string{filepath.Join(s.Root, "runs", id, "env.ended")})

	s.Run("tasks", "maintenance", "--apply")
	rig.Same(t, "files with the variable after pruning", holders(), nil)
}

func TestFilesAreForTheOwnerAlone(t *testing.T) {
	t.Parallel()
	s := newWorld(t)
	s.ends(s.spawn("say hello"), task.Succeeded)
	s.Run("gateway", "stop")
	must(t, filepath.Walk(s.Root, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode()&os.ModeSocket == 0 && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %s", path, info.Mode())
		}
		return err
	}))
}

func TestAgentGetsTheVariablesThatItsConfigPasses(t *testing.T) {
	t.Parallel()
	s := newWorld(t, "[acp.keyed]", `command = ["fakeagent"]`, `pass_env = ["MODEL_ACCESS"]`)
	must(t, os.WriteFile(filepath.Join(s.Root, "errand.env"), []byte("MODEL_ACCESS=from-the-env-file\n"), 0o600))
	s.ends(s.Start("spawn", "--acp", "keyed", "sh echo $MODEL_ACCESS > got\nsay done"), task.Succeeded)
	rig.Same(t, "the agent's variable", s.read("got"), "from-the-env-file\n")
	rig.Same(t, "a command's variable", s.Run("run", "--wait", "--", "echo [$MODEL_ACCESS]"), "[]\n")
}

func TestAMaskedCopyIsNeverRunOrPostedTo(t *testing.T) {
	t.Parallel()
	s := newWorld(t).with("MY_TOKEN=sample-secret-9")
	held := s.gate()
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("the masked address was used")
	}))
	defer receiver.Close()
	id := s.run(held.String()+"; echo sample-secret-9", "--webhook", strings.Replace(receiver.URL, "//", "//me:pw@", 1))
	s.Shim(id, 1)
	s.KillGateway()
	held.open()
	s.Until(id, "it has ended", func(got task.Task) bool { return got.Status.Terminal() })
	must(t, os.RemoveAll(string(s.RunDir(id, 1).Task())))

	s.refused([]string{"tasks", "rerun", id}, "were deleted")
	failed := s.Until(id, "delivery has failed", func(got task.Task) bool {
		return got.Delivery == task.DeliveryFailed
	})
	rig.Has(t, failed.DeliveryError, "were deleted")
	rig.Same(t, "a mask that was typed", s.Run("run", "--wait", "--", "echo", "[secret]"), "[secret]\n")
}
