package doctor

import (
	"os"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/config/home"
)

func TestAMissingKeyIsReportedOnceForAModelThatAgentsShare(t *testing.T) {
	e := &exam{root: home.Root(t.TempDir())}
	const settings = `
[providers.local]
api = "openai"
api_key_env = "ERRAND_TEST_UNSET_KEY"
[agents.main]
model = "local/small"
[agents.other]
model = "local/small"
`
	if err := os.WriteFile(e.root.Config(), []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	e.checkConfig()
	times := 0
	for _, c := range e.report.Checks {
		times += strings.Count(c.Detail, "ERRAND_TEST_UNSET_KEY")
	}
	if times != 1 {
		t.Errorf("got %+v", e.report.Checks)
	}
}
