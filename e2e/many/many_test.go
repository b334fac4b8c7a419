package many_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestFiltersSelectTheSameHereAndThroughTheAPI(t *testing.T) {
	w := newWorld(t)
	w.Run("queues", "set", "disk", "--max", "1")
	backup := w.ended("echo no space left; exit 1", "--label", "Backup", "--queue", "disk")
	build := w.ended("true", "--label", "build")
	between := w.Show(build).EndedAt.Time().In(time.FixedZone("", 9*3600)).Format("2006-01-02 15:04:05.000")

	endpoint := w.Endpoint()
	elsewhere := world{rig.New(t)}
	elsewhere.Env = append(elsewhere.Env, "ERRAND_URL="+endpoint.URL, "ERRAND_TOKEN="+endpoint.Token)
	for _, shell := range []world{w, elsewhere} {
		shell.Env = append(shell.Env, "TZ=Asia/Tokyo")
		rig.Same(t, "--queue", shell.listed("--queue", "Disk"), []string{backup})
		rig.Same(t, "--label", shell.listed("--label", " backup"), []string{backup})
		rig.Same(t, "--search", shell.listed("--search", "SPACE no"), []string{backup})
		rig.Same(t, "--since a period", shell.listed("--since", "1d"), []string{backup, build})
		rig.Same(t, "--since a local time", shell.listed("--since", between), []string{build})
		rig.Same(t, "--until", shell.listed("--until", between), []string{backup})
	}
	w.fails("ls --since 1h --until 2h", "is later than")
}

func TestNoSelectionNeverMeansAll(t *testing.T) {
	w := newWorld(t)
	id := w.ended("false")
	for _, verb := range []string{"cancel", "rerun", "wait", "rm"} {
		w.fails(verb, "needs one or more task ids, or a filter")
		w.fails(verb+" --limit 5", "needs one or more task ids, or a filter")
		w.fails(verb+" --status failed --label=", "it is empty")
		w.fails(verb+" --status failed "+id, "not both")
	}
	endpoint := w.Endpoint()
	for _, route := range []string{"cancel", "rerun", "wait", "remove"} {
		for _, body := range []string{`{}`, `{"ids":[],"filter":{"limit":5}}`, `{"filter":{"search":" "}}`} {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodPost,
				endpoint.URL+"/v1/tasks/"+route, strings.NewReader(body))
			must(t, err)
			request.Header.Set("Authorization", "Bearer "+endpoint.Token)
			response, err := http.DefaultClient.Do(request)
			must(t, err)
			must(t, response.Body.Close())
			rig.Same(t, route+" "+body, response.StatusCode, http.StatusBadRequest)
		}
	}
	rig.Same(t, "tasks", w.listed(), []string{id})
}

func TestAFailureIsAnIssueUntilItIsRerunOrDismissed(t *testing.T) {
	w := newWorld(t)
	first, second := w.ended(failsUntilMended, "--label", "Convert"), w.ended(failsUntilMended, "--label", "Convert")
	other := w.ended("false")
	w.wantIssues(3)
	w.fails("wait --label convert")
	w.Run("tasks", "dismiss", other)
	w.wantIssues(2)

	w.mend()
	reruns := strings.Fields(w.Run("rerun", "--status", "failed", "--since", "1d", "--label", "convert"))
	rig.Same(t, "reruns", reruns, []string{string(w.Show(first).RerunAs), string(w.Show(second).RerunAs)})
	rig.Same(t, "the label", w.Show(reruns[0]).Label, "Convert")
	rig.Same(t, "lines of wait", strings.Count(w.Run("wait", "--label", "convert"), "succeeded"), 2)
	rig.Same(t, "a second rerun", w.Run("rerun", "--status", "failed", "--label", "convert"), "")
	rig.Has(t, w.Run("status"), "no issues", "5 tracked")
	rig.Has(t, w.Run("ls"), "rerun as "+reruns[0][:8]+"; exit 1", "dismissed; exit 1")

	again := strings.Fields(w.Run("rerun", first, second, "--label", "by hand"))
	rig.Same(t, "reruns by id", w.listed("--label", "by hand"), again)
}

func TestRerunsKeepTheirOrderAndDoNothingTwice(t *testing.T) {
	w := newWorld(t)
	build := w.ended(failsUntilMended)
	deploy := w.ended("true", "--after", build)
	parent := w.ended(w.Command().Path+" run --wait --label family -- sh -c 'echo x >> ran; "+failsUntilMended+"'",
		"--label", "family")
	w.mend()
	reruns := strings.Fields(w.Run("rerun", deploy, build))
	rig.Same(t, "the follower", w.Wait(reruns[0]).Status, task.Succeeded)

	rig.Has(t, w.Run("rerun", "--status", "failed", "--wait"), w.Show(parent).RerunAs.Short())
	ran, err := os.ReadFile(filepath.Join(w.Dir, "ran"))
	must(t, err)
	rig.Same(t, "runs of the child", string(ran), "x\nx\n")
	w.wantIssues(0)
}

func TestARepeatedRequestChangesNothingMore(t *testing.T) {
	w := newWorld(t)
	ctx, c := t.Context(), w.Client()
	failures := api.Selection{Filter: api.TaskQuery{Status: task.Failed}}
	cancel := api.CancelMany{Filter: api.TaskQuery{Label: "long"}, RequestID: uuid.NewString()}
	rerun := api.RerunMany{Selection: failures, RequestID: uuid.NewString()}
	remove := api.RemoveMany{Selection: failures, RequestID: uuid.NewString()}
	send := func() (ids []task.ID) {
		cancelled, err := c.CancelMany(ctx, cancel)
		must(t, err)
		reruns, err := c.RerunMany(ctx, rerun)
		must(t, err)
		for _, result := range reruns.Results {
			_, _ = c.Wait(ctx, string(result.Task.ID)) // The second time, it has been removed.
			ids = append(ids, result.Task.ID)
		}
		removed, err := c.RemoveMany(ctx, remove)
		must(t, err)
		for _, result := range removed.Results {
			rig.Same(t, "a removal's error", result.Error, nil)
			ids = append(ids, result.TaskID)
		}
		for _, result := range cancelled.Results {
			ids = append(ids, result.Cancelling.Task.ID)
		}
		return ids
	}
	long := w.run(forever, "--label", "long")
	w.ended("false")
	answer := send()
	rig.Same(t, "ids in the answers", len(answer), 4)
	rig.Same(t, "the cancelled task", w.Wait(long).Status, task.Cancelled)

	later := []string{long, w.run(forever, "--label", "long"), w.ended("false")}
	w.KillGateway()
	w.Run("gateway", "start")
	c = w.Client()
	rig.Same(t, "the second answers", send(), answer)
	rig.Same(t, "tasks", w.listed(), later)
	rig.Same(t, "the cancel of the later task", w.Show(later[1]).CancelRequestedAt, 0)

	_, err := c.RemoveMany(ctx, api.RemoveMany{Selection: failures, RequestID: cancel.RequestID})
	rig.Same(t, "another request with the id is refused", api.HasCode(err, api.CodeConflict), true)
}

func TestCancelByFilterStartsNoneOfTheQueued(t *testing.T) {
	w := newWorld(t)
	w.Run("queues", "set", "one", "--max", "1")
	done, other := w.ended("true", "--queue", "one"), w.run(forever)
	w.untilRunning(w.run(forever, "--queue", "one"))
	queued := w.run(forever, "--queue", "one")
	rig.Same(t, "a wait that runs out", w.Try("wait", "--queue", "one", "--timeout", "50ms").Code, 124)
	rig.Same(t, "lines", strings.Count(w.Run("cancel", "--queue", "one"), "Cancelled"), 2)

	list, err := w.Client().WaitMany(t.Context(), api.Selection{IDs: []string{done, queued}})
	must(t, err)
	rig.Same(t, "statuses", []task.Status{list.Tasks[0].Status, list.Tasks[1].Status},
		[]task.Status{task.Succeeded, task.Cancelled})
	rig.Same(t, "the start of the queued task", list.Tasks[1].StartedAt, 0)
	rig.Same(t, "the cancel of another task", w.Show(other).CancelRequestedAt, 0)
}

func TestRemoveDeletesFilesAndSparesWhatIsActiveOrNeeded(t *testing.T) {
	w := newWorld(t)
	done, needed, active := w.ended("echo done"), w.ended("echo input"), w.run(forever)
	follower := w.run("true", "--after", needed+","+active)
	w.fails("rm "+active+" "+needed, active[:8]+" is still", needed[:8]+" is needed by task "+follower[:8])
	result := w.keeps("rm --since 1h", "kept 3 tasks")
	rig.Same(t, "output", result.Stdout, "Removed task "+done[:8]+".\n")
	rig.Same(t, "tasks", w.listed(), []string{needed, active, follower})
	rig.Same(t, "the needed log", w.Run("logs", needed), "input\n")
	_, err := os.Stat(filepath.Dir(string(w.RunDir(done, 1))))
	rig.Same(t, "its directory is gone", os.IsNotExist(err), true)
	w.fails("rm "+done, "no task matches")
}

func TestAFlowIsResumedAndRemovedAsAWhole(t *testing.T) {
	w := newWorld(t)
	w.write("f.toml", `step = [{id = "a", run = "true"}, {id = "b", run = "`+failsUntilMended+`", needs = ["a"]}]`)
	first := w.Start("flow", "run", "f.toml")
	w.Wait(first)
	w.keeps("rm --status succeeded", "kept 1 task", "is a step of flow "+first[:8])
	w.mend()
	second := w.Start("flow", "resume", first)
	rig.Same(t, "the resumed flow", w.Wait(second).Status, task.Succeeded)
	w.wantIssues(0)

	rig.Has(t, w.Run("rm", first), "Removed 2 tasks.")
	rig.Same(t, "the second flow, its step and the one that it reused", len(w.listed()), 3)
	w.Run("rm", "--status", "succeeded")
	rig.Same(t, "what is left", w.Run("flow")+w.Run("ls", "--since", "1d"), "No flows.\nNo tasks match.\n")
}

func TestAFlowThatAFilterCancelsStillCleansUp(t *testing.T) {
	w := newWorld(t)
	w.write("f.toml", `step = [{id = "a", run = "`+forever+`"},
		{id = "tidy", run = "touch tidied", needs = ["a"], when = "finally"}]`)
	flow := w.Start("flow", "run", "f.toml")
	w.Find("a step runs", func(t task.Task) bool { return t.IsStep() && t.Status == task.Running })
	w.Run("cancel", "--since", "1h")
	rig.Same(t, "the flow", w.Wait(flow).Status, task.Cancelled)
	_, err := os.Stat(filepath.Join(w.Dir, "tidied"))
	must(t, err)
}

func TestABatchStaysWhileItsTasksDo(t *testing.T) {
	w := newWorld(t)
	w.write("list", "list\nmended\nmissing\n")
	members := strings.Fields(w.Run("run", "--each", "list", "--label", "check", "--", "test", "-e", "{}"))
	batch := string(w.Wait(string(w.Show(members[0]).BatchID)).ID)
	w.wantIssues(2)
	w.Run("rm", members[2])
	w.mend()
	rig.Has(t, w.Run("rerun", "--status", "failed", "--wait"), "(check: mended) succeeded")
	w.Run("wait", "--label", "check")
	w.wantIssues(0)

	w.keeps("rm --status failed", "kept 1 task", "batch "+batch[:8])
	rig.Same(t, "the batch's tasks", w.listed("--batch", batch), members[:1])
	w.Run("rerun", members[0], "--wait") // It needs the environment that the batch keeps.
	rig.Has(t, w.Run("rm", batch), "Removed 2 tasks.")

	w.Run("run", "--each", "list", "--wait", "--", "true")
	rig.Has(t, w.Run("rm", "--search", "true", "--limit", "3"), "Removed 4 tasks.")
}

func TestDeletingARerunChangesNoOutcome(t *testing.T) {
	w := newWorld(t)
	w.write("list", "list\nmended\n")
	members := strings.Fields(w.Run("run", "--each", "list", "--label", "convert", "--", "test", "-e", "{}"))
	batch := string(w.Wait(string(w.Show(members[0]).BatchID)).ID)
	rerun := func(id string) string { return string(w.Wait(w.Start("rerun", id)).ID) }
	w.Run("rm", rerun(members[1]))
	w.fails("wait --label convert")

	between := rerun(members[1])
	w.mend()
	last := rerun(between)
	w.Run("rm", between)
	rig.Has(t, w.Run("wait", "--batch", batch), last[:8])

	w.Run("rm", "--status", "succeeded")
	w.Run("wait", "--label", "convert")
	rig.Has(t, w.Run("ls"), "rerun succeeded")
	rig.Lacks(t, w.Run("ls"), last[:8])
	rig.Same(t, "another rerun", w.Run("rerun", "--status", "failed"), "")
	w.wantIssues(0)
}
