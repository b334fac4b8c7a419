package access_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/rig"
)

const deployKey, databasePassword = "key-of-the-caller", "password-in-a-variable"

// withSecrets returns the same installation, as a shell that has secrets sees it.
func withSecrets(r *rig.Rig) *rig.Rig {
	return withEnv(r, "DEPLOY_KEY="+deployKey, "DATABASE_URL=postgres://app:"+databasePassword+"@db/shop")
}

func withEnv(r *rig.Rig, variables ...string) *rig.Rig {
	shell := *r
	shell.Env = slices.Concat(r.Env, variables)
	return &shell
}

func TestOnlyTheOwnerGetsALogsSecrets(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	gateway, readToken := r.Endpoint(), r.Start("token", "create", "--scope", "read")
	id := withSecrets(r).Start("run", "--",
		`echo $DEPLOY_KEY $DATABASE_URL https://me:typed@host; cat "$ERRAND_STATE_DIR/gateway.token"`)
	rig.Lacks(t, r.Wait(id).Text, "typed")
	printed := r.Wait(r.Start("run", "--", `printf 'at ftp:/%s\n' /me:printed@host; exit 1`))
	rig.Has(t, printed.Error, "at ftp://me:[secret]@host")
	raw := deployKey + " postgres://app:" + databasePassword + "@db/shop https://me:typed@host\n" + gateway.Token + "\n"
	const masked = "[secret] postgres://app:[secret]@db/shop https://me:[secret]@host\n[secret]\n"

	route := "GET /v1/tasks/" + id + "/logs"
	rig.Same(t, "for a read token", string(fetch(t, gateway.URL, route, readToken)), masked)
	rig.Same(t, "for an admin token", string(fetch(t, gateway.URL, route, gateway.Token)), masked)
	rig.Same(t, "raw, for an admin token", string(fetch(t, gateway.URL, route+"?raw=true", gateway.Token)), raw)
	for _, path := range []string{"?raw=true", "/stream?raw=true"} {
		rig.Same(t, "raw, for a read token", status(t, gateway.URL, route+path, readToken, ""), http.StatusForbidden)
	}

	rig.Same(t, "the owner's command", r.Run("tasks", "logs", id), raw)
	rig.Same(t, "the owner's command, following", r.Run("tasks", "logs", "-f", id), raw)
	far := withEnv(r, "ERRAND_URL="+gateway.URL, "ERRAND_TOKEN="+readToken)
	rig.Same(t, "a command with a read token", far.Run("tasks", "logs", id), masked)

	browser := rig.SignIn(t, r.Start("ui", "--print")).Client()
	rig.Same(t, "the UI's download", read(t, browser, gateway.URL+"/ui/tasks/"+id+"/log"), masked)

	for _, tool := range []string{"get_task", "get_logs"} {
		answer := callTool(t, gateway.URL, gateway.Token, tool, `{"taskId": "`+id+`"}`)
		rig.Has(t, answer, "postgres://app:[secret]@db/shop")
		rig.Lacks(t, answer, deployKey, databasePassword, gateway.Token)
	}
}

func read(t *testing.T, client *http.Client, address string) string {
	t.Helper()
	return answerTo(t, client, must(http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)))
}

func callTool(t *testing.T, url, token, tool, arguments string) string {
	t.Helper()
	body := `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "` + tool + `", "arguments": ` +
		arguments + `}}`
	req := must(http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/mcp", strings.NewReader(body)))
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Accept", "application/json, text/event-stream")
	return answerTo(t, http.DefaultClient, req)
}

func TestACodingAgentsTranscriptIsMasked(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Config("")
	id := withSecrets(r).Start("spawn", "--acp", "fake",
		"tool curl "+deployKey+"\nchunk "+deployKey[:9]+"\nchunk "+deployKey[9:])
	r.Wait(id)
	gateway := r.Endpoint()
	transcript := string(fetch(t, gateway.URL, "GET /v1/tasks/"+id+"/logs?transcript=true&tail=3", gateway.Token))
	rig.Has(t, transcript, `"text":"[secret]"`)
	rig.Lacks(t, transcript, deployKey[:9], deployKey[9:])
	rig.Lacks(t, string(fetch(t, gateway.URL, "GET /v1/tasks/"+id+"/logs", gateway.Token)), deployKey)
}

func TestALogWhoseSecretsCannotBeReadIsRefused(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	gateway := r.Endpoint()
	for _, damage := range []string{"echo { > private.json", "rm env"} {
		id := withSecrets(r).Start("run", "--",
			`echo $DEPLOY_KEY; cd "$ERRAND_STATE_DIR/runs/$ERRAND_TASK_ID"; `+damage)
		r.Wait(id)
		answer := string(fetch(t, gateway.URL, "GET /v1/tasks/"+id+"/logs", gateway.Token))
		rig.Has(t, answer, `"status":500`, "its output cannot be masked")
		rig.Same(t, "the owner's command", r.Run("tasks", "logs", id), deployKey+"\n")
	}
}

func TestATaskMasksTheSecretsThatItHasFromAnother(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Config("")
	gateway := r.Endpoint()
	r.Wait(withSecrets(r).Start("spawn", "--acp", "fake", "--session", "kept", "remember key "+deployKey))
	first := withSecrets(r).Start("run", "--", "echo key $DEPLOY_KEY")
	for _, id := range []string{
		r.Start("spawn", "--acp", "fake", "--session", "kept", "recall"),
		r.Start("run", "--after", first, "--", `cat "$ERRAND_RESULT_1"`),
	} {
		rig.Has(t, r.Wait(id).Result(), "key [secret]")
		rig.Has(t, r.Run("tasks", "logs", id), deployKey)
		rig.Lacks(t, string(fetch(t, gateway.URL, "GET /v1/tasks/"+id+"/logs", gateway.Token)), deployKey)
	}
}

func TestAResultWhoseSecretsCannotBeReadIsWithheld(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	id := withSecrets(r).Start("run", "--", `rm "$ERRAND_STATE_DIR/runs/$ERRAND_TASK_ID/env"; echo $DEPLOY_KEY; exit 3`)
	got := r.Wait(id)
	rig.Same(t, "exit code", got.ExitCode, new(3))
	rig.Has(t, got.Note, "cannot be masked")
	rig.Lacks(t, r.Run("tasks", "show", id, "--json"), deployKey)
}
