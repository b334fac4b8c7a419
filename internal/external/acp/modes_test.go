package acp

import (
	"strings"
	"testing"

	"github.com/errand-run/errand/task"
)

func TestModes_FollowThePolicyAndNeverLoosenTheUsersChoice(t *testing.T) {
	const (
		codex   = "read-only workspace-write agent agent-full-access permission-profile:mine"
		claude  = "default acceptEdits plan auto bypassPermissions"
		gemini  = "default autoEdit yolo plan"
		refused = "refused"
	)
	for _, tc := range []struct{ offered, own, ask, all, readOnly string }{
		{codex, "agent", "workspace-write", "workspace-write", "read-only"},
		{codex, "agent-full-access", "workspace-write", "agent-full-access", "read-only"},
		{codex, "read-only", "read-only", "read-only", "read-only"},
		{codex, "permission-profile:mine", "permission-profile:mine", "permission-profile:mine", "read-only"},
		{"agent agent-full-access", "agent", refused, refused, refused},
		{claude, "auto", "acceptEdits", "acceptEdits", "plan"},
		{claude, "bypassPermissions", "acceptEdits", "bypassPermissions", "plan"},
		{claude, "default", "default", "default", "plan"},
		{claude, "plan", "plan", "plan", "plan"},
		{gemini, "default", "autoEdit", "autoEdit", "plan"},
		{gemini, "yolo", "autoEdit", "yolo", "plan"},
		{"build plan", "build", "build", "build", "plan"},
		{"code plan", "code", "code", "code", refused},
		{"code read-only", "code", "code", "code", "read-only"},
		{"", "", "", "", refused},
	} {
		mode := option{current: tc.own}
		for value := range strings.FieldsSeq(tc.offered) {
			mode.values = append(mode.values, optionValue{Value: value})
		}
		for settings, want := range map[Settings]string{
			{Approve: task.ApproveAsk}:                 tc.ask,
			{Approve: task.ApproveNone}:                tc.ask,
			{Approve: task.ApproveAll}:                 tc.all,
			{Approve: task.ApproveAsk, ReadOnly: true}: tc.readOnly,
		} {
			got, err := modesOf(mode).choose(tc.own, settings)
			if err != nil {
				got = refused
			}
			if got != want {
				t.Errorf("from %q among [%s] with %+v: got %q, want %q", tc.own, tc.offered, settings, got, want)
			}
		}
	}
}

func TestConversation_TellsTheAgentsDefaultsFromWhatTheLastTurnLeft(t *testing.T) {
	stored := Conversation{
		Defaults: Choices{Mode: "auto", Model: "opus", Effort: "medium"},
		Last:     Choices{Mode: "plan", Model: "haiku"},
	}
	leftOver := stored.resumedWith(Choices{Mode: "plan", Model: "haiku", Effort: "medium"})
	if leftOver.Defaults != stored.Defaults {
		t.Errorf("the last turn's choices became the defaults: %+v", leftOver.Defaults)
	}
	changed := Choices{Mode: "default", Model: "sonnet", Effort: "low"}
	got := stored.resumedWith(changed).Defaults
	if got != changed {
		t.Errorf("the user's new settings gave the defaults %+v", got)
	}
}
