package shim

import (
	"slices"
	"strings"
	"testing"
)

func TestTheEndOfAStreamBeginsWithAWholeWord(t *testing.T) {
	const word = "tok-0123456789"
	var last lastLine
	_, _ = last.Write([]byte(strings.Repeat(word+" ", 1000)))
	words := slices.Compact(strings.Fields(last.text()))
	if !slices.Equal(words, []string{word}) {
		t.Errorf("it has the words %q, and half a secret could not be masked", words)
	}
}
