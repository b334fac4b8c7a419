package cron_test

import (
	"testing"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/testkit/rig"
)

func TestAJobsVariablesAreGivenInEitherSpelling(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Env = append(r.Env, "COLOUR=teal")
	job := func(args ...string) api.Job { return rig.Decode[api.Job](t, r.Run(append(args, "--json")...)) }

	added := job("cron", "add", "--name", "paint", "--every", "1h", "--command", "true", "--env", "COLOUR",
		"--command-env", "A=1", "--env", "B=2,3")
	rig.Same(t, "the variables", added.Payload.Env, map[string]string{"COLOUR": "teal", "A": "1", "B": "2,3"})
	edited := job("cron", "edit", "paint", "--clear-command-env", "--env", "C=4")
	rig.Same(t, "those after an edit", edited.Payload.Env, map[string]string{"C": "4"})
	rig.Has(t, r.Try("cron", "edit", "paint", "--env", "UNSET").Stderr, "that is set here")
}
