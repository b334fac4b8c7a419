package dist_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
)

// offers asks for completions as the shells' scripts do. The line ends in the word at hand.
func offers(r *rig.Rig, line string) (words []string) {
	r.T.Helper()
	for offer := range strings.Lines(r.Run(strings.Split("__complete "+line, " ")...)) {
		word, _, _ := strings.Cut(strings.TrimSpace(offer), "\t")
		if !strings.HasPrefix(word, ":") {
			words = append(words, word)
		}
	}
	return slices.Sorted(slices.Values(words))
}

func TestCompletionOffersWhatACommandTakesAndStartsNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	words := offers(r, "tasks show ")
	if words != nil {
		t.Errorf("with no ledger, it offers %q", words)
	}
	made, _ := os.ReadDir(r.Root)
	if len(made) > 0 {
		t.Errorf("completion made %v", made)
	}

	ended := r.Start("run", "--label", "two\nlines\tand a tab", "--", "true")[:8]
	r.Wait(ended)
	active := r.Start("run", "--", "sleep", "600")[:8]
	r.Run("cron", "add", "--name", "backup", "--every", "1h", "--command", "true")
	odd := rig.Decode[api.Job](t,
		r.Run("cron", "add", "--name", "$(two words)", "--every", "1h", "--command", "true", "--json"))
	r.Run("system", "event", "--text", "hello")
	flow, err := r.Client().CreateFlow(t.Context(), api.CreateFlow{Goal: "Ship", ControllerID: "test"})
	must(t, err)
	r.Run("gateway", "stop")

	for line, want := range map[string][]string{
		"tasks show ":                 {ended, active},
		"tasks logs " + ended[:7]:     {ended},
		"tasks show " + ended + " ":   nil,
		"tasks wait " + ended + " ":   {active},
		"show ":                       {ended, active},
		"cancel ":                     {active},
		"rm ":                         {ended},
		"flow show ":                  {string(flow.ID[:8])},
		"tasks cancel ":               {active},
		"tasks notify " + ended + " ": {"done_only", "silent", "state_changes"},
		"tasks list --runtime ":       {"acp", "cli", "cron", "subagent"},
		"run --after ":                {ended, active},
		"tasks flow show ":            {string(flow.ID[:8])},
		"cron rm ":                    {"backup", string(odd.ID[:8])},
		"sessions show ":              {"agent:main:main"},
		"chat --session-key agent:":   {"agent:main:main"},
		"token revoke ":               nil,
	} {
		got := offers(r, line)
		if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("%q offers %q, want %q", line, got, want)
		}
	}
	wantIn(t, r.Run("__complete", "tasks", "show", ""), ended+"\tsucceeded: two lines and a tab\n")
	if r.Gateway().Running {
		t.Error("completion started a gateway")
	}

	must(t, os.WriteFile(filepath.Join(r.Root, "errand.toml"), []byte("not toml"), 0o600))
	offered := offers(r, "tasks show ")
	if offered != nil {
		t.Errorf("with a broken config, it offers %q", offered)
	}
}
