package schedule_test

import (
	"testing"
	"time"
	"unicode/utf8"

	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/task"
)

// They change their clocks at 02:00, at midnight, by half an hour, by two hours, and never.
// Apia left out a whole day.
var zones = []string{
	"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Antarctica/Troll", "Pacific/Apia",
	"UTC",
}

func zoneAt(t *testing.T, i uint8) *time.Location {
	zone, err := schedule.Zone(zones[int(i)%len(zones)])
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

func seconds(t testing.TB, text string) uint32 {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return uint32(at.Unix())
}

func checkRefusal(t *testing.T, err error) {
	t.Helper()
	text := err.Error()
	if len(text) > 2<<10 || !utf8.ValidString(text) {
		t.Errorf("the error has %d bytes: %.300q", len(text), text)
	}
}

// A gateway asks for the next time from wherever it wakes up, so each instant before a due
// time must lead to that one. Otherwise a restart would skip a run or add one.
func FuzzExpression(f *testing.F) {
	for _, expr := range []string{
		"30 2 * * *", "*/20 * * * *", "@weekly", "0 0 L * *", "15 0,1,2 15W * *", "0 9 * * FRI#3", "*/7 59 1 29 2 +mon",
		"0 22-2 * * 5-7", "1 2 3",
	} {
		for i, at := range []string{
			"2027-10-31T00:45:00Z", "2027-03-14T06:59:59Z", "2027-09-05T03:00:00Z", "2027-04-03T14:40:00Z",
			"2040-12-30T12:00:00Z", "2011-12-29T23:00:00Z",
		} {
			f.Add(expr, uint8(i), seconds(f, at), uint16(40_000), uint16(i*100))
		}
	}
	f.Fuzz(func(t *testing.T, expr string, zone uint8, from uint32, share, stagger uint16) {
		times, err := schedule.Of("job", task.Schedule{
			Kind:      task.ScheduleCron,
			Expr:      expr,
			TZ:        zoneAt(t, zone).String(),
			StaggerMs: int64(stagger) * 1000,
		})
		if err != nil {
			checkRefusal(t, err)
			return
		}
		after := task.Time(from) * 1000
		for range 3 {
			due := times.Next(after)
			if due <= after {
				t.Fatalf("after %s it is due at %s", after.Time().UTC(), due.Time().UTC())
			}
			for _, woken := range []task.Time{after + (due-after)*task.Time(share)>>16, due - 1} {
				got := times.Next(woken)
				if got != due {
					t.Fatalf("after %s it is due at %s, but after %s at %s", after.Time().UTC(), due.Time().UTC(),
						woken.Time().UTC(), got.Time().UTC())
				}
			}
			after = due
		}
	})
}

// For --at and for --cron, a time is due when the zone's clock first shows it or anything later.
func FuzzWallClock(f *testing.F) {
	for i, reading := range []string{
		"2027-06-01T09:00:00Z", "2027-03-28T02:30:00Z", "2027-10-31T02:30:00Z", "2027-03-14T02:30:00Z",
		"2027-11-07T01:30:00Z", "2027-09-05T00:00:00Z", "2011-12-30T12:00:00Z",
	} {
		for zone := range zones {
			f.Add(seconds(f, reading)+uint32(i), uint8(zone))
		}
	}
	f.Fuzz(func(t *testing.T, shown uint32, zone uint8) {
		reading, in := time.Unix(int64(shown), 0).UTC(), zoneAt(t, zone)
		at, err := schedule.ParseAt(reading.Format(time.DateTime), in.String(), time.Time{})
		if err != nil {
			t.Fatal(err)
		}
		times, err := schedule.Of("", task.Schedule{
			Kind: task.ScheduleCron,
			Expr: reading.Format("5 4 15 2 1 *"),
			TZ:   in.String(),
		})
		if err != nil {
			t.Fatal(err)
		}
		byCron := times.Next(task.TimeOf(reading.AddDate(0, 0, -2))).Time()
		if !at.Equal(byCron) {
			t.Errorf("%s in %s is %s for --at, and %s for --cron", reading.Format(time.DateTime), in, at.UTC(),
				byCron.UTC())
		}
		for _, sooner := range []time.Duration{0, time.Second, 30 * time.Minute, time.Hour, 2 * time.Hour} {
			clock := at.Add(-sooner).In(in).Format(time.DateTime)
			reached := clock >= reading.Format(time.DateTime)
			if reached != (sooner == 0) {
				t.Errorf("%s in %s is %s, and %s before that the clock shows %s", reading.Format(time.DateTime), in,
					at.UTC(), sooner, clock)
			}
		}
	})
}

// Whatever is accepted must be stored as a job that is due at that instant, once.
func FuzzParseAt(f *testing.F) {
	for i, text := range []string{
		"20m", "+1d 2h", "1.5 weeks", "2027-02-03", "2027-02-03 09:00", "2027-02-03t09:00:59.999z",
		"2027-02-03T09:00 +0530",
		"2027-02-30T09:00", "9999-12-31T23:59-01:00", "0000-01-01T00:00+01:00", "tomorrow", "",
	} {
		f.Add(text, uint8(i))
	}
	f.Fuzz(func(t *testing.T, text string, zone uint8) {
		tz := zoneAt(t, zone).String()
		at, err := schedule.ParseAt(text, tz, time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))
		if err != nil {
			checkRefusal(t, err)
			return
		}
		stored := schedule.At(at, tz)
		times, err := schedule.Of("job", stored)
		if err != nil {
			t.Fatalf("it was read as %s, which no job takes: %v", at, err)
		}
		due := task.TimeOf(at)
		if times.Next(due-1) != due || times.Next(due) != 0 {
			t.Errorf("it was read as %s, and stored as %s", at, stored.At)
		}
		if again, err := schedule.ParseAt(stored.At, tz, time.Time{}); err != nil || !again.Equal(at) {
			t.Errorf("%s is read back as %s, %v", stored.At, again, err)
		}
	})
}
