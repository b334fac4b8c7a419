// Package command delivers a notice by running a program, such as notify-send,
// with the notice as its last argument.
package command

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/util/plain"
)

const (
	timeout = 30 * time.Second
	// maxWords bounds an agent's message, which is one argument.
	maxWords = 16 << 10
	maxNote  = 300
)

// Sender is a channel.Sender. Its functions give the settings in force.
type Sender struct {
	Argv func() []string
	Env  func() []string
}

// Send runs the program. A notice is delivered when that exits 0.
func (s Sender) Send(ctx context.Context, m channel.Message) error {
	argv := s.Argv()
	if len(argv) == 0 {
		return &channel.Failure{Cause: "errand.toml no longer has a command under [notify]", Permanent: true}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	text := m.Text
	if m.Form != channel.Notice {
		// Like a notice, it starts with a fixed word, so that it is never an option.
		from := "Agent: "
		if m.Form == channel.Plain {
			from = "errand: "
		}
		text = plain.Cut(from+plain.Line(strings.Join(append([]string{text}, m.Files...), " ")), maxWords)
	} else if m.Task.Note != "" {
		// It may be all that tells of a sub-agent's failure.
		text += " Note: " + plain.Disarm(plain.Cut(plain.Line(m.Task.Note), maxNote))
	}
	cmd := exec.CommandContext(ctx, argv[0], append(slices.Clone(argv[1:]), text)...)
	var said firstBytes
	cmd.Env, cmd.Stderr = s.Env(), &said
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 100 * time.Millisecond // For a child that it leaves holding the pipe.

	err := cmd.Run()
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return nil
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission),
		errors.Is(err, syscall.ENOEXEC):
		return &channel.Failure{Cause: fmt.Sprintf("the [notify] command cannot be run: %v", err), Permanent: true}
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return &channel.Failure{
			Cause:     fmt.Sprintf("%s did not finish in time, and was killed", argv[0]),
			Uncertain: true,
		}
	case ctx.Err() != nil:
		return &channel.Failure{Cause: "the gateway stopped while " + argv[0] + " ran", Uncertain: true}
	default:
		return &channel.Failure{
			Cause: strings.TrimSuffix(plain.Line(fmt.Sprintf("%s: %v: %s", argv[0], err, said)), ":"),
		}
	}
}

// firstBytes keeps the start of what is written to it.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	const limit = 4 << 10
	*b = append(*b, p[:min(len(p), limit-len(*b))]...)
	return len(p), nil
}
