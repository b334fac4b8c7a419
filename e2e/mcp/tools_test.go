package mcp_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func TestToolsHaveHintsAndSchemasThatStrictProvidersTake(t *testing.T) {
	overBoth(t, func(t *testing.T, _ *rig.Rig, s session) {
		list, err := s.ListTools(t.Context(), nil)
		if err != nil || len(list.Tools) != len(everyTool) {
			t.Fatalf("got %+v, %v", list, err)
		}
		for _, tool := range list.Tools {
			want, known := everyTool[tool.Name]
			hints := tool.Annotations
			if !known || hints.ReadOnlyHint != want.reads || *hints.DestructiveHint == want.reads {
				t.Errorf("%s has the hints %+v", tool.Name, hints)
			}
			for _, schema := range []any{tool.InputSchema, tool.OutputSchema} {
				data, _ := json.Marshal(schema)
				checkStrict(t, tool.Name, rig.Decode[*jsonschema.Schema](t, string(data)))
			}
		}
	})
}

func checkStrict(t *testing.T, path string, s *jsonschema.Schema) {
	t.Helper()
	if s == nil || s.Type == "" || s.Type == "object" && len(s.Properties) == 0 {
		t.Fatalf("%s lacks a single type, or properties: %+v", path, s)
	}
	if s.Type == "array" {
		checkStrict(t, path+"[]", s.Items)
	}
	for name, property := range s.Properties {
		checkStrict(t, path+"."+name, property)
	}
}

func TestACommandIsRunWaitedForListedAndCancelled(t *testing.T) {
	overBoth(t, func(t *testing.T, r *rig.Rig, s session) {
		got := s.call("list_tasks", nil)
		if got.Tasks == nil || len(got.Tasks) != 0 {
			t.Errorf("an empty ledger gave %+v", got)
		}
		first := s.call("run_command", args{"command": held, "key": "k"}).TaskID
		again := s.call("run_command", args{"command": held, "key": "k"})
		if again.TaskID != first || !again.Existing {
			t.Errorf("the same key gave %+v", again)
		}
		failed := s.call("run_command", args{
			"command":     "echo one; echo two >&2; exit 3",
			"label":       "doomed",
			"waitSeconds": 60,
		})
		if failed.Status != task.Failed || *failed.ExitCode != 3 || failed.Output != "one\ntwo\n" ||
			!strings.Contains(failed.Summary, "(doomed) failed") {
			t.Errorf("got %+v", failed)
		}
		both := []string{first[:8], failed.TaskID}
		ranOut := s.call("wait_tasks", args{"taskIds": both, "waitSeconds": 1})
		if ranOut.Done ||
			!ranOut.Tasks[0].Status.Active() {
			t.Errorf("a wait that ran out gave %+v", ranOut)
		}
		either := s.call("wait_tasks", args{"taskIds": both, "any": true})
		if !either.Done {
			t.Errorf("a wait for any gave %+v", either)
		}
		progress, finish := s.waiting(both...)
		if !strings.HasPrefix(progress, "1 of 2 have ended. Task "+first[:8]) {
			t.Errorf("the progress was %q", progress)
		}
		release(t, r)
		finished, refusal := finish()
		if !finished.Done || finished.Tasks[0].Result != "released" {
			t.Errorf("got %+v %s", finished, refusal)
		}

		page := s.call("list_tasks", args{"limit": 1})
		next := s.call("list_tasks", args{"cursor": page.NextCursor})
		if page.Tasks[0].TaskID != failed.TaskID || next.Tasks[0].TaskID != first {
			t.Errorf("the pages were %+v and %+v", page, next)
		}
		failures := s.call("list_tasks", args{"status": "failed"})
		if len(failures.Tasks) != 1 {
			t.Errorf("the failed tasks were %+v", failures)
		}

		long := s.call("run_command", args{"command": "sleep 600"}).TaskID
		cancelled := s.call("cancel_task", args{"taskId": long, "reason": "not needed"})
		if cancelled.Status != task.Cancelled ||
			r.Show(long).Error != "not needed" {
			t.Errorf("the cancel gave %+v", cancelled)
		}
		for command, want := range map[string]task.Status{
			"true;true": task.Succeeded,
			"exit":      task.Succeeded,
			"sleep 600": task.TimedOut,
		} {
			in := args{"command": command, "waitSeconds": 60}
			if want == task.TimedOut {
				in["timeout"] = "50ms"
			}
			got := s.call("run_command", in)
			if got.Status != want {
				t.Errorf("%s gave %+v", command, got)
			}
		}
	})
}

func TestAnswersAreBoundedAndPagesJoinUp(t *testing.T) {
	overBoth(t, func(t *testing.T, r *rig.Rig, s session) {
		noisy := s.call("run_command", args{"command": `seq 9000 | sed 's/^/ 語語/'`, "waitSeconds": 60})
		if len(noisy.Output) > 4<<10 || !strings.HasSuffix(noisy.Output, "語9000\n") {
			t.Errorf("the output was %q", noisy.Output)
		}
		got := s.call("get_logs", args{"taskId": noisy.TaskID, "tail": 1})
		if got.Text != " 語語9000\n" || got.Cut || got.Status != task.Succeeded {
			t.Errorf("the last line was %+v", got)
		}
		whole := r.Run("tasks", "logs", noisy.TaskID)
		longTail := s.call("get_logs", args{"taskId": noisy.TaskID, "tail": 9000})
		if !longTail.Cut || len(longTail.Text) > 16<<10 ||
			!strings.HasSuffix(whole, longTail.Text) {
			t.Errorf("a long tail gave %d bytes, cut %v", len(longTail.Text), longTail.Cut)
		}
		var joined string
		page := answer{More: true}
		for page.More && len(joined) <= len(whole) {
			page = s.call("get_logs", args{"taskId": noisy.TaskID, "fromStart": true, "cursor": page.NextCursor})
			joined += page.Text
			if len(page.Text) > 16<<10 {
				t.Errorf("a page has %d bytes", len(page.Text))
			}
		}
		if joined != whole {
			t.Errorf("the pages have %d bytes, and differ from the log of %d", len(joined), len(whole))
		}
		afterEnd := s.call("get_logs", args{"taskId": noisy.TaskID, "cursor": page.NextCursor})
		if afterEnd.Text != "" {
			t.Errorf("after the end came %q", afterEnd.Text)
		}

		wordy := s.call("spawn_agent", args{
			"acp":         "fake",
			"prompt":      "say " + strings.Repeat("word ", 8000),
			"waitSeconds": 60,
		})
		if !wordy.ResultCut || len(wordy.Result) > 16<<10 {
			t.Errorf("a long answer gave %d bytes, cut %v", len(wordy.Result), wordy.ResultCut)
		}
		for _, got := range s.call("wait_tasks", args{"taskIds": slices.Repeat([]string{wordy.TaskID}, 16)}).Tasks {
			if len(got.Result) > 1<<10 {
				t.Errorf("one of 16 results has %d bytes", len(got.Result))
			}
		}
	})
}

func TestABuiltInAgentAnswers(t *testing.T) {
	overBoth(t, func(t *testing.T, r *rig.Rig, s session) {
		_, config := r.Model(model.OpenAI, fakemodel.InOrder(fakemodel.Say("forty-two"), fakemodel.Say("by counting")))
		r.Config(config)
		got := s.call("spawn_agent", args{"prompt": "What is it?", "waitSeconds": 60})
		next := s.call("reply_task", args{"taskId": got.TaskID, "text": "Why?", "waitSeconds": 60})
		if next.Result != "by counting" || next.TaskID == got.TaskID {
			t.Errorf("the reply gave %+v", next)
		}
		log := s.call("get_logs", args{"taskId": got.TaskID, "fromStart": true})
		if got.Result != "forty-two" || !strings.Contains(log.Text, "forty-two") {
			t.Errorf("got %+v, with the log %+v", got, log)
		}
	})
}

func TestOnlyAPersonApproves(t *testing.T) {
	overBoth(t, func(t *testing.T, r *rig.Rig, s session) {
		const why = "cannot approve its own requests"
		for _, all := range []string{"all", " ALL "} {
			s.refuses("spawn_agent", args{"acp": "fake", "prompt": "ask rm", "approve": all}, why)
			s.refuses("schedule", args{"every": "1h", "acp": "fake", "prompt": "ask rm", "approve": all}, why)
			s.refuses("run_flow",
				args{
					"source": fmt.Sprintf(
						"goal = 'g'\n[[step]]\nid = 'a'\nacp = 'fake'\nprompt = 'ask rm'\napprove = %q", all),
				}, why)
		}
		tasks, jobs := r.Tasks(), s.call("schedule", args{"action": "list"}).Jobs
		if len(tasks)+len(jobs) != 0 {
			t.Fatalf("the refusals left %+v and %+v", tasks, jobs)
		}

		id := s.call("spawn_agent", args{"acp": "fake", "prompt": "ask rm"}).TaskID
		r.Until(id, "the agent asks", func(t task.Task) bool { return t.ApprovalID != "" })
		got := s.call("get_task", args{"taskId": id})
		if !strings.Contains(got.Approval, "errand tasks approve "+id[:8]) {
			t.Errorf("got %+v", got)
		}
		selfApproval := s.call("run_command",
			args{"command": "errand tasks approve " + id, "waitSeconds": 60})
		if !strings.Contains(selfApproval.Output,
			"a person must answer") {
			t.Errorf("approving through a command gave %+v", selfApproval)
		}
		r.Run("tasks", "approve", id)
		approved := s.call("wait_tasks", args{"taskIds": []string{id}})
		if approved.Tasks[0].Status != task.Succeeded {
			t.Errorf("got %+v", approved)
		}
	})
}

func TestAFlowShowsItsStepsAndWaitsForAPerson(t *testing.T) {
	overBoth(t, func(t *testing.T, r *rig.Rig, s session) {
		flow := s.call("run_flow", args{
			"source": "goal = 'ship'\n[[step]]\nid = 'ok'\napprove = 'Ship it?'\n[[step]]\nid = 'ship'\n" +
				"needs = ['ok']\nrun = 'echo $PWD$BELOW'\n[params]\nBELOW = ''",
			"params": []args{{"name": "BELOW", "value": "/given"}},
		})
		question := flow.Steps[0].TaskID
		r.Until(question, "the flow asks", func(t task.Task) bool { return t.ApprovalID != "" })
		asking := s.call("get_task", args{"taskId": flow.TaskID})
		if asking.Steps[0].Approval == "" ||
			asking.Steps[1].State != "pending" {
			t.Errorf("got %+v", asking)
		}
		r.Run("tasks", "approve", question)
		s.call("wait_tasks", args{"taskIds": []string{flow.TaskID}})
		got := s.call("get_task", args{"taskId": flow.TaskID})
		if got.Status != task.Succeeded || got.StepCounts != "2 steps: 2 succeeded" ||
			r.Show(got.Steps[1].TaskID).Result() != r.Dir+"/given" {
			t.Errorf("got %+v", got)
		}
	})
}

func TestJobsAreAddedRunListedAndRemoved(t *testing.T) {
	overBoth(t, func(t *testing.T, r *rig.Rig, s session) {
		s.call("schedule", args{"name": "hourly", "every": "1h", "command": "pwd"})
		s.call("schedule", args{
			"name":   "morning",
			"cron":   "0 7 * * *",
			"tz":     "Europe/Berlin",
			"acp":    "fake",
			"prompt": "say hello",
		})
		s.call("schedule", args{"name": "later", "at": "2099-01-31T09:00", "command": "true"})
		jobs := s.call("schedule", args{"action": "list"}).Jobs
		if len(jobs) != 3 || jobs[0].Schedule != "every 1h" || jobs[1].Schedule != "0 7 * * * (Europe/Berlin)" ||
			jobs[2].NextRunAt != "2099-01-31T09:00:00Z" {
			t.Fatalf("got %+v", jobs)
		}
		for name, want := range map[string]string{"hourly": r.Dir, "morning": "hello"} {
			run := rig.Decode[answer](t, r.Run("cron", "run", name, "--json"))
			got := s.call("wait_tasks", args{"taskIds": []string{run.TaskID}})
			if got.Tasks[0].Result != want {
				t.Errorf("%s gave %+v", name, got)
			}
		}
		s.call("schedule", args{"action": "remove", "jobId": "hourly"})
		jobs = s.call("schedule", args{"action": "list"}).Jobs
		if len(jobs) != 2 {
			t.Errorf("after removing one there are %+v", jobs)
		}
	})
}

func TestBadInputIsExplainedAndStartsNothing(t *testing.T) {
	overBoth(t, func(t *testing.T, r *rig.Rig, s session) {
		s.refuses("run_command", nil, "command")
		s.refuses("run_command", args{"command": " "}, "the command is empty")
		s.refuses("run_command", args{"command": "true", "timeuot": "1s"}, "timeuot")
		s.refuses("run_command", args{"command": "true", "timeout": "5"}, "lacks a unit")
		s.refuses("run_command", args{"command": "true", "waitSeconds": 4000}, "from 1 to 3600")
		s.refuses("spawn_agent", args{"acp": "nobody", "prompt": "x"}, "nobody")
		s.refuses("list_tasks", args{"limit": 51}, "from 1 to 50")
		s.refuses("get_task", args{"taskId": "feedface"}, "feedface")
		s.refuses("wait_tasks", args{"taskIds": []string{}}, "from 1 to 50 ids")
		s.refuses("get_logs", args{"taskId": "feedface", "cursor": "1+x"}, "pass nextCursor as it is")
		s.refuses("schedule", args{"every": "1h", "at": "5m", "command": "true"}, "one schedule")
		s.refuses("schedule", args{"every": "1h"}, "give command or prompt")
		s.refuses("schedule", args{"action": "remove"}, "give jobId")
		s.refuses("run_flow", args{"source": "goal = 'g'\n[[step]]\nid = 'a'\nrnu = 'x'"}, "rnu")
		tasks := r.Tasks()
		if len(tasks) != 0 {
			t.Errorf("the refusals left %+v", tasks)
		}
	})
}
