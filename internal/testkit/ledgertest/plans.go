package ledgertest

import (
	"regexp"
	"strings"
)

// CheckPlans fails the test if a query that has run on SQLite would read or sort the whole history.
// The ledger never runs ANALYZE, so a plan does not depend on how many rows there are.
func (w World) CheckPlans() {
	var (
		history = regexp.MustCompile(`^(SCAN|SEARCH) (t|c|d|task_runs|flow_runs|task_events|task_delivery_state)\b`)
		// These indexes hold only the rows that need attention.
		sparse = regexp.MustCompile(
			`INDEX \w+_(blocked|broken|disordered|lost|orphaned|undelivered|unfinished|unsettled)\b`)
		// Most of the history can share a status, a runtime or a mode, whichever index starts with one.
		broad  = regexp.MustCompile(`^SCAN|INDEX \w+_newest\b|INDEX \w+ \((status|runtime|sync_mode)=`)
		active = regexp.MustCompile(
			`WHERE t.status (IN \('queued', 'running'\)|= 'running'|= 'queued'|= \$1 AND t.runtime = \$2$)`)
		// A page stops early only if each row that it visits belongs in it.
		page = regexp.MustCompile(`(task_id DESC|flow_id) LIMIT \$\d$`)
	)
	for _, query := range w.Prepared() {
		plan := w.Plan(query)
		sorts := strings.Contains(strings.Join(plan, "\n"), "TEMP B-TREE")
		for _, step := range plan {
			switch {
			case !history.MatchString(step) || sparse.MatchString(step) || !broad.MatchString(step):
			case active.MatchString(query) && strings.Contains(step, "(status=?"):
			case page.MatchString(query) && !sorts && strings.Contains(step, "INDEX") && serves(step, query):
			default:
				w.T.Errorf("%s\nin the plan of\n%s", step, query[max(0, len(query)-300):])
			}
		}
	}
}

// serves reports whether a step's index range covers each filter of a page.
func serves(step, query string) bool {
	_, where, _ := strings.Cut(query, "WHERE")
	for filter, bound := range map[string]string{
		"status =":    "status=?",
		"runtime =":   "runtime=?",
		"sync_mode =": "sync_mode=?",
		"<":           "<",
		"'blocked'":   "_blocked",
	} {
		if strings.Contains(where, filter) && !strings.Contains(step, bound) {
			return false
		}
	}
	return true
}
