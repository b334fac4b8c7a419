package generate

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/external/media"
	"github.com/errand-run/errand/internal/testkit/fakemedia"
	"github.com/errand-run/errand/task"
)

func loadConfig(t *testing.T, text string) (*config.Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "errand.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return config.Load(path, path+".env")
}

func TestTheConfigDescribesAModelThatErrandDoesNotKnow(t *testing.T) {
	t.Setenv("MEDIA_KEY", fakemedia.Key)
	for _, section := range []string{"example/jingle", "fal/Example/Jingle"} {
		fake := fakemedia.New(t)
		settings, err := loadConfig(t, fmt.Sprintf(`
[providers.fal]
base_url = %q
api_key_env = "MEDIA_KEY"
[fal.%q]
inputs = { genre = "polka", length = "5s", mix = { bass = 2 } }
prompt_field = "text"
duration_field = "length"
duration_form = "With-Unit"
`, fake.Fal().BaseURL, section))
		if err != nil {
			t.Fatal(err)
		}
		request := task.Request{Prompt: "p", Media: &task.MediaRequest{Model: "fal/example/jingle", DurationSeconds: 9}}
		order, err := Prepare(settings, task.KindMusic, request)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := media.Submit(t.Context(), order.provider, order.request); err != nil {
			t.Fatal(err)
		}
		const want = `{"genre":"polka","length":"9s","mix":{"bass":2},"text":"p"}`
		got := string(fake.Jobs()[0].Input)
		if got != want {
			t.Errorf("sent %s, want %s", got, want)
		}
	}
}

func TestAMistakeInASectionOnAModelIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"[fal.veo3]":                          "write its whole id",
		"[fal.'a/b']\nduration_form = 'secs'": `duration_form is "secs"`,
		"[fal.'a/b']\nsize_form = 'pair'":     `size_form is "pair"`,
		"[fal.'a/b']\ninputs = { cfg = nan }": "JSON cannot hold",
		"[fal.'a/b']\n[fal.'A/b']":            "make them one",
	} {
		if _, err := loadConfig(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
