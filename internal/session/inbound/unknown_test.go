package inbound

import "testing"

func TestASentenceThatStartsWithAPathIsNoCommand(t *testing.T) {
	for _, text := range []string{
		"/tmp is full", "/etc/hosts", "/health is slow today", "/docs has a typo", "/app will not build", "see /sta",
	} {
		if err := refuseUnknownCommand(text); err != nil {
			t.Errorf("%q is refused: %v", text, err)
		}
	}
}
