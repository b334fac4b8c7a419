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

func FuzzParseStart(f *testing.F) {
	for _, text := range []string{"18:00", "2:30 am", "12AM", "2h", "+1d", "2027-03-28 02:30", "2020-01-01", "7"} {
		f.Add(text, uint32(3600))
	}
	f.Fuzz(func(t *testing.T, text string, seconds uint32) {
		// These three days have the night in which Berlin's clocks go forward.
		now := time.Date(2027, 3, 27, 0, 0, int(seconds%(3*24*3600)), 0, time.UTC)
		at, err := ParseStart(text, "Europe/Berlin", now)
		padded, paddedErr := ParseStart(" \t"+text+"\r\n", "Europe/Berlin", now)
		if (err == nil) != (paddedErr == nil) || !at.Equal(padded) {
			t.Errorf("it gives %s, %v, and with white space around it %s, %v", at, err, padded, paddedErr)
		}
		if err != nil {
			return
		}
		_, notADate := ParseAt(text, "Europe/Berlin", now)
		isTimeOfDay := notADate != nil
		if at.Before(now.Add(-time.Minute)) || isTimeOfDay && (!at.After(now) || at.Sub(now) > 24*time.Hour) {
			t.Errorf("at %s it is read as %s", now, at)
		}
	})
}
