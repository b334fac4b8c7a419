package dist_test

import (
	"database/sql"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func getMetrics(t *testing.T, url, token string) (status int, body string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url+"/metrics", nil)
	must(t, err)
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	must(t, err)
	return resp.StatusCode, string(data)
}

// scrape returns the value of each series.
func scrape(t *testing.T, r *rig.Rig) map[string]float64 {
	t.Helper()
	endpoint, series := r.Endpoint(), map[string]float64{}
	_, body := getMetrics(t, endpoint.URL, endpoint.Token)
	for line := range strings.Lines(body) {
		cut := strings.LastIndex(line, " ")
		if line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[cut+1:]), 64)
			must(t, err)
			series[line[:cut]] = value
		}
	}
	return series
}

func wantSeries(t *testing.T, got, want map[string]float64) {
	t.Helper()
	for name, value := range want {
		if n, ok := got[name]; !ok || n != value {
			t.Errorf("%s is %v (present: %t), want %v", name, n, ok, value)
		}
	}
}

func receiver(t *testing.T, status int) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestMetricsCountTheWorkAndOutliveItsRecords(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	_, agent := r.Model(model.OpenAI, func(fakemodel.Request) fakemodel.Reply {
		return fakemodel.Say("Done.").Using(100, 7)
	})
	r.Config(agent)
	empty := scrape(t, r)

	delivered := r.Start("run", "--webhook", receiver(t, http.StatusOK), "--", "true")
	refused := r.Start("run", "--retry", "1", "--webhook", receiver(t, http.StatusGone), "--", "false")
	r.Run("agent", "-m", "Hello")
	r.Run("cron", "add", "--name", "once", "--at", "1s", "--command", "true")
	r.Until(delivered, "its result is delivered", func(t task.Task) bool { return t.Delivery == task.Delivered })
	r.Until(refused, "its result is refused", func(t task.Task) bool { return t.Delivery == task.DeliveryFailed })
	r.Find("the job has run", func(t task.Task) bool { return t.Runtime == task.Cron && t.Status.Terminal() })

	counters := map[string]float64{
		`errand_tasks_ended_total{runtime="cli",status="succeeded"}`:           2,
		`errand_tasks_ended_total{runtime="cli",status="failed"}`:              1,
		`errand_tasks_ended_total{runtime="cron",status="succeeded"}`:          1,
		`errand_queue_wait_seconds_count{runtime="cli"}`:                       3,
		`errand_run_seconds_bucket{runtime="cli",le="3600"}`:                   3,
		`errand_delivery_attempts_total{channel="webhook",result="delivered"}`: 1,
		`errand_delivery_attempts_total{channel="webhook",result="failed"}`:    1,
		`errand_delivery_lag_seconds_bucket{channel="webhook",le="300"}`:       1,
		`errand_cron_lateness_seconds_bucket{le="300"}`:                        1,
		`errand_task_tokens_total{direction="input",runtime="cli"}`:            100,
		`errand_task_tokens_total{direction="output",runtime="cli"}`:           7,
	}
	busy := scrape(t, r)
	wantSeries(t, busy, counters)
	wantSeries(t, busy, map[string]float64{
		`errand_tasks{runtime="cli",status="succeeded"}`:                2,
		`errand_audit_findings{code="delivery_failed",severity="warn"}`: 1,
		`errand_agent_tokens_today{agent="main"}`:                       107,
	})
	if !slices.Equal(slices.Sorted(maps.Keys(empty)), slices.Sorted(maps.Keys(busy))) {
		t.Error("the work changed which series there are")
	}

	brief := r.Wait(r.Start("run", "--", "true"))
	pruned := scrape(t, r)
	db, err := sql.Open("sqlite", filepath.Join(r.Root, "state", "errand.sqlite")+"?_pragma=busy_timeout(5000)")
	must(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), `UPDATE task_runs SET cleanup_after = 1 WHERE task_id = $1`, brief.ID)
	must(t, err)
	r.Run("tasks", "maintenance", "--apply")
	rig.Has(t, r.Try("tasks", "show", string(brief.ID)).Stderr, "no task matches")
	maps.DeleteFunc(pruned, func(name string, _ float64) bool { _, isCounter := counters[name]; return !isCounter })
	wantSeries(t, scrape(t, r), pruned)
	wantSeries(t, pruned, map[string]float64{`errand_tasks_ended_total{runtime="cli",status="succeeded"}`: 3})
}

func TestMetricsShowWhatIsStuck(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Config("[gateway]\nmax_running = 1\n")
	r.Wait(r.Start("run", "--webhook", receiver(t, http.StatusServiceUnavailable), "--", "true"))
	holder := r.Start("run", "--", "sleep", "600")
	r.Shim(holder, 1)
	r.Start("run", "--after", holder, "--", "true")
	wantSeries(t, scrape(t, r), map[string]float64{"errand_queue_oldest_seconds": 0, "errand_notices_owed": 1})
	r.Start("run", "--", "true")
	rig.Eventually(t, "both waits show", func() bool {
		now := scrape(t, r)
		return now["errand_queue_oldest_seconds"] > 0 && now["errand_notice_oldest_seconds"] > 0
	})
}

func TestPrometheusAcceptsTheScrapeAndTheRules(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	url := r.Endpoint().URL
	r.Wait(r.Start("run", "--", "true"))
	for token, want := range map[string]int{
		"": http.StatusUnauthorized,
		r.Start("token", "create", "--scope", "report"): http.StatusForbidden,
	} {
		status, body := getMetrics(t, url, token)
		if status != want || strings.Contains(body, "errand_tasks") {
			t.Errorf("the answer is %d, want %d:\n%s", status, want, body)
		}
	}
	_, body := getMetrics(t, url, r.Start("token", "create", "--scope", "read"))

	rules, manual := read(t, checkout, "examples/alerts.yml"), read(t, checkout, "docs/metrics.md")
	for _, name := range regexp.MustCompile(`errand_\w+`).FindAllString(rules, -1) {
		if !regexp.MustCompile(`(?m)^` + name + `\b`).MatchString(body) {
			t.Errorf("a rule uses %s, which is not served", name)
		}
	}
	for _, heading := range regexp.MustCompile(`# TYPE (\w+)`).FindAllStringSubmatch(body, -1) {
		if !strings.Contains(manual, "`"+heading[1]+"`") {
			t.Errorf("docs/metrics.md lacks %s", heading[1])
		}
	}
	check := tool(t, "", "promtool", "check", "metrics")
	check.Stdin = strings.NewReader(body)
	output(t, check)
	wantIn(t, output(t, tool(t, checkout, "promtool", "check", "rules", "examples/alerts.yml")), "SUCCESS")
}
