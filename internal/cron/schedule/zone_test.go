package schedule_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/cron/schedule"
)

func TestAZoneIsReadAsPeopleWriteItOrRefusedByName(t *testing.T) {
	for name, want := range map[string]string{
		" europe/berlin ": "Europe/Berlin", "America/new york": "America/New_York",
		"AMERICA/LOS_ANGELES": "America/Los_Angeles",
		"utc":                 "UTC", "+2": "+02:00", "-0530": "-05:30", "Etc/GMT+5": "Etc/GMT+5",
		"us/pacific": "US/Pacific", "etc/utc": "Etc/UTC",
		"<+0545>-5:45": "<+0545>-5:45",
		"UTC+2":        "write only the offset, as in +2", "PST": `no time zone named "PST"`, "+25:00": "no time zone",
		"../etc":    "no time zone",
		"CET-1CEST": "no time zone", // Without its dates, Go would assume those of the United States.
	} {
		zone, err := schedule.Zone(name)
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && zone.String() != want {
			t.Errorf("%q: got %v and %v, want %s", name, zone, err, want)
		}
	}
}

func TestTheLocalZoneIsNamedHoweverTZGivesIt(t *testing.T) {
	dir := t.TempDir()
	link, copied := filepath.Join(dir, "link"), filepath.Join(dir, "copy")
	if err := os.Symlink("/usr/share/zoneinfo/Asia/Tokyo", link); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(copied, []byte("TZif2\x00\nCET-1CEST,M3.5.0,M10.5.0/3\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for value, want := range map[string]string{
		"Asia/Tokyo": "Asia/Tokyo", ":Asia/Tokyo": "Asia/Tokyo", ":" + link: "Asia/Tokyo",
		copied: "CET-1CEST,M3.5.0,M10.5.0/3",
		"":     "UTC", "JST-9": "JST-9", "UTC+2": "-02:00", "GMT-5:30": "+05:30", "Mars/Olympus": "",
	} {
		t.Setenv("TZ", value)
		if got, err := schedule.LocalZone(); got != want || (err != nil) != (want == "") {
			t.Errorf("TZ=%s: got %q and %v, want %q", value, got, err, want)
		}
	}
}
