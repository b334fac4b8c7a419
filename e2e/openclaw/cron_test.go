package openclaw_test

import (
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
)

const hourly = `"schedule":{"kind":"every","everyMs":3600000}`

func TestJobsAreAddedListedRunAndRemoved(t *testing.T) {
	w := start(t, "")
	s := w.connect(w.token)
	const command = hourly +
		`,"payload":{"kind":"command","argv":["sh","-lc","echo hello"]},"delivery":{"mode":"none","channel":"last"}`
	id := s.ok("cron.add", `{"name":"b","sessionTarget":"isolated","wakeMode":"now",%s}`, command).is("enabled=true",
		"schedule.anchorMs~1").at("id")
	s.ok("cron.add", `{"name":"c","enabled":false,%s}`, command)
	s.ok("cron.add", `{"name":"first","declarationKey":"k",%s}`, command).is("created=true")
	s.ok("cron.add", `{"name":"a","declarationKey":"k",%s}`, command).is("created=false", "job.name=a")
	s.refused("cron.add", `{%s,"payload":{"kind":"agentTurn","message":"hi","lightContext":true}}`,
		hourly).is(`message~"lightContext"`)
	s.refused("cron.add", `{%s,"failureAlert":{"cooldownMs":1}}`, command).is(`message~"cooldownMs"`)

	s.ok("cron.status", `{}`).is("enabled=true", "jobs=3")
	s.ok("cron.list", `{}`).is("total=2", "limit=200", "hasMore=false", "nextOffset=null",
		"jobs.0.effectiveAgentId=main", "deliveryPreviews."+id.String()+".label=not requested")
	s.ok("cron.list", `{"includeDisabled":true,"sortBy":"name","sortDir":"desc","limit":1,"offset":1}`).is("total=3",
		"jobs.#=1", "jobs.0.name=b", "nextOffset=2")
	s.ok("cron.list", `{"query":%q,"compact":true}`, id).is("total=1", "jobs.0.scheduleKind=every",
		"jobs.0.payload=null")
	s.refused("cron.get", `{"id":"b"}`).is("details.code=CRON_JOB_NOT_FOUND", "details.jobId=b")

	s.ok("cron.run", `{"id":%q,"mode":"due"}`, id).is("ran=false", "reason=not-due")
	run := s.ok("cron.run", `{"jobId":%q}`, id).is("enqueued=true").at("runId")
	rig.Eventually(t, "the run has ended", func() bool {
		return s.ok("cron.runs", `{"id":%q,"runId":%q}`, id, run).at("total").String() == "1"
	})
	s.ok("cron.remove", `{"id":%q}`, id).is("ok=true", "removed=true")
	s.refused("cron.run", `{"id":%q}`, id).is("details.code=CRON_JOB_NOT_FOUND")
	s.ok("cron.runs", `{"id":%q}`, id).is("entries.0.completionStatus=succeeded", "entries.0.summary=hello")
	s.ok("cron.runs", `{"scope":"all","query":"HELLO"}`).is("total=1", "entries.0.runId="+run.String())
	s.ok("cron.runs", `{"scope":"all","status":"error"}`).is("entries=[]")
}

func TestAPatchIsMergedIntoItsJob(t *testing.T) {
	w := start(t, "")
	s := w.connect(w.token)
	job := s.ok("cron.add", `{"name":"n","description":"d","schedule":{"kind":"at","at":"2099-01-01T00:00:00Z"},
		"payload":{"kind":"agentTurn","message":"hi","timeoutSeconds":5},
		"delivery":{"mode":"webhook","to":"http://127.0.0.1/hook"}}`)
	id := job.at("id")
	for _, step := range [][]string{
		{
			`{"payload":{"kind":"agentTurn","message":"bye"}}`, "payload.message=bye", "payload.timeoutSeconds=5",
			"description=d", "deleteAfterRun=true",
		},
		{
			`{"description":null,"payload":{"timeoutSeconds":null}}`, "description=null",
			`payload={"kind":"agentTurn","message":"bye"}`,
		},
		{`{"delivery":{"bestEffort":true}}`, "delivery.to=http://127.0.0.1/hook", "delivery.bestEffort=true"},
		{`{"delivery":{"mode":"announce"}}`, `delivery={"bestEffort":true,"channel":"last","mode":"announce"}`},
		{`{` + hourly + `}`, "schedule.at=null", "schedule.everyMs=3600000", "deleteAfterRun=null"},
		{`{"failureAlert":false}`, "failureAlert=false"},
		{`{"enabled":false}`, "enabled=false", "failureAlert=false"},
		{`{"failureAlert":{"after":3}}`, `failureAlert={"after":3}`, "enabled=false"},
		{
			`{"enabled":true,"payload":{"kind":"command","argv":["true"],"env":{"A":"1"}}}`, "enabled=true",
			"payload.message=null",
		},
		{`{"payload":{"env":{"B":"2"}}}`, `payload.env={"B":"2"}`, `payload.argv=["true"]`},
		{`{"payload":{"kind":"systemEvent","text":"t"}}`, "sessionTarget=main", "delivery.mode=none", "name=n"},
	} {
		s.ok("cron.update", `{"id":%q,"patch":%s}`, id, step[0]).is(step[1:]...)
	}
	s.refused("cron.update", `{"id":%q,"patch":{"pacing":{"min":"1m"}}}`, id).is(`message~"pacing"`)
	now := s.ok("cron.get", `{"id":%q}`, id).at("configRevision")
	s.refused("cron.update", `{"id":%q,"patch":{"name":"m"},"expectedConfigRevision":%q}`, id,
		job.at("configRevision")).
		is("details.code=CRON_JOB_CHANGED", "details.actualConfigRevision="+now.String())

	// Neither of two patches that race is lost.
	one := s.send("cron.update", `{"id":%q,"patch":{"name":"m"}}`, id)
	two := s.send("cron.update", `{"id":%q,"patch":{"description":"e"}}`, id)
	s.next(one).is("ok=true")
	s.next(two).is("ok=true")
	s.ok("cron.get", `{"id":%q}`, id).is("name=m", "description=e")
}

func TestARunsStartAndEndAreEvents(t *testing.T) {
	w := start(t, "")
	s := w.connect(w.newToken(api.ScopeRead).Secret)
	add := func(name string, flags ...string) string {
		return "payload.jobId=" +
			string(rig.Decode[api.Job](t,
				w.Run(append([]string{"cron", "add", "--json", "--name", name, "--at", "100ms"}, flags...)...)).ID)
	}
	failing := add("j", "--command", "echo broken; exit 3")
	started := s.next("event=cron", failing).at("payload").is("action=started", "job.name=j", "runAtMs~1",
		"status=null")
	s.next("event=cron", failing).at("payload").is("action=finished", "status=error", "error~exit 3",
		"runId="+started.at("runId").String(), "job.state.lastRunStatus=error")

	// A one-shot is removed by its success.
	s.next("event=cron", add("k", "--command", "echo hello"), "payload.action=finished").at("payload").is("status=ok",
		"summary=hello", "job=null")
}
