package fakeagent

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// turn is one run of a script.
type turn struct {
	*agent
	cwd    string
	tools  int // calls so far
	tokens int
	// ending is the "result" or "error" member of the prompt's response, once a
	// step has chosen it.
	ending string
	dead   bool
}

func (a *agent) startTurn(ctx context.Context, prompt *incoming) {
	var steps []string
	for _, block := range prompt.Params.Prompt {
		recordPrompt(block.Text)
		for line := range strings.Lines(a.scriptIn(block.Text)) {
			line = strings.TrimSpace(line)
			if line != "" {
				steps = append(steps, line)
			}
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	if !slices.Contains(steps, "ignore-cancel") {
		a.cancelTurn = cancel
	}
	t := &turn{agent: a, cwd: a.dir}
	go func() {
		defer cancel()
		t.play(ctx, steps)
		if !t.dead {
			a.respond(prompt.ID, t.ending)
		}
	}()
}

func (a *agent) scriptIn(prompt string) string {
	if strings.HasPrefix(prompt, "[errand]") {
		script, _ := os.ReadFile(filepath.Join(a.dir, NewsFile)) // Without it, the turn has no answer.
		return string(script)
	}
	script, _, _ := strings.Cut(prompt, "\n[errand]")
	return script
}

func recordPrompt(text string) {
	file, err := os.OpenFile(os.Getenv("FAKEAGENT_PROMPTS"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil {
		defer file.Close()
		fmt.Fprint(file, text, "\x00")
	}
}

func (t *turn) play(ctx context.Context, steps []string) {
	for _, step := range steps {
		name, arg, _ := strings.Cut(step, " ")
		if text, err := strconv.Unquote(arg); err == nil && arg[0] == '"' {
			arg = text
		}
		if err := t.step(ctx, name, arg); err != nil {
			t.fail(fmt.Sprintf("fakeagent: %s: %v", step, err))
		}
		if ctx.Err() != nil {
			t.stop("cancelled")
		}
		if t.ending != "" || t.dead {
			return
		}
	}
	t.stop("end_turn")
}

func (t *turn) step(ctx context.Context, name, arg string) error {
	switch name {
	case "say":
		t.say(arg)
	case "chunk":
		t.chunk("agent_message_chunk", arg)
	case "think":
		t.chunk("agent_thought_chunk", arg)
	case "tool":
		t.endTool(t.startTool(arg), "completed", "output of "+arg)
	case "tool-fail":
		t.endTool(t.startTool(arg), "failed", "error from "+arg)
	case "ask":
		t.say(verdict(ctx, t.ask(arg, 0)))
	case "ask-quietly":
		verdict(ctx, t.ask(arg, 0))
	case "ask2":
		a, b, _ := strings.Cut(arg, " ")
		first, second := t.ask(a, 0), t.ask(b, 0)
		t.say(a + " " + verdict(ctx, first) + "\n" + b + " " + verdict(ctx, second))
	case "update":
		t.update(arg)
	case "raw":
		t.send(arg)
	case "await":
		t.await(ctx, arg)
	case "sh":
		t.shell(ctx, arg)
	case "daemon":
		return t.daemon(ctx, arg)
	case "remember":
		return t.memory.add(t.cwd, arg)
	case "recall":
		t.say("I remember " + cmp.Or(strings.Join(t.memory.all(), ", "), "nothing"))
	case "pid":
		t.say(strconv.Itoa(os.Getpid()))
	case "stderr":
		fmt.Fprintln(os.Stderr, arg)
	case "hang":
		<-ctx.Done()
	case "ignore-cancel": // startTurn has seen to it.
	case "ignore-term":
		signal.Ignore(syscall.SIGTERM)
	case "stop":
		t.stop(arg)
	case "error":
		t.fail(arg)
	case "fail":
		t.ending = `"error":` + arg
	case "steered":
		select {
		case text := <-t.steering:
			t.say("steered: " + text)
		case <-ctx.Done():
		}
	case "flood", "huge", "huge-ask", "exit", "limit", "usage":
		n, err := strconv.Atoi(arg)
		if err != nil {
			return err
		}
		t.numericStep(ctx, name, n)
	default:
		return fmt.Errorf("no step is named %q", name)
	}
	return nil
}

func (t *turn) numericStep(ctx context.Context, name string, n int) {
	switch name {
	case "flood":
		for i := 1; i <= n && ctx.Err() == nil; i++ {
			t.say("line " + strconv.Itoa(i))
		}
	case "huge":
		t.sendPadded(updateStart+`{"rawOutput":{"stdout":"`, n,
			`"},"sessionUpdate":"tool_call_update","toolCallId":`+t.startTool("huge output")+`,"status":"completed"}}}`)
	case "huge-ask":
		t.say(verdict(ctx, t.ask("huge edit", n)))
	case "usage":
		t.tokens = n
	case "limit":
		if os.Mkdir(filepath.Join(t.cwd, "fakeagent.limited"), 0o700) == nil {
			reset := time.Now().Add(time.Duration(n) * time.Second).Format(time.RFC3339Nano)
			t.ending = `"error":{"code":-32003,"message":"Quota exceeded","data":{"resetsAt":"` + reset + `"}}`
		}
	case "exit":
		fmt.Fprintln(os.Stderr, "fakeagent: exiting with code", n)
		t.dead = true
		t.exit(n)
	}
}

func (t *turn) stop(reason string) {
	t.ending = fmt.Sprintf(`"result":{"stopReason":%s,"usage":{"inputTokens":%d}}`, quote(reason), t.tokens)
}

func (t *turn) fail(message string) {
	t.ending = `"error":{"code":-32603,"message":"Internal error","data":{"message":` + quote(message) + `}}`
}

func (t *turn) say(text string) { t.chunk("agent_message_chunk", text+"\n") }

func (t *turn) chunk(kind, text string) {
	t.update(`{"sessionUpdate":"` + kind + `","content":{"type":"text","text":` + quote(text) + `}}`)
}

// nextID returns a new id for a tool call, as JSON.
func (t *turn) nextID() string {
	t.tools++
	return quote("call-" + strconv.Itoa(t.tools))
}

func (t *turn) startTool(title string) (id string) {
	id = t.nextID()
	t.update(`{"sessionUpdate":"tool_call","toolCallId":` + id + `,"title":` + quote(title) +
		`,"kind":"execute","status":"in_progress"}`)
	return id
}

func (t *turn) endTool(id, status, output string) {
	t.update(`{"sessionUpdate":"tool_call_update","toolCallId":` + id + `,"status":"` + status +
		`","content":[{"type":"content","content":{"type":"text","text":` + quote(output) + `}}]}`)
}

// options puts the widest grant first, as Gemini does, to catch a client that
// picks by position.
const options = `[{"optionId":"proceed_always","name":"Always","kind":"allow_always"},` +
	`{"optionId":"proceed_once","name":"Allow","kind":"allow_once"},` +
	`{"optionId":"cancel","name":"Reject","kind":"reject_once"}]`

// ask opens a permission request. The channel gets the chosen option's id.
func (t *turn) ask(title string, diffSize int) <-chan string {
	id := t.nextID()
	answer := make(chan string, 1)
	t.pending.Store(id, answer)

	before := `{"jsonrpc":"2.0","method":"session/request_permission","params":{"toolCall":{`
	after := `"toolCallId":` + id + `,"title":` + quote(title) + `,"kind":"execute","status":"pending"},` +
		`"sessionId":` + quote(SessionID) + `,"options":` + options + `},"id":` + id + `}`
	if diffSize > 0 {
		before += `"content":[{"type":"diff","newText":"`
		after = `","path":"huge.txt"}],` + after
	}
	t.sendPadded(before, diffSize, after)
	return answer
}

// verdict waits for the answer to a request. After a cancel it waits a little
// longer, because a client owes an answer even then.
func verdict(ctx context.Context, answer <-chan string) string {
	var option string
	select {
	case option = <-answer:
	case <-ctx.Done():
		select {
		case option = <-answer:
		case <-time.After(5 * time.Second):
			return "unanswered"
		}
	}
	switch option {
	case "proceed_once":
		return "allowed"
	case "cancel":
		return "denied"
	case "":
		return "cancelled"
	default:
		return "unexpected option " + option
	}
}

func (t *turn) await(ctx context.Context, path string) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(t.cwd, path)
	}
	for ctx.Err() == nil {
		if _, err := os.Stat(path); err == nil {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// command is not tied to the turn: real agents leave commands running too.
func (t *turn) command(ctx context.Context, line string) *exec.Cmd {
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "/bin/sh", "-c", line)
	cmd.Dir = t.cwd
	return cmd
}

func (t *turn) shell(ctx context.Context, line string) {
	id := t.startTool(line)
	cmd := t.command(ctx, line)
	cmd.WaitDelay = 100 * time.Millisecond // A background child may hold the pipe.

	var output []byte
	done := make(chan struct{})
	go func() {
		defer close(done)
		output, _ = cmd.CombinedOutput() // ProcessState tells how it went.
	}()
	select {
	case <-ctx.Done():
	case <-done:
		status := "failed"
		if cmd.ProcessState.ExitCode() == 0 {
			status = "completed"
		}
		t.endTool(id, status, string(output))
	}
}

func (t *turn) daemon(ctx context.Context, line string) error {
	cmd := t.command(ctx, line)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }() // Only so that it leaves no zombie.
	return nil
}
