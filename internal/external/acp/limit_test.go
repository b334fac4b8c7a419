package acp

import (
	"encoding/json"
	"testing"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/errand-run/errand/task"
)

func TestAUsageLimitIsToldFromAnEmptyAccount(t *testing.T) {
	now := time.Date(2027, 3, 1, 9, 0, 0, 0, time.FixedZone("", -5*60*60))
	in := func(d time.Duration) Remedy { return Remedy{UsageLimit: true, ResetsAt: task.TimeOf(now.Add(d))} }
	const codex = "You've hit your usage limit. Upgrade to Pro, purchase more credits or try again "
	for _, c := range []struct {
		code        int
		words, data string
		want        Remedy
	}{
		{codeQuotaExceeded, "You've hit your session limit", `{"resetsAt":"2027-03-01T15:00:00.000Z"}`, in(time.Hour)},
		{codeQuotaExceeded, codex + "at 1:30 PM.", `null`, in(4*time.Hour + 30*time.Minute)},
		{codeQuotaExceeded, codex + "at Mar 2nd, 2027 9:00 AM.", `null`, in(24 * time.Hour)},
		{codeQuotaExceeded, codex + "later.", `null`, Remedy{UsageLimit: true}},
		{codeQuotaExceeded, "Quota exceeded. Check your plan and billing details.", `null`, Remedy{Final: true}},
		{429, "You have exhausted your capacity. Your quota will reset after 1h0m5s.", `null`, in(3605 * time.Second)},
		{codeInternalError, "You have reached your specified API usage limits", `null`, Remedy{Final: true}},
		{codeInternalError, "Payment is due", `{"errorKind":"billing_error"}`, Remedy{Final: true}},
		{codeInternalError, "This request would exceed your rate limit", `{"errorKind":"rate_limit"}`, Remedy{}},
	} {
		got := remedyFor(&sdk.RequestError{Code: c.code, Data: json.RawMessage(c.data)}, c.words, now)
		if got != c.want {
			t.Errorf("%q gave %+v, want %+v", c.words, got, c.want)
		}
	}
}
