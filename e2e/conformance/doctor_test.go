package conformance_test

import (
	"regexp"
	"testing"
)

func TestDoctorShowsTheAgentsVersion(t *testing.T) {
	forEachAgent(t, func(tr *trial) {
		report := tr.Try("doctor").Stdout
		if !regexp.MustCompile(tr.agent.Name + ` is \S+ \d+\.\d+\.\d+\n`).MatchString(report) {
			tr.t.Errorf("doctor says:\n%s", report)
		}
	})
}
