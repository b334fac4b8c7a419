package cron_test

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestAWebhooksDeliveriesSurviveACrashAndRunInOrder(t *testing.T) {
	w := start(t)
	j := w.add("--name", "hook", "--on-webhook", "--retry", "1", "--check", "test -e tried || ! touch tried",
		"--command",
		`until test -e go; do sleep 0.05; done; cat "$ERRAND_PAYLOAD" >> got; rm "$ERRAND_PAYLOAD"`)
	rig.Same(t, "the URL", j.WebhookURL, w.Endpoint().URL+"/hooks/"+string(j.ID))
	first, status := w.Deliver(j, "1", "one\n")
	rig.Same(t, "status", status, http.StatusAccepted)
	last, _ := w.Deliver(j, "2", "two $(touch owned)\n")
	w.KillGateway()
	w.Run("gateway", "start")
	again, status := w.Deliver(j, "1", "one\n")
	rig.Same(t, "a repeat", []any{status, again.TaskID}, []any{http.StatusOK, first.TaskID})

	w.write("go", "")
	rig.Same(t, "the last run", w.Wait(string(last.TaskID)).Status, task.Succeeded)
	w.Wait(w.Start("tasks", "rerun", string(last.TaskID)))
	rig.Same(t, "bodies, with a retry and a rerun", w.lines("got"),
		[]string{"one", "one", "two $(touch owned)", "two $(touch owned)"})

	echo := w.add("--on-webhook", "--command", `cat "$ERRAND_PAYLOAD"`)
	echoed, _ := w.Deliver(echo, echo.WebhookSecret, "key="+echo.WebhookSecret)
	rig.Same(t, "a body that has the secret", w.Wait(string(echoed.TaskID)).Result(), "key=[secret]")
	rig.Lacks(t, w.Stored(), echo.WebhookSecret)

	_, status = w.Deliver(j, "3", strings.Repeat("x", api.MaxWebhookBody+1))
	rig.Same(t, "too large", status, http.StatusRequestEntityTooLarge)
	withToken := j
	withToken.WebhookSecret = w.Endpoint().Token
	_, status = w.Deliver(withToken, "4", "")
	rig.Same(t, "the gateway's token", status, http.StatusUnauthorized)
	stranger := rig.New(t)
	stranger.Env = append(stranger.Env, "ERRAND_URL="+w.Endpoint().URL, "ERRAND_TOKEN="+j.WebhookSecret)
	rig.Has(t, stranger.Try("cron", "list").Stderr, "token is missing, wrong or revoked")
	rig.Lacks(t, w.Run("cron", "get", "hook")+w.Stored(), j.WebhookSecret, "two $(touch owned)\n")

	cleared := rig.Decode[api.Job](t, w.Run("cron", "edit", "hook", "--clear-check", "--clear-retry", "--json"))
	rig.Same(t, "cleared", []any{cleared.Payload.Check, cleared.Payload.Retries}, []any{"", 0})
}

func TestADeliveryThatCouldNotRunCanBeSentAgain(t *testing.T) {
	w := start(t)
	const file = "[[step]]\nid = 'a'\nrun = 'cat $ERRAND_PAYLOAD >> got'\n" +
		"[[step]]\nid = 'b'\nneeds = ['a']\nrun = 'cat $ERRAND_PAYLOAD >> got; test -e mended'\n"
	w.write("f.toml", file)
	j := w.add("--on-webhook", "--flow", "f.toml")
	w.write("f.toml", "not a flow")
	_, status := w.Deliver(j, "1", "body\n")
	rig.Same(t, "status", status, http.StatusServiceUnavailable)

	w.write("f.toml", file)
	receipt, _ := w.Deliver(j, "1", "body\n")
	rig.Same(t, "the run", w.Wait(string(receipt.TaskID)).Status, task.Failed)
	w.write("mended", "")
	w.Run("tasks", "flow", "resume", string(receipt.TaskID), "--wait")
	rig.Same(t, "what the steps read", w.lines("got"), []string{"body", "body", "body"})
}

func TestAnImportedCrontabRunsAsInCron(t *testing.T) {
	w := start(t)
	w.write("home/.keep", "")
	w.write("tab", "HOME="+filepath.Join(w.Dir, "home")+"\nSHELL=/bin/bash\nAPI_TOKEN = 'hush hush hush'\n"+
		`@reboot (echo "$0 $API_TOKEN 100\%"; cat) >> out%first%second`+"\nnonsense\n")
	imported := w.Try("cron", "import", "tab")
	rig.Same(t, "exit code", imported.Code, 1)
	rig.Has(t, imported.Stdout+imported.Stderr, "Added 1 job, disabled", "line 5 not taken")
	rig.Has(t, w.Try("cron", "import", "tab").Stdout, "Added 0 jobs; 1 was imported before")
	rig.Has(t, w.Run("cron", "enable", "--all"), "It runs after each boot")

	w.Run("gateway", "stop")
	w.sql(`UPDATE cron_boots SET boot_id = 'an earlier one'`)
	w.Run("gateway", "start")
	rig.Same(t, "output", w.awaitLines("home/out", 3), []string{"/bin/bash hush hush hush 100%", "first", "second"})
	rig.Lacks(t, w.Stored(), "hush hush hush")
}

func TestAddingAJobSaysIfARebootWouldStopIt(t *testing.T) {
	w := start(t)
	add := func() string {
		result := w.Try("cron", "add", "--json", "--every", "1h", "--command", "true")
		if !json.Valid([]byte(result.Stdout)) {
			t.Fatalf("%+v", result)
		}
		return result.Stderr
	}
	w.Env = append(w.Env, "XDG_CONFIG_HOME="+filepath.Join(w.Dir, "config"))
	rig.Has(t, add(), "after a reboot", "errand gateway install")
	w.Run("gateway", "install")
	rig.Lacks(t, add(), "gateway install")

	unit := filepath.Join(w.Dir, "config/systemd/user/errand.service")
	if text, err := os.ReadFile(unit); err == nil { // launchd has no step of enabling.
		rig.Has(t, add(), "systemctl --user enable")
		w.write("config/systemd/user/default.target.wants/errand.service", string(text))
		rig.Lacks(t, add(), "systemctl")
	}
}
