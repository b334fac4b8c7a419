package importer

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/flow"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// rule is a change to a sound row, and what the import makes of it.
type rule struct {
	name, before, set string
	want              string   // JSON that the record covers
	notes             []string // a part of each note
}

func (r rule) check(t *testing.T, counts Counts, record any, notes []string) {
	t.Helper()
	covers(t, "", asJSON(record), decode([]byte(strings.ReplaceAll(r.want, "ABSENT", `"`+absent+`"`))))
	mentions(t, strings.Join(notes, "\n"), r.notes...)
	if len(notes) != len(r.notes) || counts != (Counts{Imported: 1, Repaired: min(len(notes), 1)}) {
		t.Errorf("counts = %+v, notes = %q", counts, notes)
	}
}

func testTaskRules(t *testing.T, rules []rule) {
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			l := newLedger(t, now)
			path := newSource(t, r.before, `INSERT INTO task_runs (task_id) VALUES ('t'); UPDATE task_runs SET `+r.set)
			report := importAll(t, l, path)
			notes := history(t, l, "t")
			mentions(t, notes[0], "from OpenClaw", sharedFile)
			r.check(t, report.Tasks, must(l.Task(t.Context(), "t")), notes[1:])
		})
	}
}

func TestTasks_Times(t *testing.T) {
	t.Parallel()
	testTaskRules(t, []rule{
		{"in order", "", `status = 'failed', started_at = 110, ended_at = 120, last_event_at = 130`,
			`{"createdAt": 100, "startedAt": 110, "endedAt": 120, "lastEventAt": 130}`, nil},
		{"the earliest is the creation", "", `started_at = 90, last_event_at = 80`,
			`{"createdAt": 80, "startedAt": 90, "lastEventAt": 90, "endedAt": ABSENT}`,
			[]string{"created_at was 100", "last_event_at was 80"}},
		{"the end is raised to the start", "", `status = 'failed', started_at = 150, ended_at = 50, last_event_at = 60`,
			`{"createdAt": 50, "endedAt": 150, "lastEventAt": 150}`,
			[]string{"created_at was 100", "ended_at was 50", "last_event_at was 60"}},
		{
			"no end takes the last event", "", `status = 'lost', last_event_at = 140`, `{"endedAt": 140}`,
			[]string{"ended_at was not set"},
		},
		{"no end takes the stored creation", "", `status = 'failed', started_at = 70`,
			`{"createdAt": 70, "endedAt": 100, "lastEventAt": ABSENT}`,
			[]string{"created_at was 100", "ended_at was not set"}},
		{"an active task keeps its end", "", `ended_at = 130, last_event_at = 120`,
			`{"status": "running", "endedAt": 130, "lastEventAt": 130}`, []string{"last_event_at was 120"}},
		{"an unknown status gets no end", "", `status = 'paused'`, `{"status": "paused", "endedAt": ABSENT}`, nil},
		{
			"zero is a time", "", `started_at = 0`, `{"createdAt": 0}`,
			[]string{"created_at was 100", "started_at was 0"},
		},
		{"other types", "", `started_at = 110.5, ended_at = 'soon', cleanup_after = 1e300`,
			`{"startedAt": 110, "endedAt": ABSENT, "cleanupAfter": ABSENT}`,
			[]string{"110.5", "`soon`", "cleanup_after was 1000"}},
	})
}

func TestTasks_Values(t *testing.T) {
	t.Parallel()
	testTaskRules(t, []rule{
		{
			"empty text", "",
			`label = '', error = '', terminal_summary = '', terminal_outcome = '', detail_json = ' ', ` +
				`tool_use_count = 0`,
			`{"label": ABSENT, "error": ABSENT, "terminalSummary": "", "terminalOutcome": ABSENT, "detail": ABSENT, ` +
				`"toolUseCount": 0}`, nil,
		},
		{"raw text", "", `task = ' ' || char(27) || '[31mred' || char(10)`, `{"task": " \u001b[31mred\n"}`, nil},
		{"text that cannot be stored", "", `label = CAST(x'6100ff' AS TEXT), error = x'6869', run_id = 7`,
			`{"label": "a\ufffd\ufffd", "error": "hi", "runId": "7"}`, []string{`label was "a\x00\xff"`}},
		{"null detail", "", `detail_json = 'null'`, `{"detail": null}`, nil},
		{"broken detail", "", `detail_json = '{"a":'`, `{"detail": ABSENT}`, []string{"detail_json was `{\"a\":`"}},
		{
			"system scope", "", `scope_kind = 'system', owner_key = ''`, `{"requesterSessionKey": "", "ownerKey": ""}`,
			[]string{"was `me`"},
		},
		{
			"padded requester", "", `requester_session_key = ' you '`, `{"requesterSessionKey": "you"}`,
			[]string{"was ` you `"},
		},
		{
			"no requester", "", `requester_session_key = NULL`, `{"requesterSessionKey": "me"}`,
			[]string{"requester_session_key was not set"},
		},
		{
			"not-requested", "", `delivery_status = 'not-requested'`, `{"deliveryStatus": "not_applicable"}`,
			[]string{"`not-requested`"},
		},
		{
			"half an execution owner", "",
			`execution_owner_host = 'h', execution_owner_pid = 0, execution_owner_start_identity = 4`,
			`{"executionOwner": ABSENT}`, []string{"host was `h`", "pid was 0", "identity was 4"},
		},
		{
			"unknown columns",
			`ALTER TABLE task_runs ADD "odd ""one"""; ALTER TABLE task_runs ADD due DATETIME; ` +
				`ALTER TABLE task_runs ADD spare`,
			`"odd ""one""" = x'00ff', due = '2027-01-02 03:04:05'`, `{}`,
			[]string{`odd "one" was x'00ff'`, "due was `2027-01-02 03:04:05`"},
		},
		{
			"few columns",
			`DROP TABLE task_delivery_state; DROP TABLE task_runs; CREATE TABLE task_runs (task_id PRIMARY KEY,
			runtime DEFAULT 'cli', task DEFAULT 'work', status DEFAULT 'queued',
			created_at DEFAULT 1, requester_session_key) WITHOUT ROWID`,
			`requester_session_key = 'you'`,
			`{"ownerKey": "you", "scopeKind": "session", "deliveryStatus": "not_applicable", "notifyPolicy": ` +
				`"done_only"}`,
			[]string{"owner_key", "scope_kind", "delivery_status", "notify_policy"},
		},
	})
}

func TestTasks_Origins(t *testing.T) {
	t.Parallel()
	origin := func(name, text, want string, kept bool) rule {
		r := rule{
			name, `INSERT INTO task_delivery_state VALUES ('t', '` + text + `', 5)`, `label = 'x'`,
			`{"requesterOrigin": ` + want + `}`, nil,
		}
		if kept {
			r.notes = []string{text}
		}
		return r
	}
	const whole = `{"channel": "slack", "to": "C1", "accountId": "work", "threadId": "1.5"}`
	testTaskRules(t, []rule{
		origin("whole", whole, whole, false),
		origin("numeric thread", `{"threadId": 42}`, `{"threadId": 42}`, false),
		origin("untidy", `{"channel": " Slack", "to": " C1 ", "accountId": "Work", "threadId": " 1.5"}`, whole, true),
		origin("other keys", `{"to": "C1", "Channel": "x"}`, `{"to": "C1", "channel": ABSENT}`, true),
		origin("other types", `{"to": "C1", "channel": 1, "threadId": {}}`,
			`{"to": "C1", "channel": ABSENT, "threadId": ABSENT}`, true),
		origin("empty", `{}`, `ABSENT`, false),
		origin("not an object", `[1]`, `ABSENT`, true),
		origin("not JSON", `{to`, `ABSENT`, true),
		{"unknown column", `ALTER TABLE task_delivery_state ADD tries; INSERT INTO task_delivery_state
			VALUES ('t', NULL, NULL, 3)`,
			`label = 'x'`, `{}`, []string{"tries was 3"}},
	})
}

func TestTasks_Upgrades(t *testing.T) {
	t.Parallel()
	const spawned = `runtime = 'acp', child_session_key = 'agent:codex:acp:1', `
	testTaskRules(t, []rule{
		{"the owner's agent asked", asSidecar, spawned + `owner_key = 'agent:main:main', agent_id = 'main'`,
			`{"requesterAgentId": "main", "agentId": "codex"}`,
			[]string{"requester_agent_id was not set", "agent_id was `main`"}},
		{
			"the requester's agent asked", asSidecar,
			spawned + `requester_session_key = 'agent:ops:x', agent_id = 'codex'`,
			`{"requesterAgentId": "ops", "agentId": "codex"}`, []string{"requester_agent_id"},
		},
		{"the stored agent asked", asSidecar, spawned + `agent_id = 'ops'`,
			`{"requesterAgentId": "ops", "agentId": "codex"}`, []string{"requester_agent_id", "agent_id was `ops`"}},
		{
			"nobody is known to have asked", asSidecar, spawned + `agent_id = 'codex'`, `{"requesterAgentId": ABSENT}`,
			nil,
		},
		{
			"not spawned", asSidecar, `child_session_key = 'agent:codex:x', owner_key = 'agent:main:main'`,
			`{"requesterAgentId": ABSENT}`, nil,
		},
		{"the column is there", "", spawned + `owner_key = 'agent:main:main', agent_id = 'main'`,
			`{"requesterAgentId": ABSENT, "agentId": "main"}`, nil},
		{
			"a sidecar's task with no owner", asSidecar,
			`runtime = 'cron', source_id = 'job', owner_key = ' ', requester_session_key = ''`,
			`{"ownerKey": "system:cron:job", "scopeKind": "system", "requesterSessionKey": ""}`,
			[]string{"owner_key was ` `", "scope_kind was `session`"},
		},
		{"and no source", asSidecar, `owner_key = '', requester_session_key = NULL, scope_kind = 'system'`,
			`{"ownerKey": "system:cli:t"}`, []string{"owner_key"}},
	})
}

func ownedBy(host string, pid int, start int64) string {
	return fmt.Sprintf(`execution_owner_host = '%s', execution_owner_pid = %d, execution_owner_start_identity = %d`,
		host, pid, start)
}

// deadPID is above the highest pid that any system hands out.
const deadPID = math.MaxInt32

func TestTasks_DeadOwner(t *testing.T) {
	t.Parallel()
	host := must(os.Hostname())
	self, _ := proc.Find(os.Getpid())
	dead, running := ownedBy(host, deadPID, 1), `{"status": "running"}`
	changes := []string{"status was `running`", "ended_at", "last_event_at", "terminal_summary"}
	cancelled := fmt.Sprintf(`{"status": "cancelled", "endedAt": %d, "lastEventAt": %[1]d, "cleanupAfter": %d, `+
		`"error": %q, "terminalSummary": %[3]q}`,
		now, now.Add(retention.Ended), orphanReason)
	rules := []rule{
		{"dead", "", dead, cancelled, append([]string{"error", "cleanup_after"}, changes...)},
		{
			"its own error and stamp stay", "",
			dead + `, error = 'oops', cleanup_after = 500, terminal_outcome = 'blocked'`,
			`{"status": "cancelled", "error": "oops", "cleanupAfter": 500, "terminalOutcome": ABSENT}`,
			append([]string{"`blocked`"}, changes...),
		},
		{"alive", "", ownedBy(host, self.PID, self.Start), running, nil},
		{"another host", "", ownedBy(host+".example", deadPID, 1), running, nil},
		{"with an end", "", dead + `, ended_at = 200`, running, nil},
		{"queued", "", dead + `, status = 'queued'`, `{"status": "queued"}`, nil},
	}
	if runtime.GOOS == "linux" {
		rules = append(rules, rule{"reused pid", "", ownedBy(host, self.PID, self.Start+1), cancelled, rules[0].notes})
	}
	testTaskRules(t, rules)
}

func TestFlows(t *testing.T) {
	t.Parallel()
	orphan := `INSERT INTO task_runs (task_id, parent_flow_id) VALUES ('t', 'f'); UPDATE task_runs SET ` +
		ownedBy(must(os.Hostname()), deadPID, 1)
	for _, r := range []rule{
		{
			"sound", "", `wait_json = 'null', state_json = '{"n": 1}'`,
			`{"waitJson": null, "stateJson": {"n": 1}, "importNotes": ABSENT}`, nil,
		},
		{
			"no controller", "", `controller_id = ' '`, `{"controllerId": "core/legacy-restored"}`,
			[]string{"controller_id was ` `"},
		},
		{"single task", "", `sync_mode = '', shape = 'single_task', controller_id = NULL`,
			`{"syncMode": "task_mirrored", "controllerId": ABSENT}`, []string{"sync_mode"}},
		{
			"no mode", `ALTER TABLE flow_runs DROP sync_mode`, `shape = 'linear'`, `{"syncMode": "managed"}`,
			[]string{"sync_mode was not set"},
		},
		{
			"padding", "", `owner_key = 'me ', current_step = ' a', blocked_task_id = ' ', ` +
				`blocked_summary = 'b' || char(10)`,
			`{"ownerKey": "me", "currentStep": "a", "blockedTaskId": ABSENT, "blockedSummary": "b"}`,
			[]string{"`me `", "` a`", "` `", `"b\n"`},
		},
		{"negative revision", "", `revision = -3`, `{"revision": 0}`, []string{"revision was -3"}},
		{
			"times stay as they are", "", `updated_at = 50, ended_at = 20`,
			`{"createdAt": 100, "updatedAt": 50, "endedAt": 20}`, nil,
		},
		{"broken JSON", "", `state_json = '{a', wait_json = '', requester_origin_json = '{"to": "x", "mood": 1}'`,
			`{"stateJson": ABSENT, "waitJson": ABSENT, "requesterOrigin": {"to": "x"}}`, []string{"`{a`", "mood"}},
		{"unknown column", `ALTER TABLE flow_runs ADD budget`, `budget = 2.5`, `{}`, []string{"budget was 2.5"}},
		{
			"the owner's old column", `ALTER TABLE flow_runs RENAME owner_key TO owner_session_key`, `goal = 'g'`,
			`{"ownerKey": "me"}`, nil,
		},
		{"mirror of an orphan", orphan, `sync_mode = 'task_mirrored'`,
			fmt.Sprintf(`{"status": "cancelled", "revision": 1, "updatedAt": %d, "endedAt": %[1]d, "waitJson": null}`,
				now),
			[]string{"status was `running`", "revision", "updated_at", "ended_at", "wait_json"}},
		{"manager of an orphan", orphan, `goal = 'g'`, `{"status": "running"}`, nil},
	} {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			l := newLedger(t, now)
			report := importAll(t, l,
				newSource(t, r.before, `INSERT INTO flow_runs (flow_id) VALUES ('f'); UPDATE flow_runs SET `+r.set))
			f := must(flow.Get(t.Context(), l.Reader, "f"))
			r.check(t, report.Flows, f, strings.FieldsFunc(f.ImportNotes, func(r rune) bool { return r == '\n' }))
		})
	}
}

func TestTasks_TiesKeepOpenClawsOrder(t *testing.T) {
	t.Parallel()
	l := newLedger(t, now)
	importAll(t, l, newSource(t, `INSERT INTO task_runs (task_id, created_at, started_at)
		VALUES ('b', 100, 100), ('a', 300, 100), ('c', 100, 100)`))
	tasks, _, err := l.Page(t.Context(), ledger.Filter{Status: task.Running}, ledger.Cursor{}, 10)
	covers(t, "", asJSON(must(tasks, err)), decode([]byte(`[{"taskId": "a"}, {"taskId": "c"}, {"taskId": "b"}]`)))
}
