package media

import (
	"path/filepath"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/errand-run/errand/internal/testkit/seeded"
)

func TestAnyTextMakesASafeStem(t *testing.T) {
	seeded.Rapid(500)
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.OneOf(rapid.String(),
			rapid.SampledFrom([]string{"..", "/", "-", "\x00", "\xff", ".png", strings.Repeat("𐐀", 70)}))
		s := stem(strings.Join(rapid.SliceOf(pieces).Draw(t, "name"), ""), Image)
		if !filepath.IsLocal(s) || strings.ContainsAny(s, `./\ `) || s[0] == '-' || len(s) > 200 ||
			!utf8.ValidString(s) || strings.ContainsFunc(s, unicode.IsControl) {
			t.Fatalf("the stem is %q", s)
		}
	})
}

func TestExtensionFollowsTheContent(t *testing.T) {
	for head, want := range map[string]string{
		"\xff\xd8\xff\xe0": ".jpg", "RIFF0000WEBPVP8 ": ".webp", "RIFF0000WAVEfmt ": ".wav", "OggS\x00": ".ogg",
		"fLaC":         ".flac",
		"\xff\xfb\x90": ".mp3", "\x00\x00\x00\x10ftypM4A 0000": ".m4a", "\x1a\x45\xdf\xa3": ".webm",
		"#!/bin/sh": ".bin", "\xff": ".bin",
	} {
		if got, err := extension([]byte(head), Music); got != want || err != nil {
			t.Errorf("%q gave %q and %v, want %q", head, got, err, want)
		}
	}
}
