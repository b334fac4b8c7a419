package secret_test

import (
	"net/url"
	"slices"
	"testing"

	"github.com/errand-run/errand/internal/secret"
)

func TestSecretsAreKnownByTheNamesOfTheirVariables(t *testing.T) {
	t.Parallel()
	got := secret.InEnv([]string{
		"GITHUB_TOKEN=one", "PGPASSWORD=t=o", "openai_api_key=three", "AWS_SECRET_ACCESS_KEY=/K7MDENG+bPxRfiCY",
		"HOME=/home/me", "MONKEY=banana", "TOKENIZERS_PARALLELISM=false", "GOOGLE_APPLICATION_CREDENTIALS=" + t.TempDir(),
	})
	if want := (secret.Set{"one", "t=o", "three", "/K7MDENG+bPxRfiCY"}); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHideMasksEachSecretWholeAndNoOrdinaryWord(t *testing.T) {
	t.Parallel()
	set := secret.Set{"", "test", "sample-secret", "sample-secret-and-more"}
	got := set.Hide("test sample-secret-and-more, sample-secret, sample-secret")
	if want := "test [secret], [secret], [secret]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHideMasksASecretThatLostItsWhiteSpace(t *testing.T) {
	t.Parallel()
	set := secret.Set{"sample-secret\r", "two  spaces", "first-line\nsecond-line\n"}
	if got, want := set.Hide("sample-secret, two spaces, second-line"), "[secret], [secret], [secret]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHideURLKeepsOnlyWhereItLeads(t *testing.T) {
	t.Parallel()
	u, err := url.Parse("https://me:pw@hooks.test:8443/in/sample-secret/a%2Fb/x4Tq9LmZr2VbN8sKd0WyHe7c?token=abc#part")
	if err != nil {
		t.Fatal(err)
	}
	if got, want := (secret.Set{"sample-secret"}).HideURL(*u), "https://[secret]@hooks.test:8443/in/[secret]/a%2Fb/[secret]?[secret]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
