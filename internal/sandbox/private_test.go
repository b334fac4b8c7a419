package sandbox

import (
	"os"
	"path/filepath"
	"testing"
)

func TestASandboxMendsWhatAPowerCutLeftOfTheOneBefore(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	policy := Policy{StateRoot: t.TempDir(), GitConfig: "[user]\n\tname = Ann\n"}
	work := Work{Dir: t.TempDir(), Private: Private(t.TempDir())}
	written, gitConfig := filepath.Join(work.Dir, ".mcp.json"), filepath.Join(work.Private.home(), ".gitconfig")
	_, err := policy.Prepare(work)
	must(err)
	must(os.WriteFile(written, []byte("{}"), 0o600))
	must(os.Truncate(gitConfig, 0))

	retry, err := policy.Prepare(work)
	must(err)
	setAside, err := retry.Finish()
	must(err)
	if _, err := os.Lstat(written); err == nil || len(setAside) != 1 {
		t.Errorf("the first sandbox's settings stay in force; it set aside %q", setAside)
	}
	text, err := os.ReadFile(gitConfig)
	must(err)
	if string(text) != policy.GitConfig {
		t.Errorf("git's config is %q", text)
	}
}
