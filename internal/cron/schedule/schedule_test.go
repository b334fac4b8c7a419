package schedule_test

import (
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/task"
)

func TestTheTimesOfAnExpression(t *testing.T) {
	for _, c := range []struct{ expr, tz, after, want string }{
		{"30 2 * * *", "Europe/Berlin", "2027-03-27T12:00:00Z", "03-28 01:00, 03-29 00:30, 03-30 00:30"},
		{"30 2 * * *", "Europe/Berlin", "2027-10-30T12:00:00Z", "10-31 00:30, 11-01 01:30, 11-02 01:30"},
		{"30 2 * * *", "Europe/Berlin", "2027-10-31T01:10:00Z", "11-01 01:30, 11-02 01:30, 11-03 01:30"},
		{"30 * * * *", "Europe/Berlin", "2027-10-31T00:00:00Z", "10-31 00:30, 10-31 01:30, 10-31 02:30"},
		{"30 * * * *", "Europe/Berlin", "2027-03-28T00:00:00Z", "03-28 00:30, 03-28 01:30, 03-28 02:30"},
		{"@DAILY", "Europe/Berlin", "2040-12-30T12:00:00Z", "12-30 23:00, 12-31 23:00, 01-01 23:00"},
		{"0 0 9 13 * fri", "UTC", "2027-01-07T00:00:00Z", "01-08 09:00, 01-13 09:00, 01-15 09:00"},
		{"0 9 13 * +5", "UTC", "2026-01-01T00:00:00Z", "02-13 09:00, 03-13 09:00, 11-13 09:00"},
		{"0 9 * * 5-7", "UTC", "2027-01-01T10:00:00Z", "01-02 09:00, 01-03 09:00, 01-08 09:00"},
		{"0 0 29 2 *", "UTC", "2096-03-01T00:00:00Z", "02-29 00:00, 02-29 00:00, 02-29 00:00"},
		{"*/60 8-21 * * *", "UTC", "2027-01-01T19:30:00Z", "01-01 20:00, 01-01 21:00, 01-02 08:00"},
		{"0 */24 * * *", "utc", "2027-01-01T00:00:00Z", "01-02 00:00, 01-03 00:00, 01-04 00:00"},
		{"0-10/15,30/30 9 * * *", "UTC", "2027-01-01T00:00:00Z", "01-01 09:00, 01-01 09:30, 01-02 09:00"},
		{"0 0 1 */12 *", "UTC", "2027-02-01T00:00:00Z", "01-01 00:00, 01-01 00:00, 01-01 00:00"},
		{"0 0 * * */7", "UTC", "2027-01-01T00:00:00Z", "01-03 00:00, 01-10 00:00, 01-17 00:00"},
		{"0 9 * January Friday-Sunday", "UTC", "2027-01-01T10:00:00Z", "01-02 09:00, 01-03 09:00, 01-08 09:00"},
		{"0 0 9 ? * 5L *", "UTC", "2027-01-01T00:00:00Z", "01-29 09:00, 02-26 09:00, 03-26 09:00"},
		{"0 9 * * *", "+05:30", "2027-01-01T00:00:00Z", "01-01 03:30, 01-02 03:30, 01-03 03:30"},
		{"30 2 * * *", "CET-1CEST,M3.5.0,M10.5.0/3", "2027-03-27T12:00:00Z", "03-28 01:00, 03-29 00:30, 03-30 00:30"},
		{"30 2 * * *", "CET-1CEST,M3.5.0,M10.5.0/3", "2027-10-30T12:00:00Z", "10-31 00:30, 11-01 01:30, 11-02 01:30"},
		{"0 0 * * *", "JST-9", "2027-12-30T12:00:00Z", "12-30 15:00, 12-31 15:00, 01-01 15:00"},
		{"0 0 L * *", "UTC", "2027-01-01T00:00:00Z", "01-31 00:00, 02-28 00:00, 03-31 00:00"},
	} {
		times, err := schedule.Of("job", task.Schedule{Kind: task.ScheduleCron, Expr: c.expr, TZ: c.tz})
		if err != nil {
			t.Fatal(err)
		}
		after, _ := time.Parse(time.RFC3339, c.after)
		var got []string
		for _, at := range schedule.Upcoming(times, times.Next(task.TimeOf(after)), 3) {
			got = append(got, at.Time().UTC().Format("01-02 15:04"))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s in %s after %s: got %v, want %s", c.expr, c.tz, c.after, got, c.want)
		}
	}
}

func TestABadExpressionIsRefusedWithItsCause(t *testing.T) {
	for expr, want := range map[string]string{
		"0 0 30 2 *": "never due", "0 0 31 4,6 *": "never due", "61 * * * *": "cannot be read",
		"* * *": "needs 5 fields",
		"":      "needs 5 fields", "@reboot": "kind boot", "@every 1h": "--every", "TZ=UTC 0 0 * * *": "--tz",
		"*/0 * * * *": "cannot be read",
		"0 0 9 * * +": "cannot be read", "*/90 * * * *": "use --every", "0 0 9 * * * 2028": "names years",
		"70/60 * * * *": "cannot be read",
	} {
		if _, err := schedule.Of("", task.Schedule{Kind: task.ScheduleCron, Expr: expr}); err == nil ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", expr, err, want)
		}
	}
}

func TestAnExpressionThatEndsWithAYearIsNotTakenForOneWithSeconds(t *testing.T) {
	for expr, refused := range map[string]bool{
		"0 12 * * ? *":       true,
		"0 18 ? * MON-FRI *": true,
		"0 0 12 * * ?":       false,
		"0 0 12 ? * MON":     false,
	} {
		if err := schedule.CheckNew(expr); (err != nil) != refused {
			t.Errorf("%q: got %v", expr, err)
		}
	}
}

func TestParseAt(t *testing.T) {
	now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range [][3]string{
		{"20m", "", "2027-01-01T00:20:00Z"}, {"+1d", "", "2027-01-02T00:00:00Z"},
		{"2027-02-03 09:00", "UTC", "2027-02-03T09:00:00Z"},
		{"2027-02-03T09:00:00.000Z", "Asia/Tokyo", "2027-02-03T09:00:00Z"},
		{"2027-02-03T09:00", "Asia/Tokyo", "2027-02-03T00:00:00Z"},
		{"2027-02-03t09:00+01:00", "", "2027-02-03T08:00:00Z"}, {"2027-02-03", "UTC", "2027-02-03T00:00:00Z"},
		{"2027-03-14 02:30", "America/New_York", "2027-03-14T07:00:00Z"},
		{"2027-10-31 02:30", "Europe/Berlin", "2027-10-31T00:30:00Z"},
		{"2027-02-30T09:00", "", "does not exist"}, {"tomorrow", "", "neither"},
		{"20m", "Mars/Olympus", "no time zone"},
	} {
		at, err := schedule.ParseAt(c[0], c[1], now)
		got := at.UTC().Format(time.RFC3339)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c[2]) {
			t.Errorf("%q in %q: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}
