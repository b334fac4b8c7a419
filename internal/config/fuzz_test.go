package config_test

import (
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/config"
)

func FuzzParseDuration(f *testing.F) {
	for _, text := range []string{
		"90s", "1h30m", "7d", " 5 Minutes ", ".5ms1ms", "1.5w", "36500d", "36501d", "0", "5", "-1s", "1h5", "1e3s", "",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		// Past this, a float64 no longer holds each millisecond's nanoseconds.
		const slack = time.Millisecond
		d, err := config.ParseDuration(text)
		standard, standardErr := time.ParseDuration(text)
		if err != nil {
			plain := !strings.ContainsAny(text, "+-nuµμ") && !strings.Contains(text, ".h") &&
				!strings.Contains(text, ".m") && !strings.Contains(text, ".s")
			if standardErr == nil && plain && standard > slack && standard < config.MaxDuration-slack {
				t.Errorf("Go reads it as %s, and errand says: %v", standard, err)
			}
			return
		}
		if d < time.Millisecond || d > config.MaxDuration || d%time.Millisecond != 0 {
			t.Errorf("it is read as %s", d)
		}
		if standardErr == nil && (d-standard).Abs() > slack {
			t.Errorf("it is read as %s, and by Go as %s", d, standard)
		}
		again, err := config.ParseDuration(d.String())
		if again != d {
			t.Errorf("%s is read back as %s, %v", d, again, err)
		}
	})
}
