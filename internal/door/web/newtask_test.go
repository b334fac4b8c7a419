package web

import (
	"net/url"
	"reflect"
	"testing"

	"github.com/errand-run/errand/task"
)

func TestATasksFormAsksOnlyForTheChosenKindOfWork(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	const hidden = "command=ls|wc&prompt=Look%0D%0Aaround+&approve=all&"
	for query, want := range map[string]task.Request{
		"kind=command&agent=acp:codex&sandbox=on": {
			Command: []task.OSString{"ls|wc\n"}, Confinement: task.Confinement{Sandbox: new(true)},
		},
		"kind=agent&agent=builtin:main&worktree=off": {
			Prompt: "Look\naround", AgentID: "main", WorktreeOptions: task.WorktreeOptions{Worktree: new(false)},
		},
		"kind=agent&agent=acp:codex&cwd=~/&timeout=2s": {
			Prompt: "Look\naround", Agent: "codex", Approve: task.ApproveAll, Dir: task.OSString(home), TimeoutMs: 2000,
		},
	} {
		form, _ := url.ParseQuery(hidden + query)
		in, err := submissionOf(form)
		if err != nil || !reflect.DeepEqual(in.Request, want) {
			t.Errorf("%s gives %v and\n%+v, in place of\n%+v", query, err, in.Request, want)
		}
	}
}
