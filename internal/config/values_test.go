package config_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/testkit/seeded"
)

func TestMain(m *testing.M) {
	seeded.Rapid(500)
	m.Run()
}

func TestDurationsAreReadAsPeopleWriteThem(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "1h30m": 90 * time.Minute, "1h 30m": 90 * time.Minute, " 5 Minutes ": 5 * time.Minute,
		"7d": 168 * time.Hour, "2w": 336 * time.Hour, "1.5H": 90 * time.Minute, ".1s": 100 * time.Millisecond,
		"1ms": time.Millisecond, "0.001s": time.Millisecond, "36500d": config.MaxDuration,
	} {
		if got, err := config.ParseDuration(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestABadDurationSaysWhatToWrite(t *testing.T) {
	t.Parallel()
	for want, texts := range map[string][]string{
		"write 30s for seconds": {"30", " 30 "},
		"such as 90s":           {"", "soon", "-5s", "5x", "1,5h", "1e3s", "1:30", "5 5s", "1 month"},
		"use 1ms to 100 years":  {"0s", "0", "0.1ms", "36501d", "99999999999999999999h"},
	} {
		for _, text := range texts {
			if _, err := config.ParseDuration(text); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%q: got %v, want %q", text, err, want)
			}
		}
	}
}

func TestADurationThatGoPrintsIsReadBack(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		want := time.Duration(rapid.Int64Range(1, config.MaxDuration.Milliseconds()).Draw(t, "ms")) * time.Millisecond
		if got, err := config.ParseDuration(want.String()); got != want || err != nil {
			t.Fatalf("%v: got %v, %v", want, got, err)
		}
	})
}

func TestAnyTextIsRefusedOrInRange(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.String(), rapid.StringMatching(`([0-9.]{1,20} ?(ms|s|m|h|d|w)?){1,3}`)).Draw(t,
			"text")
		if got, err := config.ParseDuration(text); err == nil && (got < time.Millisecond || got > config.MaxDuration) {
			t.Fatalf("got %v", got)
		}
	})
}

func TestSizesAreReadWithinTheirRange(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]int64{
		"64MiB": 64 << 20, " 1 gb ": 1e9, "1.5KiB": 0, "4096": 4096, "64": 0, "1,5 GB": 0, "2TiB": 0, "-1MB": 0,
		"big": 0,
	} {
		var size config.Size
		if err := size.UnmarshalText([]byte(text)); size.Bytes != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %d, %v; want %d", text, size.Bytes, err, want)
		}
	}
}
