package proc_test

import (
	"testing"

	"github.com/errand-run/errand/internal/util/proc"
)

func limits(t *testing.T, text string) proc.Limits {
	t.Helper()
	parsed, err := proc.ParseLimits(text)
	check(t, err)
	return parsed
}

func TestLimitsAreReadAsTheyWereWritten(t *testing.T) {
	t.Parallel()
	const text = "nice=-2 core=0:unlimited fsize=1024000 nofile=1024:524288"
	got := limits(t, text+" unheard-of=1").String()
	if got != text {
		t.Errorf("got %q", got)
	}
	for _, bad := range []string{"", "fsize=1", "nice=0 fsize=-1", "nice=0 fsize=1:", "nice=low"} {
		if _, err := proc.ParseLimits(bad); err == nil {
			t.Errorf("%q was taken", bad)
		}
	}
}

func TestOnlyAHigherHardLimitOrALowerNicenessExceedsACeiling(t *testing.T) {
	t.Parallel()
	ceiling := limits(t, "nice=5 nofile=1000")
	for text, want := range map[string]bool{
		"nice=5 nofile=1000":         false,
		"nice=19 nofile=10 fsize=10": false,
		"nice=4 nofile=10":           true,
		"nice=5 nofile=10:1001":      true,
		"nice=5":                     true,
	} {
		if limits(t, text).Exceed(ceiling) != want {
			t.Errorf("%q exceeds it: %v", text, !want)
		}
	}
}

func FuzzParseLimits(f *testing.F) {
	for _, seed := range []string{
		proc.Ceiling().String(), "nice=-3 core=0:unlimited nofile=1024:524288", "nice=0 as=1:", "nice=1 new=2", "",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		limits, err := proc.ParseLimits(text)
		if err != nil {
			return
		}
		again, err := proc.ParseLimits(limits.String())
		if err != nil || again != limits {
			t.Errorf("%q is %v, and that is %v: %v", text, limits, again, err)
		}
	})
}
