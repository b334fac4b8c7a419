package batch

import (
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/client/api"
)

func TestAListReadsTheSameHoweverItWasSaved(t *testing.T) {
	for name, text := range map[string]string{
		"plain":         "a b\né\n",
		"no last break": "a b\né",
		"Windows":       "\xef\xbb\xbfa b\r\né\r\n",
		"old Mac":       "a b\ré\r",
		"blank lines":   "\na b\n \t\n\r\né\n\n",
		"UTF-16":        "\xff\xfea\x00 \x00b\x00\r\x00\n\x00\xe9\x00",
	} {
		got, err := ReadLines(strings.NewReader(text))
		if err != nil || !slices.Equal(got, []string{"a b", "é"}) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestAnItemKeepsItsBytes(t *testing.T) {
	got, err := ReadLines(strings.NewReader(" caf\xe9 \n"))
	if err != nil || !slices.Equal(got, []string{" caf\xe9 "}) {
		t.Errorf("as a line: got %q, %v", got, err)
	}
	got, err = ReadNulSeparated(strings.NewReader("a\r\nb\x00 \x00\x00\xef\xbb\xbf"))
	if err != nil || !slices.Equal(got, []string{"a\r\nb", " ", "\xef\xbb\xbf"}) {
		t.Errorf("between NULs: got %q, %v", got, err)
	}
}

func TestAListThatCannotBeReadIsRefused(t *testing.T) {
	for want, text := range map[string]string{
		"give -0":        "a\x00b\x00",
		"limit of 8 MiB": strings.Repeat("x", api.MaxBatchBytes+1),
	} {
		if _, err := ReadLines(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
