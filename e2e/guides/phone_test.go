package guides_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/fakechat"
	"github.com/errand-run/errand/internal/testkit/fakechat/faketelegram"
	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestResultsAndApprovalsOnAPhone(t *testing.T) {
	telegram := faketelegram.New()
	t.Cleanup(telegram.Close) // It outlasts the gateway.
	r := follow(t, "phone.md")
	repo := r.enterRepository()
	repo.Sh("mkdir '" + r.home + "/src' && ln -s \"$PWD\" '" + r.home + "/src/shop'")
	r.script(repo.Dir, "backup.sh", "echo 412 files saved")
	r.installCodex(map[string]string{
		"Tag this commit as v1.2": "ask git tag v1.2",
		"Fix the login test":      "sh echo fixed > src/login\nsay The login works.",
	})
	user, chat := telegram.User()
	r.replace("123456:ABC-DEF", telegram.Account().Token)
	r.replace("123456789", user)
	r.replace("[channels.telegram]", fmt.Sprintf("[channels.telegram]\nbase_url = %q", telegram.Account().BaseURL))

	r.runNext()
	r.write(filepath.Join(r.Root, "errand.env"), r.next("ini"))
	r.Config(r.next("toml"))
	r.runNext()
	rig.Eventually(t, "the bot listens", telegram.Listening)

	telegram.Say(user, chat, "/start", false)
	rig.Eventually(t, "the stranger is logged", func() bool {
		log, _ := os.ReadFile(filepath.Join(r.Root, "gateway.log"))
		return strings.Contains(string(log), "allow_from")
	})
	rig.Has(t, r.runNext(), user)
	rig.Same(t, "answers to a stranger", len(telegram.Messages()), 0)

	settings := r.next("toml")
	r.Config(settings)
	telegram.Say(user, chat, "/help", false)
	awaitMessage(t, telegram, "/tasks") // No command has run since the edit.
	rig.Has(t, r.runNext(), "Wrote "+r.home)
	r.runNext()
	r.replace("3810b011", r.succeeded("./backup.sh").ID.Short())
	r.sees(awaitMessage(t, telegram, "412 files saved").Text)

	r.runNext()
	request := awaitMessage(t, telegram, "git tag v1.2")
	rig.Same(t, "the request's buttons", request.Buttons, []string{"Approve", "Deny"})
	telegram.Press(user, request, "Approve")
	rig.Has(t, r.succeeded("Tag this commit").Result(), "allowed")

	r.Config(settings + r.next("toml"))
	r.runNext()
	telegram.Say(user, chat, strings.TrimSpace(r.next("text")), false)
	result := awaitMessage(t, telegram, "The login works.")
	rig.Same(t, "the result's buttons", result.Buttons, []string{"Diff", "Land", "Discard"})

	r.Run("cron", "run", "--wait", "morning")
	awaitMessage(t, telegram, "Waits for review (1)")

	telegram.Press(user, result, "Diff")
	awaitMessage(t, telegram, "+fixed")
	telegram.Press(user, result, "Land")
	awaitMessage(t, telegram, "landed on main")
	rig.Same(t, "the landed file", repo.Read("src/login"), "fixed\n")

	rig.Lacks(t, r.Run("status"), "nothing hears")
	r.Run("gateway", "stop")
	rig.Has(t, r.Run("status"), "Chat  nothing hears telegram")
}

// awaitMessage returns the bot's first message with a text, once there is one.
func awaitMessage(t *testing.T, service fakechat.Fake, text string) (found fakechat.Message) {
	t.Helper()
	rig.Eventually(t, "the phone shows "+text, func() bool {
		for _, found = range service.Messages() {
			if strings.Contains(found.Text, text) {
				return true
			}
		}
		return false
	})
	return found
}
