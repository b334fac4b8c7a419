package config

import (
	"maps"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/model"
)

func TestTheLastLineOfAVariableCounts(t *testing.T) {
	vars, err := parseEnv("errand.env", "A=old\nB=old\nA=new\nB=\n")
	if err != nil || !maps.Equal(vars, map[string]string{"A": "new"}) {
		t.Errorf("got %v, %v", vars, err)
	}
}

func FuzzEnvFile(f *testing.F) {
	for _, text := range []string{
		"A=1\n# note\nexport B = 'two\nlines' # note\nC: \"a\\n\\\"b\"", "A=$HOME#x #y\r\nA=", "A=\"open", "A='a'b",
		"no sign", "A=\x00", "A=\u00a0'b'",
	} {
		f.Add(text)
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`).Replace
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
		vars, err := parseEnv("errand.env", text)
		onWindows, windowsErr := parseEnv("errand.env", strings.ReplaceAll(text, "\n", "\r\n"))
		if !maps.Equal(vars, onWindows) || !reflect.DeepEqual(err, windowsErr) {
			t.Errorf("it gives %q, %v, and with CRLF %q, %v", vars, err, onWindows, windowsErr)
		}
		if err != nil {
			line := ProblemOf(err).Line
			if line < 1 || line > strings.Count(text, "\n")+1 {
				t.Errorf("the error is on no line: %v", err)
			}
			return
		}
		var written strings.Builder
		for name, value := range vars {
			if name == "" || strings.ContainsAny(name, "= ") || strings.ContainsRune(name+value, 0) {
				t.Errorf("no process can be given %q=%q", name, value)
			}
			written.WriteString(name + `="` + escape(value) + "\"\n")
		}
		again, err := parseEnv("errand.env", written.String())
		if !maps.Equal(vars, again) {
			t.Errorf("%q is read back as %q, %v", vars, again, err)
		}
	})
}

func FuzzConfigFile(f *testing.F) {
	for _, text := range []string{
		"worktree = true\n[gateway]\nlisten = ':0'\nmax_running = 2\nlabels = ['GPU']\n[cron]\nmax_running = 1",
		"[tasks]\nretention = '1d'\nlog_limit = '1 MB'\nsweep_every = {}",
		"[agents.Main]\nmodel = 'local/a'\nexec = 'Sandbox'\nfallback_models = ['openai/b']\n" +
			"heartbeat_every = 'off'\n" +
			"active_hours = '22:00-06:00'\ntimezone = 'UTC'\n[providers.local]\nprices.a = {input = 1, output = 2.5}",
		"providers.p.prices.a.input = nan", "providers.p.prices.a.cache_read = -1", "providers.p.prices.a.output = inf",
		"[projects.shop]\ndir = '/srv'\nagent = 'codex'\napprove = 'ALL'\nallow_hosts = ['npm']",
		"[sandbox]\nread = ['~/a']\n[browser]\nallow_hosts = ['10.0.0.0/8']\n[mcp.a]\nurl = 'http://a.test'",
		"[fal.'fal-ai/a']\ninputs = {a = [1, {b = 2}]}", "[[tasks]]\nretension = 1", "[notify]\nto = 12",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := contents{toml: text}.parse("errand.toml", "errand.env")
		if err != nil {
			problem := ProblemOf(err)
			if problem.File != "errand.toml" || problem.Cause == "" || problem.Line > strings.Count(text, "\n")+1 {
				t.Errorf("the error does not say where: %v", err)
			}
			return
		}
		checkUsable(t, c)
	})
}

// checkUsable checks what the gateway takes for granted of settings that have loaded.
func checkUsable(t *testing.T, c *Config) {
	tasks := c.Tasks
	shortest := min(tasks.LostAfter.Duration, tasks.SweepEvery.Duration, tasks.Retention.Duration,
		tasks.LostRetention.Duration, tasks.ApprovalTimeout.Duration, tasks.SessionIdle.Duration)
	if shortest <= 0 || tasks.LogLimit.Bytes <= 0 || min(c.Gateway.MaxRunning, c.Cron.MaxRunning) < 1 {
		t.Errorf("these were accepted: %+v, %+v, %+v", tasks, c.Gateway, c.Cron)
	}
	for _, id := range c.AgentIDs() {
		a, err := c.Agent(id)
		if err != nil || min(a.ContextTokens, a.MaxSteps, a.MaxWakes) < 1 || a.Timezone.Location == nil {
			t.Errorf("the agent %q is %+v, %v", id, a, err)
		}
	}
	for _, name := range c.ProjectNames() {
		project, err := c.Project(name)
		if err != nil || !strings.HasPrefix(project.Dir, "/") {
			t.Errorf("the project %q is %+v, %v", name, project, err)
		}
	}
	for _, p := range c.Providers {
		for name := range p.Prices {
			cost, _ := p.Cost(name, model.Usage{Input: 3000, Output: 1000, CacheRead: 1000, CacheWrite: 1000})
			if cost < 0 || math.IsNaN(cost) || math.IsInf(cost, 0) {
				t.Errorf("a reply of %s costs %v", name, cost)
			}
		}
	}
}
