package schedule

import (
	"testing"
	"time"
)

func TestAPastTimeIsTheLastThatFits(t *testing.T) {
	now := time.Date(2027, 3, 28, 7, 0, 0, 0, time.UTC) // 09:00 in Berlin, the day that its clocks went forward
	for text, want := range map[string]string{
		"1d":                   "2027-03-27 07:00",
		" 2 Hours ago ":        "2027-03-28 05:00",
		"-90m":                 "2027-03-28 05:30",
		"now":                  "2027-03-28 07:00",
		"18:00":                "2027-03-27 17:00",
		"8am":                  "2027-03-28 06:00",
		"Today":                "2027-03-27 23:00",
		"today 18:00":          "2027-03-28 16:00",
		"yesterday":            "2027-03-26 23:00",
		"yesterday 8:30":       "2027-03-27 07:30",
		"2027-01-31":           "2027-01-30 23:00",
		"2027-01-31T09:00:00Z": "2027-01-31 09:00",
		"+1d":                  "refused",
		"7":                    "refused",
		"25:00":                "refused",
		"todays":               "refused",
		"":                     "refused",
	} {
		at, err := ParsePast(text, "Europe/Berlin", now)
		got := at.UTC().Format("2006-01-02 15:04")
		if err != nil {
			got = "refused"
		}
		if got != want {
			t.Errorf("%q: got %s (%v), want %s", text, got, err, want)
		}
	}
}

func FuzzParsePast(f *testing.F) {
	for _, seed := range []string{"1d", "18:00", "yesterday 6pm", "2027-01-31 09:00+02:00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		at, err := ParsePast(text, "Europe/Berlin", time.Date(2027, 3, 28, 7, 0, 0, 0, time.UTC))
		if err == nil && at.Year() > 10_000 {
			t.Errorf("%q is read as %s", text, at)
		}
	})
}
