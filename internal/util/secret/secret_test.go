package secret_test

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/errand-run/errand/internal/util/secret"
)

func TestSecretsAreKnownByTheNamesOfTheirVariables(t *testing.T) {
	t.Parallel()
	got := secret.InEnv([]string{
		"GITHUB_TOKEN=one", "PGPASSWORD=t=o", "openai_api_key=three", "AWS_SECRET_ACCESS_KEY=/K7MDENG+bPxRfiCY",
		"MYSQL_PWD=four", "OLDPWD=gone", "BYPASS=everything",
		"HOME=/home/me", "MONKEY=banana", "TOKENIZERS_PARALLELISM=false",
		"GOOGLE_APPLICATION_CREDENTIALS=" + t.TempDir(),
	})
	want := (secret.Set{"one", "t=o", "three", "/K7MDENG+bPxRfiCY", "four"})
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHideMasksEachSecretWholeAndNoOrdinaryWord(t *testing.T) {
	t.Parallel()
	set := secret.Set{"", "test", "sample-secret", "sample-secret-and-more"}
	got := set.Hide("test sample-secret-and-more, sample-secret, sample-secret")
	want := "test [secret], [secret], [secret]"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHideMasksASecretThatLostItsWhiteSpace(t *testing.T) {
	t.Parallel()
	set := secret.Set{"sample-secret\r", "two  spaces", "first-line\nsecond-line\n"}
	got, want := set.Hide("sample-secret, two spaces, second-line"), "[secret], [secret], [secret]"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHideURLKeepsOnlyWhereItLeads(t *testing.T) {
	t.Parallel()
	u, err := url.Parse("https://me:pw@hooks.test:8443/in/sample-secret/a%2Fb/x4Tq9LmZr2VbN8sKd0WyHe7c?token=abc#part")
	if err != nil {
		t.Fatal(err)
	}
	got := (secret.Set{"sample-secret"}).HideURL(*u)
	want := "https://[secret]@hooks.test:8443/in/[secret]/a%2Fb/[secret]?[secret]"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRedactMasksThePasswordOfAnyURLAndHideDoesNot(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"psql postgres://app:pw@db:5432/shop":             "psql postgres://app:[secret]@db:5432/shop",
		`{"url":"redis://:p@ss!w0rd@cache"}`:              `{"url":"redis://:[secret]@cache"}`,
		"git clone https://ghp_0123456789abcdefghij@h/r":  "git clone https://[secret]@h/r",
		"jdbc:postgresql://db/shop?user=a&password=b&x=1": "jdbc:postgresql://db/shop?user=a&password=[secret]&x=1",
		"http://host:8080/@me ssh://git@host me@host":     "",
		`{"url":"http://host:80","to":"me@host"}`:         "",
		"https://me:$PASSWORD@h https://me:${pw}@h":       "",
		"https://me:xxx https://me:[secret]@h a://b:***@": "",
	} {
		got := (secret.Set{}).Redact(text)
		if got != cmp.Or(want, text) {
			t.Errorf("%q gives %q", text, got)
		}
		hidden := (secret.Set{}).Hide(text)
		if hidden != text {
			t.Errorf("Hide changed %q to %q", text, hidden)
		}
	}
}

func TestAPasswordInAVariablesURLIsASecretByItself(t *testing.T) {
	t.Parallel()
	set := secret.InEnv([]string{
		"DATABASE_URL=postgres://app:long%2Fpassword@db/shop", "DEV=postgres://postgres:postgres@db",
	})
	got, want := set.Hide("long/password, long%2Fpassword, postgres"), "[secret], [secret], postgres"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHideMasksASecretThatWasEscaped(t *testing.T) {
	t.Parallel()
	got := secret.Set{`pass"word\1`}.Hide(`pass\"word\\1 pass\\\"word\\\\1 pass%22word%5C1`)
	want := "[secret] [secret] [secret]"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// With two letters, secrets overlap and contain each other in every way.
func TestEveryByteOfEverySecretIsFoundAndNoOther(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		set := secret.Set(rapid.SliceOfN(rapid.StringMatching(`[ab]{8,11}`), 1, 30).Draw(t, "secrets"))
		text := rapid.StringMatching(`[ab]{0,200}`).Draw(t, "text") + "."
		want := []byte(text)
		var wantFound secret.Set
		for i := range text {
			for _, value := range set {
				if strings.HasPrefix(text[i:], value) {
					copy(want[i:], strings.Repeat("*", len(value)))
					wantFound = append(wantFound, value)
				}
			}
		}
		got := set.Scanner().Scan(secret.Window{Text: text, Final: true}).Blanked()
		if string(got) != string(want) {
			t.Fatalf("got  %s\nwant %s", got, want)
		}
		slices.Sort(wantFound)
		present := set.FoundIn(text)
		if !slices.Equal(present, slices.Compact(wantFound)) {
			t.Fatalf("found %q, want %q", present, wantFound)
		}
	})
}

// A search for each secret in turn would take minutes.
func TestManySecretsAreFoundInALongText(t *testing.T) {
	t.Parallel()
	var set secret.Set
	for i := range 40_000 {
		set = append(set, fmt.Sprintf("sample-key-%05d", i))
	}
	filler := strings.Repeat("sample-key-", 100_000)
	text := filler + " sample-key-39999"
	got := set.FoundIn(text)
	if !slices.Equal(got, set[39_999:]) {
		t.Errorf("found %.100q", got)
	}
	end := strings.TrimPrefix(set.Hide(text), filler)
	if end != " [secret]" {
		t.Errorf("got %.100q", end)
	}
}
