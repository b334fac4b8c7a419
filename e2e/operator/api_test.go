package operator

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

type openAPI struct {
	OpenAPI string
	Paths   map[string]map[string]struct {
		OperationID, Summary string
		Parameters           []struct{ Name, In string }
		Responses            object
	}
	Components struct{ Schemas object }
}

func TestAPI_EveryRouteButHealthzNeedsTheToken(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := newCurl(r)
	routes := []string{
		"GET /openapi.json", "GET /openapi.yaml", "GET /", "GET /healthz/../v1/tasks", "GET /v1/tasks?token=" + c.Token,
	}
	for path, methods := range call[openAPI](c, "GET /openapi.json", "").Paths {
		for method := range methods {
			routes = append(routes, strings.ToUpper(method)+" "+strings.ReplaceAll(path, "{id}", "abcd1234"))
		}
	}
	if len(routes) < 30 {
		t.Fatalf("routes = %q", routes)
	}
	for _, route := range routes {
		for _, wrong := range []string{
			"", "Bearer", "Bearer wrong", "Bearer " + c.Token[1:], "Bearer " + c.Token + "x", "Basic " + c.Token,
			c.Token,
		} {
			if route != "GET /healthz" {
				c.refused(http.StatusUnauthorized, route, `{"command":["true"]}`, "Authorization", wrong)
				continue
			}
			status, answer := c.do(route, "", "Authorization", wrong)
			if status != http.StatusOK ||
				strings.TrimSpace(answer) != `{"ok":true}` {
				t.Errorf("/healthz: %d %s", status, answer)
			}
		}
	}
	made := list(r)
	if len(made) != 0 {
		t.Errorf("a refused request made %+v", made)
	}
}

func TestAPI_ItsOpenAPIDocumentHoldsTogether(t *testing.T) {
	t.Parallel()
	c := newCurl(rig.New(t))
	_, text := c.do("GET /openapi.json", "")
	doc, ids := rig.Decode[openAPI](t, text), map[string]bool{}
	if !strings.HasPrefix(doc.OpenAPI, "3.1") {
		t.Errorf("openapi = %q", doc.OpenAPI)
	}
	for _, ref := range regexp.MustCompile(`"\$ref":"([^"]*)"`).FindAllStringSubmatch(text, -1) {
		if doc.Components.Schemas[strings.TrimPrefix(ref[1], "#/components/schemas/")] == nil {
			t.Errorf("%s leads nowhere", ref[1])
		}
	}
	for path, methods := range doc.Paths {
		for method, op := range methods {
			declaresID := slices.Contains(op.Parameters, struct{ Name, In string }{"id", "path"})
			if op.OperationID == "" || ids[op.OperationID] || op.Summary == "" || op.Responses["200"] == nil ||
				op.Responses["default"] == nil ||
				declaresID != strings.Contains(path, "{id}") {
				t.Errorf("%s %s = %+v", method, path, op)
			}
			ids[op.OperationID] = true
		}
	}

	// What is sent is what the document promises.
	submitted := call[task.Task](c, "POST /v1/tasks", `{"command": ["true"]}`)
	flow := call[object](c, "POST /v1/flows", `{"goal": "ship", "controllerId": "me"}`)
	for name, answer := range map[string]object{
		"Task": call[object](c, "GET /v1/tasks/"+string(submitted.ID)+"/wait", ""), "Flow": flow,
		"Status": call[object](c, "GET /v1/status", ""), "Audit": call[object](c, "GET /v1/audit", ""),
		"Maintenance": call[object](c, "GET /v1/maintenance", ""), "TaskPage": call[object](c, "GET /v1/tasks", ""),
	} {
		schema := doc.Components.Schemas[name].(object)
		for key := range answer {
			if schema["properties"].(object)[key] == nil {
				t.Errorf("the schema %s lacks %s", name, key)
			}
		}
		for _, key := range schema["required"].([]any) {
			if _, ok := answer[key.(string)]; !ok {
				t.Errorf("a %s lacks %s", name, key)
			}
		}
	}
}

func TestAPI_RunsACommandFromAMinimalPost(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := newCurl(r)
	id := string(call[task.Task](c, "POST /v1/tasks",
		`{"command": ["printf 'one\\n\\033[31m\\377\\000\\n'; echo three >&2; `+untilOpened+`; echo four; exit 3"]}`).
		ID)
	const start, whole = "one\n\x1b[31m\xff\x00\nthree\n", "one\n\x1b[31m\xff\x00\nthree\nfour\n"

	following := c.open("GET /v1/tasks/"+id[:8]+"/logs?follow=true", "")
	defer following.Body.Close()
	lines, got := bufio.NewReader(following.Body), ""
	for err := error(nil); err == nil; {
		var next string
		next, err = lines.ReadString('\n')
		got += next
		if got == start {
			openGate(r) // So the start came while the command ran.
		}
	}
	kind := following.Header.Get("Content-Type")
	if got != whole || kind != "application/octet-stream" {
		t.Errorf("followed %q as %s", got, kind)
	}
	ended := call[task.Task](c, "GET /v1/tasks/"+id+"/wait", "")
	if ended.Status != task.Failed || *ended.ExitCode != 3 {
		t.Errorf("task = %+v", ended)
	}
	for query, want := range map[string]string{"": whole, "?tail=1": "four\n", "?tail=0": ""} {
		_, log := c.do("GET /v1/tasks/"+id+"/logs"+query, "")
		if log != want {
			t.Errorf("logs%s = %q", query, log)
		}
	}
}

func TestAPI_RefusesBadInputClearlyAndQuotesNoEnvironment(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := newCurl(r)
	const secret = "sample-secret-1"
	const env = `"env": ["API_KEY=` + secret + `"]`
	long := func(n int) string { return strings.Repeat("x", n) }
	remote := string(call[task.Task](c, "POST /v1/tasks/register", `{"task": "elsewhere"}`).ID)
	for _, bad := range []struct {
		status            int
		route, body, want string
	}{
		{400, "POST /v1/tasks", ``, "body is required"},
		{400, "POST /v1/tasks", `{` + env, "unexpected end"},
		{400, "POST /v1/tasks", `API_KEY=` + secret, "invalid character"},
		{400, "POST /v1/tasks", `[{` + env + `}]`, "expected object"},
		{400, "POST /v1/tasks", `{` + env + `}`, "nothing to run"},
		{400, "POST /v1/tasks", `{"command": "true", ` + env + `}`, "body.command: expected array"},
		{400, "POST /v1/tasks", `{"comand": ["true"], ` + env + `}`, "body.comand: unexpected property"},
		{
			400, "POST /v1/tasks", `{"command": ["true"], "env": {"API_KEY": "` + secret + `"}}`,
			"body.env: expected array",
		},
		{400, "POST /v1/tasks", `{"command": ["true"], "API_KEY=` + secret + `": 1}`, "unexpected property"},
		{400, "POST /v1/tasks", `{"command": ["true"], "` + long(1<<20) + `": 1}`, "unexpected property"},
		{400, "POST /v1/tasks", `{"command": ["true"], "env": ["API_KEY=` + secret + `\u0000"]}`, "NUL"},
		{
			400, "POST /v1/tasks", `{"command": ["true"], "env": ["A=` + secret + long(2<<20) + `"]}`,
			"over the limit of 2.0 MiB",
		},
		{
			400, "POST /v1/tasks", `{"command": ["true"], "label": "` + long(2000) + `", ` + env + `}`,
			"the label is 2000 bytes",
		},
		{400, "POST /v1/tasks", `{"command": ["true"], "cwd": "here", ` + env + `}`, "absolute path"},
		{400, "POST /v1/tasks", `{"command": ["true"], "timeoutMs": -1}`, "the timeout"},
		{400, "POST /v1/tasks", `{"command": ["true"], "taskId": "../x"}`, "UUID"},
		{
			400, "POST /v1/tasks", `{"command": ["true"], "webhook": "ftp://me:` + secret + `@127.0.0.1"}`,
			"not an HTTP address",
		},
		{413, "POST /v1/tasks", `{"label": "` + long(16<<20) + `"}`, "over the limit of 16 MiB"},
		{400, "POST /v1/tasks/register", `{"task": " "}`, "text is empty"},
		{400, "POST /v1/tasks/register", `{"task": "x", "leaseMs": 5}`, "from 100 ms to 30 days"},
		{400, "POST /v1/tasks/register", `{"task": "x", "runtime": "mine"}`, "subagent, acp, cli or cron"},
		{400, "POST /v1/tasks/" + remote + "/end", ``, "the status is missing"},
		{400, "POST /v1/tasks/" + remote + "/end", `{"status": "lost"}`, `not "lost"`},
		{400, "GET /v1/tasks/" + remote + "/logs", ``, "has no log"},
		{400, "POST /v1/flows", `{"goal": " ", "controllerId": "me"}`, "needs a goal"},
		{400, "GET /v1/tasks?limit=many", ``, "query.limit"},
		{400, "GET /v1/tasks?limit=5000", ``, "from 1 to 1000"},
		{400, "GET /v1/tasks?cursor=x", ``, "the cursor"},
		{400, "GET /v1/tasks?stauts=lost", ``, "query.stauts"},
		{400, "GET /v1/audit?limit=0", ``, "positive"},
		{400, "GET /v1/audit?severity=fatal", ``, "warn or error"},
		{400, "GET /v1/events?after=x", ``, "an event id"},
		{404, "GET /v1/events?task=nothing", ``, "no task matches"},
		{404, "GET /v1/tasks/nothing/logs", ``, "no task matches"},
		{404, "GET /v2/tasks", ``, "no such route"},
		{405, "GET /v1/tasks/" + remote + "/cancel", ``, "takes POST"},
		{405, "DELETE /v1/tasks", ``, "takes GET or POST"},
	} {
		message := c.refused(bad.status, bad.route, bad.body)
		if !strings.Contains(message, bad.want) || strings.Contains(message, secret) || len(message) > 400 {
			t.Errorf("%s %.80s: %.400s; want %q", bad.route, bad.body, message, bad.want)
		}
	}
	tasks := list(r)
	if len(tasks) != 1 || tasks[0].Status != task.Running {
		t.Errorf("tasks = %+v", tasks)
	}
}

func TestAPI_PagesThroughTasksAndFlows(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c, ctx := r.Client(), t.Context()
	var want, viaTasks, viaFlows []task.ID
	for range 5 {
		want = slices.Insert(want, 0, must(c.Register(ctx, api.Register{Text: "review", Runtime: task.Subagent})).ID)
	}
	for q := (api.TaskQuery{Limit: 2}); q.Cursor != "" || viaTasks == nil; {
		page := must(c.Tasks(ctx, q))
		for _, one := range page.Tasks {
			viaTasks = append(viaTasks, one.ID)
		}
		q.Cursor = page.NextCursor
	}
	for q := (api.FlowQuery{Limit: 2}); q.Cursor != "" || viaFlows == nil; {
		page := must(c.Flows(ctx, q))
		for _, one := range page.Flows {
			viaFlows = append(viaFlows, one.Tasks[0].ID)
		}
		q.Cursor = page.NextCursor
	}
	// Flows of the same millisecond are in the order of their ids.
	if !slices.Equal(viaTasks, want) ||
		!slices.Equal(slices.Sorted(slices.Values(viaFlows)), slices.Sorted(slices.Values(want))) {
		t.Errorf("tasks %v and flows %v, want %v", viaTasks, viaFlows, want)
	}
}

// eventIDs reads a stream of events up to the one with the id last.
func eventIDs(c curl, route string, last int64, header ...string) (ids []int64) {
	response := c.open(route, "", header...)
	defer response.Body.Close()
	var id int64
	for lines := bufio.NewScanner(response.Body); !slices.Contains(ids, last) && lines.Scan(); {
		field, value, _ := strings.Cut(lines.Text(), ": ")
		switch field {
		case "id":
			id = must(strconv.ParseInt(value, 10, 64))
		case "data":
			e := rig.Decode[task.Event](c.t, value)
			if e.ID != id {
				c.t.Errorf("event %d came under the id %d", e.ID, id)
			}
			ids = append(ids, id)
		}
	}
	return ids
}

func TestEvents_ResumeFromLastEventID(t *testing.T) {
	t.Parallel()
	c := newCurl(rig.New(t))
	for _, run := range []string{"a", "b"} {
		call[task.Task](c, "POST /v1/tasks/register", `{"task": "work", "runId": "`+run+`"}`) // Two events each.
	}
	call[task.Task](c, "POST /v1/tasks/a/end", `{"status": "succeeded"}`)
	for _, stream := range []struct {
		query, lastEventID string
		want               []int64
	}{
		{"?after=0", "", []int64{1, 2, 3, 4, 5}},
		{"", "2", []int64{3, 4, 5}},
		{"?after=0", "4", []int64{5}},
		{"?task=a", "1", []int64{2, 5}},
	} {
		got := eventIDs(c, "GET /v1/events"+stream.query, 5, "Last-Event-ID", stream.lastEventID)
		if !slices.Equal(got, stream.want) {
			t.Errorf("%+v gave %v", stream, got)
		}
	}
}

func TestEvents_TheClientMissesAndRepeatsNothingAcrossCrashes(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c, restart := located(r)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	id := string(must(c.Register(ctx, api.Register{Text: "count"})).ID)

	var streamed []task.Event
	ended, done := errors.New("the task has ended"), make(chan error, 1)
	go func() {
		done <- c.Events(ctx, api.EventQuery{After: new(int64(0))}, func(e task.Event) error {
			streamed = append(streamed, e)
			if e.Kind == task.EventEnded {
				return ended
			}
			return nil
		})
	}()
	for i := range 30 {
		must(c.Report(ctx, id, api.Report{Progress: fmt.Sprint("step ", i)}))
		if i%10 == 9 {
			restart()
		}
	}
	must(c.End(ctx, id, api.End{Status: task.Succeeded}))
	if err := <-done; !errors.Is(err, ended) {
		t.Fatal(err)
	}
	history := must(c.History(ctx, id)).Events
	if len(history) != 33 || !reflect.DeepEqual(streamed, history) {
		t.Errorf("streamed %+v\nhistory %+v", streamed, history)
	}
}
