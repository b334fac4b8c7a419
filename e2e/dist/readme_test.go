package dist_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/testkit/fakechat/faketelegram"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// readmeScripts returns the README's two blocks of shell: the first steps, and the tour.
func readmeScripts(t *testing.T) (first, tour string) {
	t.Helper()
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(read(t, checkout, "README.md"), -1)
	if len(blocks) != 2 {
		t.Fatalf("the README has %d blocks of shell, and these tests run two", len(blocks))
	}
	return blocks[0][1], blocks[1][1]
}

func TestTheReadmesFirstCommandNeedsNoSetUp(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	first, _ := readmeScripts(t)
	run, test, _ := strings.Cut(first, "\n")
	rig.Same(t, "the second command, which is running now", strings.Fields(test)[:3], []string{"go", "test", "./..."})

	cmd := tool(t, checkout, "sh", "-c", run)
	cmd.Env = append(cmd.Env, "ERRAND_STATE_DIR="+r.Root, "ERRAND_LISTEN=127.0.0.1:0")
	out, err := cmd.Output()
	must(t, err)
	rig.Same(t, "its output", string(out), "hello\n")
}

func TestTheReadmesTourWorks(t *testing.T) {
	t.Parallel()
	r, telegram := rig.New(t), faketelegram.New()
	t.Cleanup(telegram.Close)
	_, chat := telegram.User()
	r.Setenv("TELEGRAM_BOT_TOKEN", telegram.Account().Token)
	_, agent := r.Model(model.OpenAI, func(fakemodel.Request) fakemodel.Reply {
		return fakemodel.Say("Nothing is overdue.")
	})
	// The scriptable agent stands in for codex, and is told what its prompt calls for.
	r.Config(agent + fmt.Sprintf(`
[channels.telegram]
base_url = %q
[acp.codex]
command = ["sh", "-c", "sed -u 's/Fix the failing test/say Fixed/' | fakeagent"]
`, telegram.Account().BaseURL))
	for name, text := range map[string]string{
		"Makefile":   "test:\n\t@echo all pass\n",
		"backup.sh":  "#!/bin/sh\necho 412 files saved\n",
		"nightly.sh": "#!/bin/sh\n",
	} {
		must(t, os.WriteFile(filepath.Join(r.Dir, name), []byte(text), 0o700))
	}

	_, tour := readmeScripts(t)
	tool(t, r.Dir, "make") // The tour needs it.
	cmd := tool(t, r.Dir, "sh", "-ec", strings.ReplaceAll(tour, "--to 12345", "--to "+chat.To))
	cmd.Env = r.Env
	rig.Has(t, output(t, cmd), "Nothing is overdue.", "all pass", "Gateway  running")

	tasks := r.Tasks()
	rig.Same(t, "tasks", len(tasks), 4)
	for _, each := range tasks {
		ended := r.Wait(string(each.ID))
		rig.Same(t, each.Text+" ("+ended.Error+")", ended.Status, task.Succeeded)
	}
	rig.Eventually(t, "the backup is reported", func() bool { return len(telegram.Messages()) > 0 })
	rig.Has(t, telegram.Messages()[0].Text, "412 files saved")
	rig.Has(t, r.Run("cron", "list"), "30 2 * * *")
}
