package config_test

import (
	"testing"
	"time"

	"github.com/errand-run/errand/internal/config"
)

func TestActiveHoursHoldTheirStartAndNotTheirEnd(t *testing.T) {
	for text, within := range map[string]map[string]bool{
		"08:00-22:00":  {"07:59": false, "08:00": true, "21:59": true, "22:00": false},
		"22:00 – 6:30": {"21:59": false, "23:00": true, "06:29": true, "06:30": false},
		"00:00-24:00":  {"00:00": true, "23:59": true},
		"09:00-09:00":  {"09:00": false, "12:00": false},
	} {
		var hours config.Hours
		check(t, hours.UnmarshalText([]byte(text)))
		for clock, want := range within {
			at, _ := time.Parse("15:04", clock)
			if hours.Contain(at) != want {
				t.Errorf("%s within %s: want %v", clock, text, want)
			}
		}
	}
}

func TestAHeartbeatCanBeTurnedOff(t *testing.T) {
	for text, want := range map[string]time.Duration{"0m": 0, "0": 0, "Off": 0, "10m": 10 * time.Minute} {
		p := config.Period{Duration: time.Hour}
		check(t, p.UnmarshalText([]byte(text)))
		if p.Duration != want {
			t.Errorf("%q: got %v, want %v", text, p.Duration, want)
		}
	}
}
