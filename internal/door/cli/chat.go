package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/agent"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/util/sessionkey"
	"github.com/errand-run/errand/task"
)

func (a *App) chatCommand() *cobra.Command {
	var key, agentID string
	cmd := &cobra.Command{
		Use:   "chat",
		Short: "Talk to a built-in agent in the terminal",
		Long: `Talk to a built-in agent. Each line is a message, and work that the agent has
handed off shows up when it ends. /help lists the commands. Leaving, with Ctrl-D
or Ctrl-C, stops nothing. With its input from a pipe, it exits when the replies
have come.`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			key, _, err := sessionkey.Parse(key, agentID)
			if err != nil {
				return err
			}
			c, err := a.client()
			if err != nil {
				return err
			}
			ctx := a.untilInterrupt(cmd.Context())
			_, typing := terminal(a.Stdin)
			err = (&chatView{App: a, client: c, key: key, interactive: typing}).run(ctx)
			if ctx.Err() != nil {
				return exitCode(exitInterrupted)
			}
			return err
		},
	}
	cmd.Flags().Var(textFlag(&agentID), "agent", "the built-in agent's `NAME` (default main)")
	cmd.Flags().Var(textFlag(&key), "session-key", "speak in this `SESSION` (default the agent's main one)")
	return cmd
}

// chatView is one run of errand chat.
type chatView struct {
	*App
	client *client.Client
	key    string
	// interactive is set if a person is at the keyboard.
	interactive bool
	// sentMessage is set once a line has gone to an agent, and was no slash command.
	sentMessage bool

	mu sync.Mutex
	// seq numbers the last message that was handled.
	seq int64
	// streamed is what is on the screen of a reply that is still arriving.
	streamed string
	prompted bool
	idle     bool
}

// errCaughtUp ends a stream that has shown all there is.
var errCaughtUp = errors.New("caught up")

func (t *chatView) run(ctx context.Context) error {
	if t.interactive {
		t.note("talking in %s; /help lists the commands, and Ctrl-D leaves", t.key)
	}
	// The first update gives the message number from which replies are shown.
	if err := t.follow(ctx, nil, func(api.SessionUpdate) bool { return true }); err != nil {
		return err
	}
	from := t.seq
	stopFollowing := inBackground(ctx, func(ctx context.Context) {
		err := t.follow(ctx, &from, func(api.SessionUpdate) bool { return false })
		if ctx.Err() == nil {
			t.show(red, "replies can no longer be shown: "+err.Error())
		}
	})
	defer stopFollowing()
	defer inBackground(ctx, t.showRequests)()

	done := make(chan error, 1)
	go func() { done <- t.sendLines(ctx) }() // A read from the terminal cannot be cancelled.
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-done:
		if err == nil && !t.interactive && t.sentMessage {
			err = t.awaitCodingAgent(ctx)
		}
		stopFollowing()
		if err != nil || t.interactive {
			t.show(normal, "")
			return err
		}
	}
	// Piped input has ended, but its replies may still be on their way.
	return t.follow(ctx, new(t.seq), func(u api.SessionUpdate) bool { return u.Idle })
}

// awaitCodingAgent waits for the agent that the session is bound to, if it is. Its turns
// are tasks, during which the session is idle. They run in order, so the newest ends last.
func (t *chatView) awaitCodingAgent(ctx context.Context) error {
	s, err := t.client.Session(ctx, t.key, api.TranscriptQuery{Limit: 1})
	if err == nil && s.BoundTo != "" {
		_, err = t.client.Wait(ctx, s.BoundTo)
	}
	if api.HasCode(err, api.CodeNotFound) { // It was bound after the last message.
		return nil
	}
	return err
}

func (t *chatView) follow(ctx context.Context, after *int64, enough func(api.SessionUpdate) bool) error {
	err := t.client.FollowSession(ctx, t.key, after, func(u api.SessionUpdate) error {
		t.update(u)
		if enough(u) {
			return errCaughtUp
		}
		return nil
	})
	if errors.Is(err, errCaughtUp) {
		return nil
	}
	return err
}

func (t *chatView) sendLines(ctx context.Context) error {
	lines := bufio.NewScanner(t.Stdin)
	lines.Buffer(nil, maxPrompt)
	for lines.Scan() {
		t.mu.Lock()
		t.prompted = false
		t.mu.Unlock()
		var said api.Said
		var err error
		if strings.TrimSpace(lines.Text()) != "" {
			said, err = t.client.Say(ctx, t.key, api.Say{Text: lines.Text()})
		}
		switch {
		case err != nil && !t.interactive && !strings.HasPrefix(lines.Text(), "/"):
			return err
		case err != nil:
			t.show(red, err.Error())
		case said.Reply != "" || said.SessionKey == "":
			t.show(normal, said.Reply)
		default:
			t.sentMessage = true
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errLongPrompt
	}
	return lines.Err()
}

// showRequests tells of the permission requests of the session's tasks.
func (t *chatView) showRequests(ctx context.Context) {
	shown := map[string]bool{}
	for waiting := range awaitingApproval(ctx, t.client,
		func(above task.Task) bool { return above.RequesterSessionKey == t.key }) {
		for _, w := range waiting {
			request := string(w.ID) + w.ApprovalID
			if !shown[request] {
				shown[request] = true
				t.show(yellow, fmt.Sprintf("Task %s is waiting for %s\nAnswer with /approve %[3]s or /deny %[3]s",
					w.ID.Short(), describe.WaitingInFull(w), strings.TrimSpace(w.ID.Short()+" "+w.ApprovalID)))
			}
		}
	}
}

// show prints whole lines between whatever else is going on.
func (t *chatView) show(st style, text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.line(st, text)
	t.promptIfIdle()
}

func (t *chatView) line(st style, text string) {
	if t.streamed != "" {
		t.printf("\n")
	}
	t.dropPrompt()
	t.streamed, text = "", plain.Text(text)
	if text != "" {
		t.printf("%s\n", t.screen().paint(text, st))
	}
}

// dropPrompt moves to a new line if a prompt is showing, as a person may be typing on it.
func (t *chatView) dropPrompt() {
	if t.prompted {
		t.printf("\n")
	}
	t.prompted = false
}

func (t *chatView) promptIfIdle() {
	if t.interactive && t.idle && !t.prompted {
		t.printf("> ")
		t.prompted = true
	}
}

func (t *chatView) update(u api.SessionUpdate) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seq, t.idle = u.Seq, u.Idle
	m := u.Message
	switch {
	case m == nil:
		// The last word may be half of a control word, which is not to be shown.
		text := agent.ReadReply(u.Draft[:max(strings.LastIndexAny(u.Draft, " \n"), 0)]).Text
		if t.interactive && text != "" {
			t.stream(text)
		}
		t.promptIfIdle()
	case m.Role == task.RoleAssistant:
		reply := agent.ReadReply(m.Text)
		t.stream(reply.Text)
		t.line(normal, strings.Join(reply.Files, "\n"))
		for _, c := range m.Calls {
			t.line(faint, "["+plain.Fit(c.Name+" "+c.Arguments, 100)+"]")
		}
	case m.Role == task.RoleTask:
		headline, _, _ := strings.Cut(m.Text, "\n")
		t.line(faint, "["+headline+"]")
	case m.Notice == task.NoticeCommand, m.Notice == task.NoticeAnswer, m.Notice == task.NoticeForwarded:
		// Whoever typed these has them on their screen already.
	case m.Role == task.RoleNotice && m.Failed:
		t.line(red, m.Text)
	case m.Role == task.RoleNotice:
		t.line(normal, m.Text)
	}
}

// stream prints what is new in a reply.
func (t *chatView) stream(text string) {
	if !strings.HasPrefix(text, t.streamed) {
		t.line(normal, "") // The model has begun again.
	}
	if text != t.streamed {
		t.dropPrompt()
		t.printf("%s", text[len(t.streamed):])
		t.streamed = text
	}
}
