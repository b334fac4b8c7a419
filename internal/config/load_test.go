package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/errand-run/errand/internal/config"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFiles(t *testing.T, dir, toml, env string) (path, envPath string) {
	t.Helper()
	path, envPath = filepath.Join(dir, "errand.toml"), filepath.Join(dir, "errand.env")
	check(t, os.WriteFile(path, []byte(toml), 0o600))
	check(t, os.WriteFile(envPath, []byte(env), 0o600))
	return path, envPath
}

func load(t *testing.T, toml, env string) (*config.Config, error) {
	t.Helper()
	return config.Load(writeFiles(t, t.TempDir(), toml, env))
}

func sample(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("testdata/errand.toml")
	check(t, err)
	return string(text)
}

var settingsOnly = cmp.Options{cmpopts.IgnoreUnexported(config.Config{}), cmpopts.EquateEmpty()}

func TestMissingFilesGiveTheDefaults(t *testing.T) {
	t.Parallel()
	missing := filepath.Join(t.TempDir(), "missing")
	c, err := config.Load(missing, missing)
	check(t, err)
	diff := cmp.Diff(config.Default(), c, settingsOnly)
	if diff != "" {
		t.Error(diff)
	}
}

func TestTheSampleIsReadHoweverAnEditorSavedIt(t *testing.T) {
	t.Parallel()
	want := config.Default()
	want.Gateway.Listen = config.DefaultListen
	want.Providers = map[string]config.Provider{
		"local": {Name: "local", API: "openai", BaseURL: "http://127.0.0.1:11434/v1", APIKeyEnv: "OPENAI_API_KEY"},
		"fal":   {Name: "fal", API: "fal", APIKeyEnv: "FAL_KEY"},
	}
	want.Agents = map[string]config.Agent{
		"main": {
			Model:          "local/qwen3",
			HeartbeatEvery: &config.Period{Duration: 30 * time.Minute},
			Exec:           "ask",
			ImageModel:     "fal/...",
		},
	}
	want.ACP = map[string]config.ACPAgent{
		"codex": {Command: []string{"codex-acp"}, PassEnv: []string{"OPENAI_API_KEY"}},
	}
	want.Notify.Command = []string{"notify-send"}
	want.Channels = map[string]config.Channel{
		"telegram": {
			Account: config.Account{
				TokenEnv:  "TELEGRAM_BOT_TOKEN",
				BaseURL:   "https://api.telegram.org",
				AllowFrom: []config.ChatID{{Text: "12345"}},
			},
		},
	}
	want.Webhook.SecretEnv = "ERRAND_WEBHOOK_SECRET"

	endingLinesWith := func(end string) func(string) (string, error) {
		return func(s string) (string, error) { return strings.ReplaceAll(s, "\n", end), nil }
	}
	for name, save := range map[string]func(string) (string, error){
		"plain":    endingLinesWith("\n"),
		"CRLF":     endingLinesWith("\r\n"),
		"BOM":      unicode.UTF8BOM.NewEncoder().String,
		"UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String,
		"UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String,
	} {
		toml, err := save(sample(t))
		check(t, err)
		env, err := save("ERRAND_TEST_WORD=café\n")
		check(t, err)
		c, err := load(t, toml, env)
		check(t, err)
		diff := cmp.Diff(want, c, settingsOnly)
		if diff != "" || c.Getenv("ERRAND_TEST_WORD") != "café" {
			t.Errorf("%s: the variable is %q; settings:\n%s", name, c.Getenv("ERRAND_TEST_WORD"), diff)
		}
	}
}

func TestAMistakeIsNamedWithItsPlaceAndItsCure(t *testing.T) {
	t.Parallel()
	for toml, want := range map[string]string{
		"[gateway]\n\nmax_runs = 4": `errand.toml line 3: unknown key "gateway.max_runs"`,
		"[gatway]\nlisten = 'x'":    `line 1: unknown key "gatway"`,
		"max_running = 4": `line 1: unknown key "max_running"; ` +
			`that is a key of [gateway] or [cron]`,
		"[tasks]\nnode = 'a'":                    `unknown key "tasks.node"; that is a key of [gateway]`,
		"[gateway]\nnode = build":                "put text in quotes",
		"[acp.x]\ncmd = []\nenv = []":            `line 3: unknown key "acp.x.env"`,
		"[gateway]\nmax_running = '4'":           "line 2: gateway.max_running: write a whole number",
		"[gateway]\nmax_running = 4.5":           "line 2: gateway.max_running: write a whole number",
		"[gateway]\nlisten = 7717":               "line 2: gateway.listen: write the value in quotes",
		"[notify]\ncommand = 'notify-send'":      "line 2: notify.command: write a list of quoted strings",
		"[channels.x]":                           "[channels.x] is not a channel; use telegram",
		"[channels.slack]\nallow_from = 'U1'":    "line 2: channels.slack.allow_from: write a list",
		"[browser]\nallow_hosts = ['http://a/']": `line 2: browser.allow_hosts: "http://a/" is not a host`,
		"[browser]\nallow_hosts = 'localhost'":   `write a list of quoted strings`,
		"[channels.slack.accounts.work]":         "[channels.slack.accounts.work] needs token_env",
		"[channels.slack]\nagent = 'ops'":        `channels.slack.agent: there is no agent named "ops"`,
		"[agents.main]\nexec = 'yes'":            `agents.main.exec is "yes"`,
		"[agents.main]\nactive_hours = '9-17'":   "line 2: agents.main.active_hours: ",
		"[agents.main]\ntimezone = 'Mars'":       `line 2: agents.main.timezone: "Mars" is not a time zone`,
		"[agents.Ops]\n[agents.ops]":             "differ from the others by more than letter case",
		"[providers.p]\napi = 'gemini'":          `providers.p.api is "gemini"`,
		"[notify]\nchannel = 'slack'\nto = 'C1'": "notify.channel: the channel slack is not set up",
		"[acp]\ncodex = 'codex-acp'":             "line 2: acp.codex: this is a section",
		"[[acp]]\ncommand = ['x']":               "line 1: acp: this is a section",
		"[[gateway]]\nlisten = ':1'":             "line 1: gateway: this is a section",
		"[tasks]\nlost_after = 300":              `line 2: tasks.lost_after: the duration "300" lacks a unit`,
		"[tasks]\nlost_after = 1.5":              `line 2: tasks.lost_after: the duration "1.5" lacks a unit`,
		"[tasks]\nlost_after = 'soon'":           `line 2: tasks.lost_after: "soon" is not a duration`,
		"[tasks]\nlost_after = ['5m']":           "line 2: tasks.lost_after: write the value in quotes",
		"[tasks]\nlost_after = 5m":               "line 2: ",
		"[tasks]\nlog_limit = 64":                `line 2: tasks.log_limit: "64" is not a size`,
		"[gateway]\nlisten = “:1”":               "line 2: there is a character such as a curly quote",
		"[gateway]\nlisten =\u00a0':1'": "line 2: there is a character such as a curly quote or a " +
			"no-break space",
		"[notify.command]":                      "line 1: notify.command: write ",
		"[tasks]\nlost_after = true":            "line 2: ",
		"[tasks]\n[tasks]":                      "line 2: ",
		"[gateway]\nmax_running = 0":            "gateway.max_running is 0; use 1 to",
		"[gateway]\nlisten = '7717'":            "write a host and a port",
		"[gateway]\nlisten = 'localhost:77170'": "write a host and a port",
		"[gateway]\ndatabase = 'mysql://h/db'":  "gateway.database is not a PostgreSQL URL",
		"[notify]\nchannel = 'slack'":           "[notify] needs both channel and to",
		strings.Repeat("#\n", 1<<20):            "over the limit",
	} {
		_, err := load(t, toml, "")
		got := fmt.Sprint(err)
		if !strings.Contains(got, want) || strings.Contains(got, "config.") {
			t.Errorf("%.60q: got %q, want %q", toml, got, want)
		}
	}
}

func TestTheEnvFileIsReadAsWrittenAndComesFirst(t *testing.T) {
	t.Setenv("A", "from the environment")
	t.Setenv("ONLY_OUTSIDE", "outside")
	c, err := load(t, "", "# keys\nA=one\nexport B = \"two words\" # why\n\nC='x#y'\nD=pa$WORD${A}==\nE=\"a$B\"\nF=")
	check(t, err)
	for name, want := range map[string]string{
		"A": "one", "B": "two words", "C": "x#y", "D": "pa$WORD${A}==", "E": "a$B", "F": "", "ONLY_OUTSIDE": "outside",
	} {
		got := c.Getenv(name)
		if got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestAnEmptyValueOrACommentInTheEnvFileIsNoValue(t *testing.T) {
	t.Setenv("KEY", "exported")
	for line, want := range map[string]string{
		"KEY=   # from the console": "exported",
		"KEY=\t#\r\nOTHER=x":        "exported",
		"KEY=":                      "exported",
		`KEY="" # later`:            "exported",
		"KEY=one # two # three":     "one",
		"KEY=#hash":                 "#hash",
		"KEY=' # '":                 " # ",
		"KEY=\"a\\n\\\"\nB= # c\"":  "a\n\"\nB= # c",
	} {
		c, err := load(t, "", line)
		check(t, err)
		got := c.Getenv("KEY")
		if got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}

func TestABrokenEnvFileIsRefusedWithoutQuotingIt(t *testing.T) {
	t.Parallel()
	for _, env := range []string{"\nA=\"hunter2\n", "#\r\nsk-hunter2\n\n", "A=1\nhunter2", "A=1\nB='x'hunter2"} {
		_, err := load(t, "", env)
		got := fmt.Sprint(err)
		if !strings.Contains(got, "errand.env line 2: ") || strings.Contains(got, "hunter2") {
			t.Errorf("%q: got %q", env, got)
		}
	}
}

func TestVariablesThatTheConfigNamesAreSecrets(t *testing.T) {
	t.Parallel()
	c, err := load(t, sample(t), "OPENAI_API_KEY=one\nTELEGRAM_BOT_TOKEN=two\nERRAND_WEBHOOK_SECRET=three\nOTHER=four")
	check(t, err)
	for value, want := range map[string]bool{"one": true, "two": true, "three": true, "four": false} {
		if slices.Contains(c.Secrets(), value) != want {
			t.Errorf("%q is a secret: %v", value, !want)
		}
	}
}

func TestEachEditTakesEffectUnlessItIsBroken(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	source, err := config.NewSource(writeFiles(t, dir, "broken", ""))
	if err == nil || source.Current().Gateway.MaxRunning != 8 {
		t.Fatalf("a broken start gave %v and %+v", err, source.Current())
	}
	for _, c := range []struct{ toml, env, want string }{
		{"gateway.max_running = 1", "ERRAND_TEST_WORD=a", "loaded=true error=false 1 a"},
		{"gateway.max_running = 1", "ERRAND_TEST_WORD=a", "loaded=false error=false 1 a"},
		{"gateway.max_running = 2", "ERRAND_TEST_WORD=a", "loaded=true error=false 2 a"},
		{"gateway.max_running = x", "ERRAND_TEST_WORD=a", "loaded=false error=true 2 a"},
		{"gateway.max_running = x", "ERRAND_TEST_WORD=a", "loaded=false error=false 2 a"},
		{"gateway.max_running = 3", "ERRAND_TEST_WORD='", "loaded=false error=true 2 a"},
		{"gateway.max_running = 3", "ERRAND_TEST_WORD=b", "loaded=true error=false 3 b"},
	} {
		path, envPath := writeFiles(t, dir, c.toml, c.env)
		// Quick edits can share a time stamp, and these all share their size.
		check(t, os.Chtimes(path, time.Time{}, time.Unix(1, 0)))
		check(t, os.Chtimes(envPath, time.Time{}, time.Unix(1, 0)))
		loaded, err := source.Refresh()
		now := source.Current()
		got := fmt.Sprintf("loaded=%v error=%v %d %s", loaded, err != nil, now.Gateway.MaxRunning,
			now.Getenv("ERRAND_TEST_WORD"))
		if got != c.want {
			t.Errorf("%q and %q: got %s, want %s", c.toml, c.env, got, c.want)
		}
	}
}
