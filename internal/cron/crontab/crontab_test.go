package crontab

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/task"
)

func only(t *testing.T, text string) Entry {
	t.Helper()
	entries, err := Parse(text)
	if err != nil || len(entries) != 1 {
		t.Fatalf("%q gives %+v, %v", text, entries, err)
	}
	return entries[0]
}

func TestVariablesHoldForTheLinesBelowThem(t *testing.T) {
	entries, err := Parse("\uFEFF# a comment\r\n A = two words # kept \r\nB=' x '\n\"C D\"=\"\"\n@daily first\n\n" +
		"A=$HOME\nE=\"open\n0 0 * * *\tF=1 second # kept")
	want := []Entry{
		{
			Line:    5,
			Expr:    "@daily",
			Command: "first",
			Env:     map[string]string{"A": "two words # kept", "B": " x ", "C D": ""},
		},
		{
			Line: 9, Expr: "0 0 * * *", Command: "F=1 second # kept",
			Env: map[string]string{"A": "$HOME", "B": " x ", "C D": "", "E": `"open`},
		},
	}
	if err != nil || !reflect.DeepEqual(entries, want) {
		t.Errorf("got %+v, %v", entries, err)
	}
}

func TestPercentSigns(t *testing.T) {
	for text, want := range map[string][2]string{
		`date +\%F`:           {`date +%F`, ""},
		`mail joe%Hi,%%Bye%`:  {`mail joe`, "Hi,\n\nBye\n"},
		`cat%100\% of a\b`:    {`cat`, "100% of a\\b\n"},
		`echo "50%"`:          {`echo "50`, "\"\n"},
		`echo \\%in`:          {`echo \\`, "in\n"},
		`cat%`:                {`cat`, ""},
		`find . -exec x \; \`: {`find . -exec x \; \`, ""},
	} {
		e := only(t, "@daily "+text)
		if [2]string{e.Command, e.Input} != want {
			t.Errorf("%s gives %q and %q", text, e.Command, e.Input)
		}
	}
}

func TestTimesAreThoseOfCron(t *testing.T) {
	for fields, want := range map[string]string{
		"0 0 1,15 * 5":    "01-01 01-08 01-15 01-22", // either day field
		"0 0 */2 * 1":     "01-11 01-25 02-01 02-15", // both, as one begins with a star
		"0 0 1-7 * */7":   "01-03 02-07 03-07 04-04",
		"0 0 5,* * 1":     "01-01 01-02 01-03 01-04",
		"0 0 * * 7":       "01-03 01-10 01-17 01-24",
		"0 0 * * 6-7":     "01-02 01-03 01-09 01-10",
		"0 0 * FEB Mon":   "02-01 02-08 02-15 02-22",
		"*/90 */48 * * *": "01-01 01-02 01-03 01-04",
		"0 0 9~9 * *":     "01-09 02-09 03-09 04-09",
		"@Midnight":       "01-01 01-02 01-03 01-04",
		"@annually":       "01-01 01-01 01-01 01-01",
	} {
		expr := only(t, fields+" true").Expr
		times, err := schedule.Of("", task.Schedule{Kind: task.ScheduleCron, Expr: expr, TZ: "UTC"})
		if err != nil {
			t.Errorf("%s: %v", fields, err)
			continue
		}
		var days []string
		eve := task.TimeOf(time.Date(2026, 12, 31, 12, 0, 0, 0, time.UTC))
		for _, at := range schedule.Upcoming(times, times.Next(eve), 4) {
			days = append(days, at.Time().UTC().Format("01-02"))
		}
		if strings.Join(days, " ") != want {
			t.Errorf("%s, as %s, is due on %s", fields, expr, days)
		}
	}
}

func TestALineThatCannotBeUsedSaysWhy(t *testing.T) {
	for text, want := range map[string]string{
		"export A=1":           "neither NAME=VALUE",
		"* * * * *":            "and then a command",
		"@daily %input":        "no command",
		"0 0 0 * * * x":        "more than five",
		"0 22-2 * * * x":       "backwards",
		"@daily caf\xe9":       "not UTF-8",
		"A=caf\xe9\n@daily ls": "variable above it",
	} {
		e := only(t, text)
		if e.Err == nil || !strings.Contains(e.Err.Error(), want) {
			t.Errorf("%q: %v", text, e.Err)
		}
	}
	for _, text := range []string{"a\x00", strings.Repeat("#", MaxBytes+1), strings.Repeat("A=1\n", maxLines+1)} {
		if _, err := Parse(text); err == nil {
			t.Errorf("%.20q was read", text)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("A='x'\n-1~5 */90 */2 * 1,* -n cat%a\\%%\n@reboot x\n# c\nbad")
	f.Fuzz(func(t *testing.T, text string) {
		entries, err := Parse(text)
		last := 0
		for _, e := range entries {
			fields := len(strings.Fields(e.Expr))
			isUsable := strings.TrimSpace(e.Command) != "" && (fields == 1 || fields == 5)
			if e.Line <= last || isUsable != (e.Err == nil) {
				t.Fatalf("after line %d came %+v", last, e)
			}
			last = e.Line
		}
		if err != nil || strings.Contains(text, "\r") || len(text) > MaxBytes/2 {
			return
		}
		fromWindows, _ := Parse("\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"))
		if !reflect.DeepEqual(fromWindows, entries) {
			t.Fatalf("with CRLF and a BOM it gives %+v, and without %+v", fromWindows, entries)
		}
	})
}
