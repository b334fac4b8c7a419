package command

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/external/channel"
)

const notice = "Task 1 (a \"b\" $(c)) succeeded"

func send(ctx context.Context, argv ...string) *channel.Failure {
	s := Sender{
		Argv: func() []string { return argv },
		Env:  func() []string { return []string{"PATH=" + os.Getenv("PATH"), "WANT=" + notice} },
	}
	failure, _ := errors.AsType[*channel.Failure](s.Send(ctx, channel.Message{Text: notice}))
	return failure
}

func TestSend_PassesTheNoticeAsOneLastArgument(t *testing.T) {
	t.Parallel()
	// The loop holds the pipe open, and ends when a write to it fails.
	script := `(while echo >&2; do sleep 0.1; done) & [ "$#" = 2 ] && [ "$2" = "$WANT" ] && [ -z "$(cat)" ]`
	failure := send(t.Context(), "sh", "-c", script, "sh", "--urgent")
	if failure != nil {
		t.Error(failure)
	}
}

// It is not parallel: a fork by another test would keep the new script busy.
func TestSend_SaysWhyItFailed(t *testing.T) {
	dir := t.TempDir()
	data, noInterpreter := filepath.Join(dir, "data"), filepath.Join(dir, "script")
	if err := errors.Join(os.WriteFile(data, nil, 0o600),
		os.WriteFile(noInterpreter, []byte("echo hello\n"), 0o700)); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		argv      []string
		end       string
		permanent bool
	}{
		{nil, "no longer has a command under [notify]", true},
		{[]string{"no-such-program"}, "not found in $PATH", true},
		{[]string{data}, "permission denied", true},
		{[]string{noInterpreter}, "exec format error", true},
		{[]string{"sh", "-c", "exit 2"}, "sh: exit status 2", false},
		{[]string{"sh", "-c", `printf '\033[31mno\ndisplay\n' >&2; exit 1`}, "sh: exit status 1: no display", false},
		{[]string{"sh", "-c", "head -c 9000000 /dev/zero | tr '\\0' x >&2; exit 1"}, "xxx", false},
	} {
		got := send(t.Context(), c.argv...)
		if got == nil || !strings.HasSuffix(got.Cause, c.end) || got.Permanent != c.permanent || got.Uncertain ||
			len(got.Cause) > 5000 {
			t.Errorf("%q: %.200v", c.argv, got)
		}
	}
}

func TestSend_EndsACommandThatHangs(t *testing.T) {
	t.Parallel()
	overdue, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	stopping, stop := context.WithCancel(t.Context())
	time.AfterFunc(50*time.Millisecond, stop)
	for ctx, want := range map[context.Context]string{
		overdue:  "did not finish in time",
		stopping: "the gateway stopped",
	} {
		got := send(ctx, "sh", "-c", "sleep 600 & wait")
		if got == nil || !got.Uncertain || !strings.Contains(got.Cause, want) {
			t.Errorf("%#v, want %q", got, want)
		}
	}
}
