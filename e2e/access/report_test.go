package access_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// reporter is a program that has a token with the scope report.
type reporter struct {
	t          *testing.T
	url, token string
}

func newReporter(t *testing.T, r *rig.Rig, flags ...string) reporter {
	return reporter{t, r.Endpoint().URL, r.Start(append([]string{"token", "create", "--scope", "report"}, flags...)...)}
}

// register registers a task with these further fields, which must be accepted.
func (p reporter) register(fields string) task.Task {
	p.t.Helper()
	response := send(p.t, p.url, "POST /v1/tasks/register", p.token, `{"task": "export", `+fields+`}`)
	defer response.Body.Close()
	body := string(must(io.ReadAll(response.Body)))
	if response.StatusCode != http.StatusOK {
		p.t.Fatalf("%s: %s", fields, body)
	}
	return rig.Decode[task.Task](p.t, body)
}

func (p reporter) isRefused(fields string) {
	p.t.Helper()
	rig.Same(p.t, fields, status(p.t, p.url, "POST /v1/tasks/register", p.token, `{"task": "export", `+fields+`}`),
		http.StatusForbidden)
}

func (p reporter) end(lookup string) int {
	p.t.Helper()
	return status(p.t, p.url, "POST /v1/tasks/"+lookup+"/end", p.token, `{"status": "succeeded"}`)
}

func TestAReportTokenReachesOnlyWhatItRegistered(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	mine, other := newReporter(t, r), newReporter(t, r)
	admin := reporter{t, mine.url, r.Endpoint().Token}
	for _, owner := range []reporter{other, admin} {
		id := string(owner.register(`"runId": "nightly"`).ID)
		for lookup, want := range map[string]int{
			id:        http.StatusForbidden,
			id[:1]:    http.StatusNotFound,
			"nightly": http.StatusNotFound,
		} {
			rig.Same(t, "the end of "+lookup, mine.end(lookup), want)
			rig.Same(t, "a report on "+lookup,
				status(t, mine.url, "POST /v1/tasks/"+lookup+"/report", mine.token, "{}"), want)
		}
		mine.isRefused(`"taskId": "` + id + `"`)
		rig.Same(t, "the other task", r.Show(id).Status, task.Running)
	}
	rig.Same(t, "the end of a command", mine.end(r.Start("run", "--", "sleep", "600")), http.StatusBadRequest)

	own := mine.register(`"runId": "nightly"`)
	rig.Same(t, "the end of its own task", mine.end("nightly"), http.StatusOK)
	rig.Same(t, "its own task", r.Show(string(own.ID)).Status, task.Succeeded)
}

func TestAReportByRunIDIsForTheOneActiveRun(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	admin := reporter{t, r.Endpoint().URL, r.Endpoint().Token}
	for range 2 {
		id := string(admin.register(`"runId": "nightly"`).ID)
		admin.end("nightly")
		rig.Same(t, "tonight's run", r.Show(id).Status, task.Succeeded)
	}
	admin.register(`"runId": "nightly"`)
	admin.register(`"runId": "nightly"`)
	rig.Same(t, "the end of one of two", admin.end("nightly"), http.StatusConflict)
}

func TestAReportTokenReachesNoAgentAndNoJob(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	p := newReporter(t, r)
	job := rig.Decode[api.Job](t, r.Run("cron", "add", "--every", "1d", "--json", "--command", "true"))
	p.isRefused(`"sessionKey": "main"`)
	p.isRefused(`"childSessionKey": " Agent:main:main"`)
	p.isRefused(fmt.Sprintf(`"runtime": "cron", "sourceId": %q`, job.ID))
}

func TestAReportTokensNamesAreItsOwn(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	mine, other := newReporter(t, r), newReporter(t, r)
	first := mine.register(`"key": "deploy", "runId": "run-of-tonight"`)
	rig.Same(t, "the same key again", mine.register(`"key": "deploy"`).ID, first.ID)
	if other.register(`"key": "deploy"`).ID == first.ID {
		t.Error("another token's key gave the same task")
	}
	rig.Same(t, "the owner's command with that key", r.Run("run", "--wait", "--key", "deploy", "--", "echo ran"),
		"ran\n")
	rig.Same(t, "a lookup by its run id", r.Show("run-of-tonight").ID, first.ID)

	id := r.Start("run", "--", "true")
	for _, field := range []string{"runId", "childSessionKey", "requester"} {
		mine.register(fmt.Sprintf(`%q: %q`, field, id[:8]))
		mine.register(fmt.Sprintf(`%q: %q`, field, id[:6]))
	}
	mine.isRefused(`"taskId": "` + id[:8] + `-0000-4000-8000-000000000000"`)
	rig.Same(t, "a lookup by the short id", string(r.Show(id[:8]).ID), id)
	rig.Has(t, r.Try("tasks", "show", id[:6]).Stderr, "give more of one of these", id)
}

func TestAReportTokenPostsOnlyWhereItsMakerAllowed(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Env = append(r.Env, "TELEGRAM_BOT_TOKEN=123:sample-token")
	posted := make(chan string, 10)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		posted <- req.RequestURI
	}))
	defer receiver.Close()
	chats := httptest.NewServer(http.NotFoundHandler())
	defer chats.Close()
	r.Config(fmt.Sprintf("[notify]\ncommand = ['true']\n[channels.telegram]\nbase_url = %q", chats.URL))
	hook := receiver.URL + "/hook?key=in-the-query"
	allowed := []string{
		`"webhook": "` + hook + `"`, `"channel": "telegram", "to": "42"`, `"useDefaultDestination": true`,
	}

	bare := newReporter(t, r)
	p := newReporter(t, r, "--post-to", hook, "--post-to", "Telegram:42", "--post-to", "default")
	for _, fields := range allowed {
		bare.isRefused(fields)
		p.register(fields)
	}
	p.isRefused(`"webhook": "` + receiver.URL + `/other", "useDefaultDestination": true`)
	p.isRefused(`"channel": "telegram", "to": "43"`)
	p.end(string(p.register(allowed[0]).ID))
	rig.Same(t, "what was posted to", rig.Receive(t, "the notice", posted), "/hook?key=in-the-query")

	listed := r.Run("token", "list", "--json")
	rig.Has(t, listed, "/hook?[secret]", "Telegram:42")
	rig.Lacks(t, listed, "in-the-query")
	rig.Has(t, r.Try("token", "create", "--scope", "report", "--post-to", "ops").Stderr, "telegram:12345")
	rig.Has(t, r.Try("token", "create", "--post-to", "default").Stderr, "scope report")
}
