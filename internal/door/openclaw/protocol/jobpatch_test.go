package protocol

import (
	"slices"
	"testing"

	"github.com/errand-run/errand/task"
)

func TestAJobKeepsItsSandboxWhenItsKindOfWorkChanges(t *testing.T) {
	spec := task.JobSpec{Payload: task.Payload{Kind: task.PayloadAgentTurn, Message: "Look"}}
	spec.Payload.Confinement = task.Confinement{Sandbox: new(true), AllowHosts: []string{"npm"}}
	for payload, isSandboxed := range map[string]bool{
		`{"kind": "command", "argv": ["make"]}`:                   true,
		`{"kind": "command", "argv": ["make"], "sandbox": false}`: false,
		`{"kind": "systemEvent", "text": "Hi"}`:                   false,
	} {
		in, err := patched(spec, object{"payload": []byte(payload)})
		p := in.Payload
		if err != nil || p.IsSandboxed() != isSandboxed || isSandboxed && !slices.Contains(p.AllowHosts, "npm") {
			t.Errorf("%s gives %+v and %v", payload, p, err)
		}
	}
}
