package acp

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/coder/acp-go-sdk"
)

// A message on a line of its own arrives once, whatever the lines around it hold. So does one
// beside text that has no JSON or escape sequence in it.
func FuzzSplitter(f *testing.F) {
	f.Add("Loaded cached credentials.", "\r")
	f.Add("\x1b]0;{\"title\x07\x1b[2K", `{"level":"info","msg":{"jsonrpc":"2.0","method":"quoted"}}`)
	f.Add(`log {"a`, `{"jsonrpc":"2.0","id":1,"result":{}}{"jsonrpc":"2.0","method":"other"}`)
	f.Fuzz(func(t *testing.T, before, after string) {
		const sent = `{"jsonrpc":"2.0","method":"the-one-that-was-sent"}`
		if strings.Contains(before+after, "was-sent") {
			return
		}
		gap := ""
		if strings.ContainsAny(before+after, "{\x1b") {
			gap = "\n"
		}
		arrived := 0
		s := splitter{onNoise: func(string) {}, onMessage: func(m *message, line []byte) {
			if !json.Valid(line) || !m.isProtocol() {
				t.Errorf("%q was taken for a message", line)
			}
			if string(line) == sent {
				arrived++
			}
		}}
		for line := range strings.Lines(before + gap + sent + gap + after) {
			s.split([]byte(line), false)
		}
		if arrived != 1 {
			t.Errorf("it arrived %d times", arrived)
		}
	})
}

// No error is both final and worth a wait, and only a usage limit has an end, which a record can hold.
func FuzzRemedy(f *testing.F) {
	f.Add(true, "You've hit your usage limit. Try again at Mar 2nd, 2027 9:00 AM.", `null`)
	f.Add(true, "limit", `{"resetsAt":"2027-03-01T15:00:00.000Z"}`)
	f.Add(false, "Your quota will reset after 1h0m5.5s.", `{"errorKind":"billing_error"}`)
	f.Add(false, "Specified API usage limits. You will regain access on 2027-04-01 at 00:00 UTC.", `[]`)
	f.Add(true, "try again at Jan 1st, 0000 1:00 AM", `{"resetsAt":7}`)
	f.Fuzz(func(t *testing.T, quota bool, cause, data string) {
		err := &sdk.RequestError{Code: codeInternalError, Data: json.RawMessage(data)}
		if quota {
			err.Code = codeQuotaExceeded
		}
		got := remedyFor(err, cause, time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC))
		if got.Final && got.UsageLimit || got.ResetsAt != 0 && !got.UsageLimit || quota && got == (Remedy{}) {
			t.Errorf("got %+v", got)
		}
		record, _ := json.Marshal(got)
		stored, ok := decode[Remedy](record)
		if !ok || stored != got {
			t.Errorf("%+v is stored as %q", got, record)
		}
	})
}

func TestALongOutputIsCutBetweenWords(t *testing.T) {
	const word = "tok-0123456789"
	whole := strings.Repeat(word+" ", 10_000)
	var output commandOutput
	output.replace(whole)
	lines := strings.Split(output.takeIfNew(), "\n")
	words := slices.Compact(strings.Fields(lines[0] + " " + lines[2]))
	wantGap := fmt.Sprintf("[%d bytes are left out]", len(whole)-len(lines[0])-len(lines[2]))
	if !slices.Equal(words, []string{word}) || lines[1] != wantGap {
		t.Errorf("it has the words %q around %q", words, lines[1])
	}
}
