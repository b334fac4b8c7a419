package cli

import (
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestAMistakeIsAnsweredWithWhatToTypeAndTouchesNothing(t *testing.T) {
	root := t.TempDir()
	t.Setenv("ERRAND_STATE_DIR", root)
	for line, want := range map[string]string{
		"events 3f2a":                     `did you mean "errand tasks events"?`,
		"maintenance --apply":             `did you mean "errand tasks maintenance"?`,
		"kill 3f2a":                       `did you mean "cancel"?`,
		"rm":                              "rm needs one or more task ids, or a filter",
		"ls --since 7":                    "--since: give how long ago",
		"task":                            `did you mean "tasks"?`,
		"tasks kill 3f2a":                 `did you mean "cancel"?`,
		"tasks foo":                       "unknown command \"foo\"\nTry: errand tasks --help",
		"channels list":                   `did you mean "status"?`,
		"help nope":                       `unknown command "nope"`,
		"help tasks shw":                  `did you mean "show"?`,
		"completion nope":                 `unknown command "nope"`,
		"run --timeot 5s true":            "errand run has no flag --timeot; did you mean --timeout?",
		"run --retries 2 true":            "did you mean --retry?",
		"run --name a true":               "did you mean --label?",
		"run -wait true":                  "write --wait with two dashes",
		"run -x true":                     "errand run has no flag -x",
		"run --timeout":                   "--timeout needs a value",
		"run --timeout 5 true":            `--timeout: the duration "5" lacks a unit`,
		"run --wait=soon true":            "--wait takes no value",
		"cron add --label a":              "did you mean --name?",
		"cron add --fallback a":           "has no flag --fallback\n",
		"cron add --every 1h -- make all": "goes after --command",
		"agent":                           `needs a message, as in: errand agent "Hello"`,
		"agent -m two words":              "not both",
		"system event --mode soon text":   "--mode: it must be now or next-heartbeat",
		"system event --wake soon text":   "--wake: it must be now or next-heartbeat",
		"spawn -m two words":              "not both",
		"migrate postgres://u:pw@db/x":    "migrate needs --to",
		"backup copy.sqlite":              "there is no ledger at",
		"nodes remove":                    "needs one node's name",
		"doctor --from=":                  "is empty",
	} {
		var stdout, stderr strings.Builder
		code := (&App{Stdout: &stdout, Stderr: &stderr}).Run(t.Context(), strings.Fields(line))
		if code != 1 || stdout.Len() > 0 || !strings.Contains(stderr.String(), want) {
			t.Errorf("errand %s exits %d with %q and %q, want %q", line, code, &stdout, &stderr, want)
		}
	}
	made, _ := os.ReadDir(root)
	if len(made) > 0 {
		t.Errorf("mistakes made %v", made)
	}
}

func TestAGatewayThatIsNotThereIsTracedToItsVariable(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	t.Setenv(envURL, gone.URL)
	t.Setenv(envToken, "any")
	var out strings.Builder
	code := (&App{Stdout: &out, Stderr: &out}).Run(t.Context(), []string{"tasks"})
	if code != 1 || !strings.Contains(out.String(), "unset "+envURL) {
		t.Errorf("it exits %d with %q", code, &out)
	}
}

func TestAShortFlagMeansOneThingInEveryCommand(t *testing.T) {
	long, short := map[string]string{}, map[string]string{}
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if other, seen := short[f.Name]; seen && other != f.Shorthand {
				t.Errorf("%s shortens --%s to %q, and another command to %q", cmd.CommandPath(), f.Name, f.Shorthand,
					other)
			}
			if other, seen := long[f.Shorthand]; seen && f.Shorthand != "" && other != f.Name {
				t.Errorf("in %s, -%s is --%s; in another command it is --%s", cmd.CommandPath(), f.Shorthand, f.Name,
					other)
			}
			long[f.Shorthand], short[f.Name] = f.Name, f.Shorthand
		})
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	check(Commands())
}
