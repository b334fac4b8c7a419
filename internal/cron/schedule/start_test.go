package schedule

import (
	"testing"
	"time"
)

func TestAStartIsTheNextTimeThatFits(t *testing.T) {
	now := time.Date(2027, 3, 27, 16, 0, 0, 0, time.UTC) // 17:00 in Berlin, the day before its clocks go forward
	for text, want := range map[string]string{
		"18:00":            "2027-03-27 17:00",
		" 6 pm ":           "2027-03-27 17:00",
		"17:00":            "2027-03-28 15:00",
		"9:30":             "2027-03-28 07:30",
		"2h":               "2027-03-27 18:00",
		"2027-04-01":       "2027-03-31 22:00",
		"2027-04-01 09:00": "2027-04-01 07:00",
		"2026-04-01":       "refused",
		"25:00":            "refused",
		"":                 "refused",
	} {
		at, err := ParseStart(text, "Europe/Berlin", now)
		got := at.UTC().Format("2006-01-02 15:04")
		if err != nil {
			got = "refused"
		}
		if got != want {
			t.Errorf("%q: got %s (%v), want %s", text, got, err, want)
		}
	}
}
