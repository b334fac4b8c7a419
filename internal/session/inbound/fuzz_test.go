package inbound

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzSlashCommand(f *testing.F) {
	for _, text := range []string{
		"/do shop: fix it\n  well", " /STOP ", "/sopt", "/", "/tmp is full", "/etc/hosts", "/approve\u00a012ab 1", "",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		words := strings.Fields(text)
		command, args, isCommand := findCommand(text)
		if isCommand && !slices.Equal(strings.Fields(afterWords(text, 1)), args) {
			t.Errorf("%s has the arguments %q, and the text %q", command.name, args, afterWords(text, 1))
		}
		prompt := afterWords(text, 2)
		if !strings.Contains(text, prompt) || !slices.Equal(strings.Fields(prompt), words[min(2, len(words)):]) {
			t.Errorf("the prompt is %q", prompt)
		}
		hint := refuseUnknownCommand(text)
		if hint != nil && (words[0][0] != '/' || len(hint.Error()) > 300) {
			t.Errorf("it is refused: %v", hint)
		}
		// The hint promises this way to the agent.
		_, _, isCommand = findCommand("see " + text)
		if isCommand || refuseUnknownCommand("see "+text) != nil {
			t.Error("with a word before it, it is still taken for a command")
		}
	})
}

func FuzzFileName(f *testing.F) {
	for _, name := range []string{
		"", "..", "../../AGENTS.md", "a b;$(c)\n.png", "\xff", strings.Repeat("é", 99) + "x",
	} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, given string) {
		name := fileName("message", 1, given)
		isOneWord := name == filepath.Base(name) && !strings.ContainsAny(name, " \t\n\x00'\"`$;&|<>()[]*?\\")
		if !isOneWord || !isFileName(name) || !utf8.ValidString(name) || len(name) > 255 {
			t.Errorf("it is saved as %q", name)
		}
	})
}
