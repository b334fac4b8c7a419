package hub_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/delivery/hub"
	"github.com/errand-run/errand/internal/testkit/fakechat/fakeslack"
)

func TestAMissingAppTokenIsReportedWithoutAListener(t *testing.T) {
	slack := fakeslack.New()
	t.Cleanup(slack.Close)
	account, dir := slack.Account(), t.TempDir()
	path, envPath := filepath.Join(dir, "errand.toml"), filepath.Join(dir, "errand.env")
	for appToken, wantError := range map[string]bool{"": true, account.AppToken: false} {
		if err := errors.Join(
			os.WriteFile(path, fmt.Appendf(nil, "[channels.slack]\nbase_url = %q\n", account.BaseURL), 0o600),
			os.WriteFile(envPath, fmt.Appendf(nil, "SLACK_BOT_TOKEN=%s\nSLACK_APP_TOKEN=%s\n", account.Token, appToken),
				0o600),
		); err != nil {
			t.Fatal(err)
		}
		settings, err := config.Load(path, envPath)
		if err != nil {
			t.Fatal(err)
		}
		h := hub.Hub{Config: func() *config.Config { return settings }}
		_, listenError, err := h.Check(t.Context(), settings.Accounts()[0])
		if err != nil || strings.Contains(listenError, "app-level token") != wantError {
			t.Errorf("with the app token %q: got %q, %v", appToken, listenError, err)
		}
	}
}
