package acp

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// codeQuotaExceeded is the protocol's error for an account that cannot be used. Claude gives it for a plan's limit,
// and Codex for that and for an empty account alike. Gemini and opencode only pass on their provider's words.
const codeQuotaExceeded = -32003

// The providers' words, in lower case.
var (
	limitWords = []string{"usage limit", "hit your limit", "daily quota", "quota will reset"}
	emptyWords = []string{
		"credit balance", "insufficient balance", "insufficient_quota", "out of credits", "check your plan and billing",
		"exceeded your current quota", "spend limit", "spend cap", "specified api usage limits",
		"to use codex with your chatgpt plan", "credits are depleted",
	}
)

// limitData is what Claude and Codex add to the error of a prompt.
type limitData struct {
	ResetsAt  string `json:"resetsAt"`
	ErrorKind string `json:"errorKind"`
}

// remedyFor tells a usage limit and an empty account from the other errors of a prompt. cause is the
// error in words, and now is in the agent's time zone.
func remedyFor(err error, cause string, now time.Time) Remedy {
	rpcErr, ok := errors.AsType[*sdk.RequestError](err)
	if !ok {
		return Remedy{}
	}
	data, _ := decode[limitData](rpcErr.Data)
	says := func(words string) bool { return strings.Contains(strings.ToLower(cause), words) }
	limited := rpcErr.Code == codeQuotaExceeded || slices.ContainsFunc(limitWords, says)
	empty := data.ErrorKind == "billing_error" || slices.ContainsFunc(emptyWords, says)
	reset, parseErr := time.Parse(time.RFC3339, data.ResetsAt)
	if parseErr != nil {
		reset = resetIn(cause, now)
	}
	if limited && !reset.IsZero() {
		return Remedy{UsageLimit: true, ResetsAt: task.TimeOf(reset)}
	}
	return Remedy{Final: empty, UsageLimit: limited && !empty}
}

// The ways in which Codex, Anthropic's API and Gemini say when a limit ends.
var (
	codexReset = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)try again at (?:(\w{3} \d+)\w\w(, \d{4}) )?(\d+:\d\d [AP]M)`)
	})
	anthropicReset = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`regain access on (\d{4}-\d\d-\d\d at \d\d:\d\d) UTC`)
	})
	geminiReset = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`reset after ((?:[\d.]+(?:h|ms|m|s))+)`)
	})
)

// resetIn returns the end of a limit as an error's words give it, or zero.
func resetIn(cause string, now time.Time) (reset time.Time) {
	codex := codexReset().FindStringSubmatch(cause)
	anthropic := anthropicReset().FindStringSubmatch(cause)
	gemini := geminiReset().FindStringSubmatch(cause)
	switch { // What cannot be parsed is zero.
	case codex != nil:
		day := codex[1] + codex[2]
		if day == "" {
			day = now.Format("Jan 2, 2006")
		}
		reset, _ = time.ParseInLocation("Jan 2, 2006 3:04 PM", day+" "+codex[3], now.Location())
	case anthropic != nil:
		reset, _ = time.Parse("2006-01-02 at 15:04", anthropic[1])
	case gemini != nil:
		if wait, err := time.ParseDuration(gemini[1]); err == nil {
			reset = now.Add(wait)
		}
	}
	return reset
}

// zoneOf returns the time zone of a process with this environment.
func zoneOf(env []string) *time.Location {
	name := strings.TrimPrefix(proc.Getenv(env, "TZ"), ":")
	zone, err := time.LoadLocation(name)
	if name == "" || err != nil {
		return time.Local
	}
	return zone
}
