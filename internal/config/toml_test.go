package config_test

import (
	"fmt"
	"strings"
	"testing"
)

func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestOnlyTheFirstUnknownKeysAreListed(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		numbered("k%d = 1\n", 20_000),
		numbered("[k%d]\nwithin = 1\n", 20_000),
		"acp.x = {" + numbered("k%d = 1, ", 20_000) + "command = []}",
	} {
		_, err := load(t, text, "")
		lines := strings.Split(fmt.Sprint(err), "\n")
		if len(lines) != 11 || !strings.Contains(lines[0], `line 1: unknown key`) ||
			!strings.HasSuffix(lines[10], "19990 more keys are unknown") {
			t.Errorf("%.30q: got %.1000q", text, lines)
		}
	}
}

func TestAFileWithTooManyKeysIsRefused(t *testing.T) {
	t.Parallel()
	_, err := load(t, numbered("[acp.k%d]\ncommand = ['a']\n", 4000), "")
	if !strings.Contains(fmt.Sprint(err), "over the limit of 10,000 keys") {
		t.Errorf("got %v", err)
	}
}
