// Package fakeagent is a scriptable ACP agent for tests. It writes raw
// JSON-RPC, so it can misbehave in ways that an SDK would not allow.
//
// The prompt is the script, one step per line. An argument in double quotes is
// read as a Go string. The turn ends with end_turn after the last step, and
// with an error at a step that is not in this list:
//
//	say TEXT           send TEXT and a newline as visible text
//	chunk TEXT         the same without the newline
//	think TEXT         send a thought
//	tool TITLE         make a tool call that completes
//	tool-fail TITLE    make a tool call that fails
//	ask TITLE          ask permission, wait, and say "allowed", "denied" or "cancelled"
//	ask-quietly TITLE  the same, but say nothing
//	ask2 A B           open two requests at once, then say "A allowed", "B denied" and so on
//	flood N            say "line 1" to "line N" as fast as possible
//	huge BYTES         make a tool call with that much output on one line
//	huge-ask BYTES     like ask, with a diff of that size ahead of the options
//	update JSON        send any session update
//	raw LINE           write any line to standard output
//	await FILE         wait until the file exists
//	sh COMMAND         run a shell command as a tool call; a cancel leaves it running
//	daemon COMMAND     start a shell command in a session of its own and leave it
//	remember TEXT      add TEXT to the session's memory
//	recall             say "I remember" and what is in the memory, or "nothing"
//	pid                say the agent's process id
//	stderr TEXT        print a line on standard error
//	hang               wait for a cancel
//	ignore-cancel      ignore session/cancel for the whole turn
//	ignore-term        ignore SIGTERM from here on
//	stop REASON        end the turn with this stop reason
//	error MESSAGE      end the turn with an internal error, the message in its data
//	fail JSON          end the turn with this error object
//	limit SECONDS      the first time in a directory, end the turn with a usage limit that resets so much later
//	usage TOKENS       have the turn's result report so many tokens
//	steered            wait for a steering message, and say "steered:" and its text
//	exit CODE          print a line on standard error and exit
//
// A line that starts with "[errand]" ends the script, since errand's own words follow. If they are the
// whole prompt, the script is the file NewsFile. FAKEAGENT_PROMPTS names a file that gets every prompt, with
// a NUL after each. With FAKEAGENT_STEERS set, the agent can be steered.
//
// Files and commands are relative to the session's directory.
//
// FAKEAGENT_DIE_AT makes the agent exit with code 1, and FAKEAGENT_HANG_AT
// makes it never answer, at a method such as "initialize" or "session/new".
//
// FAKEAGENT_INFO is the JSON in which the agent gives its name and version.
//
// FAKEAGENT_OFFERS, if "load" or "resume", offers that way back into a session.
// The memory is then also kept in the file MemoryFile, without which the session
// is unknown. A load replays the memory as messages.
package fakeagent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"time"
)

// SessionID is the id of the agent's only session.
const SessionID = "fake-session"

// MemoryFile holds the session's memory, in the session's directory.
const MemoryFile = "fakeagent.memory"

// NewsFile has the script for a prompt that errand has written, in the session's directory.
const NewsFile = "fakeagent.news"

// Main serves on the standard streams and exits. Like codex-acp, it does not
// take the end of its input as a reason to stop.
func Main() {
	os.Exit(Serve(lingering{os.Stdin}, os.Stdout))
}

// lingering holds back the end of its input for longer than any test waits,
// but not for good, so that an agent which a failed test left behind goes away.
type lingering struct{ r io.Reader }

func (l lingering) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	if errors.Is(err, io.EOF) {
		time.Sleep(10 * time.Minute)
	}
	return n, err
}

// Serve plays the agent until in ends or it is told to exit, and returns its
// exit code.
func Serve(in io.Reader, out io.Writer) int {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	a := &agent{out: out, exited: make(chan int, 1), cancelTurn: func() {}, steering: make(chan string, 100)}
	go a.read(ctx, in)
	return <-a.exited
}

type agent struct {
	exited chan int

	writing sync.Mutex
	out     io.Writer

	// pending maps the id of an open permission request to its chan string.
	pending sync.Map

	memory memory
	// steering has the texts of the steering messages.
	steering chan string

	// Only read uses these.
	dir        string
	cancelTurn func()
}

// incoming is any message from the client.
type incoming struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Cwd       string
		SessionID string
		Prompt    []struct{ Text string }
	}
	Result struct {
		Outcome struct{ OptionID string }
	}
}

func (a *agent) read(ctx context.Context, in io.Reader) {
	defer a.exit(0)
	for decoder := json.NewDecoder(in); ; {
		var m incoming
		if decoder.Decode(&m) != nil {
			return
		}
		a.handle(ctx, &m)
	}
}

func (a *agent) handle(ctx context.Context, m *incoming) {
	switch m.Method {
	case "":
		answer, ok := a.pending.LoadAndDelete(string(m.ID))
		if ok {
			answer.(chan string) <- m.Result.Outcome.OptionID
		}
	case os.Getenv("FAKEAGENT_DIE_AT"):
		fmt.Fprintln(os.Stderr, "fakeagent: dying at", m.Method)
		a.exit(1)
	case os.Getenv("FAKEAGENT_HANG_AT"):
	case "initialize":
		a.respond(m.ID, `"result":{"protocolVersion":1,"agentCapabilities":`+capabilities()+
			`,"_meta":{"steering":{"supported":`+strconv.FormatBool(os.Getenv("FAKEAGENT_STEERS") != "")+`}}`+
			`,"authMethods":[],"agentInfo":`+cmp.Or(os.Getenv("FAKEAGENT_INFO"), "null")+`}`)
	case "session/" + os.Getenv(envOffers):
		a.load(m)
	case "session/new":
		a.dir = m.Params.Cwd
		a.memory.begin(a.dir)
		a.respond(m.ID, `"result":{"sessionId":`+quote(SessionID)+`}`)
		// Real agents send this whether or not they ever start on a prompt.
		a.update(`{"sessionUpdate":"available_commands_update","availableCommands":[]}`)
	case "session/prompt":
		a.startTurn(ctx, m)
	case "_session/steering":
		a.respond(m.ID, `"result":{"outcome":"injected"}`)
		a.steering <- m.Params.Prompt[0].Text
	case "session/cancel":
		a.cancelTurn()
	default:
		if m.ID != nil {
			a.respond(m.ID, `"error":{"code":-32601,"message":"Method not found"}`)
		}
	}
}

func (a *agent) exit(code int) {
	select {
	case a.exited <- code:
	default:
	}
}

// respond sends a response, given its "result" or "error" member.
func (a *agent) respond(id json.RawMessage, member string) {
	a.send(`{"jsonrpc":"2.0","id":` + string(id) + `,` + member + `}`)
}

const updateStart = `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"` + SessionID + `","update":`

func (a *agent) update(body string) { a.send(updateStart + body + `}}`) }

func (a *agent) send(line string) { a.sendPadded(line, 0, "") }

// sendPadded writes a line with size bytes of filler between before and after.
// It never holds the whole line, so a test can measure its reader's memory.
func (a *agent) sendPadded(before string, size int, after string) {
	a.writing.Lock()
	defer a.writing.Unlock()
	// A client that has gone is not the agent's concern.
	if size > 0 {
		_, _ = io.WriteString(a.out, before)
		_, _ = io.CopyN(a.out, filler{}, int64(size))
		before = ""
	}
	_, _ = io.WriteString(a.out, before+after+"\n")
}

type filler struct{}

func (filler) Read(p []byte) (int, error) {
	for n := copy(p, "x"); n < len(p); {
		n += copy(p[n:], p[:n])
	}
	return len(p), nil
}

func quote(s string) string {
	quoted, _ := json.Marshal(s) // A string always encodes.
	return string(quoted)
}
