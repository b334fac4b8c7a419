package ledger_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/errand-run/errand/internal/ledger"
	. "github.com/errand-run/errand/internal/testkit/ledgertest"
	"github.com/errand-run/errand/task"
)

// findable has, oldest first, tasks whose names would trip a LIKE or a range.
var findable = []task.Task{
	{ID: "7f3a0000-0000-4000-8000-000000000000", RunID: "cron:job:1", OwnerKey: "local"},
	{
		ID:              "7f3b0000-0000-4000-8000-000000000000",
		RunID:           "cron:job:12",
		OwnerKey:        "local",
		ChildSessionKey: "agent:main:main",
	},
	{ID: "7f3", RunID: "run_1", OwnerKey: "agent:main:main"},
	{ID: "Upper", RunID: "run%", RequesterSessionKey: "7f3a"},
	{ID: "upper.", RunID: "7f3"},
	{ID: "日本語", RunID: "x'--"},
}

// meantBy is the rule for lookups, written out with no SQL.
func meantBy(token string) (found []task.ID) {
	token = strings.TrimSpace(token)
	prefix := strings.TrimRight(token, "….")
	begins := func(name, with string) bool { return with != "" && strings.HasPrefix(name, with) }
	for i, matches := range []func(task.Task) bool{
		func(t task.Task) bool { return string(t.ID) == token },
		func(t task.Task) bool { return t.RunID == token },
		func(t task.Task) bool {
			return token != "" && slices.Contains([]string{t.OwnerKey, t.RequesterSessionKey, t.ChildSessionKey}, token)
		},
		func(t task.Task) bool { return begins(string(t.ID), prefix) },
		func(t task.Task) bool { return begins(string(t.ID), strings.ToLower(prefix)) },
		func(t task.Task) bool { return begins(t.RunID, prefix) },
		func(t task.Task) bool { return begins(t.RunID, strings.ToLower(prefix)) },
	} {
		found = IDs(slices.DeleteFunc(slices.Clone(findable), func(t task.Task) bool { return !matches(t) }))
		bySession := i == 2
		if bySession && found != nil {
			return found[len(found)-1:]
		} else if found != nil {
			return sorted(found)
		}
	}
	return nil
}

// A lookup feeds cancel, so it must never name a task that was not meant.
func FuzzLookup(f *testing.F) {
	for _, token := range []string{
		"7f3", "7f", " 7F3B… ", "7f3a", "local", "agent:main:main", "cron:job:", "run_", "ru%", "_", "UPPER", "upper..",
		"日", "\xe6", "x'", "7f3\x00", "\U0010FFFF", "",
	} {
		f.Add(token)
	}
	l := SQLite(f)
	for i, row := range findable {
		row.Runtime, row.Status, row.CreatedAt = task.CLI, task.Succeeded, task.Time(i+1)
		Got(l.ImportTasks(f.Context(), []ledger.ImportedTask{{Task: row}})).Must(f)
	}
	f.Fuzz(func(t *testing.T, token string) {
		var found []task.ID
		one, err := l.Lookup(t.Context(), token)
		if ambiguous, ok := errors.AsType[*ledger.AmbiguousError](err); ok {
			found = sorted(IDs(ambiguous.Tasks))
		} else if !errors.Is(err, ledger.ErrNotFound) {
			found = []task.ID{Got(one, err).Must(t).ID}
		}
		if !utf8.ValidString(token) {
			Same(t, "what a broken token finds", found, nil)
			return
		}
		Same(t, "what it finds", found, meantBy(token))
	})
}
