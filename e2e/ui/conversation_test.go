package ui_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/errand-run/errand/internal/testkit/fakemedia"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// top is how far down the window an element is.
func (b *tab) top(selector, text string) int {
	b.t.Helper()
	return eval[int](b, "Math.round("+find(selector, text)+".getBoundingClientRect().top)")
}

// onScreen waits until an element can be seen and pressed with no scrolling.
func (b *tab) onScreen(selector, text string) {
	b.t.Helper()
	b.until(`(e => {
		const {x, y, width, height} = e.getBoundingClientRect()
		return e.contains(document.elementFromPoint(x + width / 2, y + height / 2))
	})(` + find(selector, text) + `)`)
}

func TestAChatOffersItsOwnRequestsAlone(t *testing.T) {
	w := start(t, narrow)
	long := "echo ours" + strings.Repeat(" && echo one more step of it", 40)
	w.script("", func(r fakemodel.Request) fakemodel.Reply {
		switch {
		case r.Step() > 0:
			return fakemodel.Say("Done." + strings.Repeat("\n\nA line to read.", 30))
		case r.First() == "Delegate":
			return call(fakemodel.Reply{}, "sessions_spawn", args{"label": "Tidy up", "task": long})
		}
		return call(fakemodel.Reply{}, "exec", args{"command": r.First()})
	})
	w.open("/ui/chat?session=other")
	w.say("echo theirs")
	w.sees("#asking", "echo theirs")

	w.open("/ui/chat")
	w.sees("#elsewhere", "1 request from outside this conversation")
	w.lacks("#asking button", "")
	box := w.top("#say", "")
	w.say("Delegate")
	w.sees("#transcript", "A line to read.")
	w.sees("#asking", "Asked in this conversation by task", "for “Tidy up”", "echo ours", "1 request from outside")
	w.lacks("#asking", "theirs")
	w.onScreen("#asking h2", "Tidy up")
	w.onScreen("#asking button", "Approve")
	w.onScreen("#asking button", "Deny")
	rig.Same(t, "where the message box is", w.top("#say", ""), box)
	w.inspect("chat-request")

	w.press("#rail-float", "")
	w.sees("#rail-running", "Needs approval")
	rig.Same(t, "the rows from elsewhere", w.texts("#rail summary:has(.elsewhere) b"), []string{"echo theirs"})
	w.inspect("chat-rail-requests")
	rig.Same(t, "whether the request's label shows through the rail", eval[bool](w.tab, `(label => {
		conversation.inert = false // Or no point would hit it.
		const {x, y} = label.getBoundingClientRect()
		return document.elementFromPoint(x + 2, y + 2) === label
	})(document.querySelector('#asking h2'))`), false)
	w.press("#rail-close", "")
	w.lacks("#rail", "")

	// What comes late leaves the line that is being read where it is.
	eval[int](w.tab, "talk.scrollTop = 200")
	line := w.top("#transcript p", "A line to read.")
	w.Start("spawn", "--acp", "fake", "ask echo late")
	w.sees("#elsewhere", "2 requests")
	rig.Same(t, "where the line is", w.top("#transcript p", "A line to read."), line)

	w.press("#asking button", "Deny")
	w.sees("#toast", "Denied", "echo ours")
	w.press("#elsewhere a", "")
	w.sees("#needs", "echo theirs", "echo late")
}

func TestTheNewestMessageStaysInSightWhenTheWindowShrinks(t *testing.T) {
	w := start(t, phone)
	w.script("", func(fakemodel.Request) fakemodel.Reply {
		return fakemodel.Say(strings.Repeat("A line to read.\n\n", 60) + "The end.")
	})
	w.open("/ui/chat")
	w.say("Hello")
	w.sees("#transcript", "The end.")
	w.lacks("#stop button", "")
	w.resize(narrow)
	w.until(js(`innerWidth === %s`, narrow))
	w.onScreen("#transcript p", "The end.")
}

func TestTheRailShowsTheLatestOutput(t *testing.T) {
	w := start(t, phone)
	// The first line is in no task's input.
	const counting = "seq 1001 1040; until [ -e go ]; do sleep 0.05; done; seq 2001 2040"
	var essay strings.Builder
	for n := 1; n <= 60; n++ {
		fmt.Fprintf(&essay, "Sentence number %d.\n", n)
	}
	w.script("exec = \"allow\"\n", func(r fakemodel.Request) fakemodel.Reply {
		switch {
		case r.First() == "Write" && r.Step() == 0:
			return call(fakemodel.Reply{}, "write", args{"path": "notes", "content": "x"})
		case r.First() == "Write":
			return fakemodel.Say(essay.String()).Then(fakemodel.Stall)
		case r.First() == "Finish":
			return fakemodel.Say(essay.String())
		case r.Step() > 0:
			return fakemodel.Say("NO_REPLY")
		}
		reply := call(fakemodel.Reply{}, "sessions_spawn", args{"label": "writer", "task": "Write"})
		reply = call(reply, "sessions_spawn", args{"label": "finisher", "task": "Finish"})
		return call(reply, "exec", args{"command": counting, "workdir": w.Dir, "background": true})
	})
	w.open("/ui/chat")
	w.say("Begin")
	writer, finisher := w.labelled("writer"), w.labelled("finisher")
	command := string(w.Find("the command runs", task.Task.IsExecCall).ID)
	w.Wait(finisher)
	coder := w.ended("spawn", "--acp", "fake", "--session-key", "main", "flood 50")

	// endsWith waits for the last line of a row's output, which must be in sight.
	endsWith := func(id, line string) {
		t.Helper()
		w.until(js(`(pre => pre.textContent.endsWith(%s) && pre.checkVisibility() &&
			pre.getBoundingClientRect().bottom <= pre.parentNode.getBoundingClientRect().bottom
		)(document.querySelector(%s))`, line, row(id)+" .output pre"))
	}
	w.press("#rail-float", "")
	w.sees("#rail-finished " + row(coder))
	for _, c := range []struct{ id, line string }{
		{coder, "line 50"}, {finisher, "Sentence number 60."}, {command, "1040"}, {writer, "Sentence number 60."},
	} {
		w.press(row(c.id)+" summary", "")
		endsWith(c.id, c.line)
	}
	w.inspect("chat-rail-output")
	w.press(row(writer)+" summary", "")

	place := w.top(row(command), "")
	w.touch("go")
	w.sees("#rail-finished "+row(command), "Succeeded")
	endsWith(command, "2040")
	rig.Same(t, "where the open row is", w.top(row(command), ""), place)

	w.back()
	w.lacks("#rail", "")
	w.sees("#say")
	w.press("#rail-float", "")
	w.press("#rail-close", "")
	w.lacks("#rail", "")
	w.back()
	w.at("/ui/tasks") // The rail that was closed has left no step behind.
}

func TestATurnThatWaitsForItsModelSaysSoAndCanBeStopped(t *testing.T) {
	w := start(t, phone)
	w.script("", func(r fakemodel.Request) fakemodel.Reply {
		if strings.Contains(r.Last().Text, "Think") {
			return fakemodel.Hang()
		}
		return fakemodel.Fail(503, 5*time.Minute)
	})
	w.open("/ui/chat")
	w.say("Hello")
	w.sees("#retrying", "503", "Next try: in ")
	w.say("/status")
	w.sees("#transcript .reply", "Agent main")
	w.inspect("chat-retrying")
	stale := eval[string](w.tab, find("#stop button", "Stop")+".dataset.post")
	w.press("#stop button", "Stop")
	w.sees("#toast", "Stopped the agent's turn")
	w.lacks("#retrying", "")
	w.lacks("#stop button", "")

	w.say("Think")
	w.sees("#working")
	if w.top("#transcript .reply", "") > w.top("#transcript .said", "Think") {
		t.Error("the answer to /status is below a newer message")
	}
	// A page that had not caught up would still have the first turn's button.
	w.tolerate("409")
	w.reload()
	eval[bool](w.tab,
		js(`(e => (e.dataset.post = %s, e.click(), true))(document.querySelector('#stop button'))`, stale))
	w.sees("#toast", "already ended")
	rig.Same(t, "the later turn goes on", w.Transcript("main").Busy, true)

	w.say("And another thing")
	w.sees("#pending .waits", "And another thing")
	w.say("/stop")
	w.lacks("#working", "")
	w.reload()
	w.sees("#transcript .notice", "Not sent to the agent: And another thing")
	w.sees("#transcript .reply", "Withdrew 1 message")
	w.sees("#transcript .said", "/status", "/stop")
	w.sees("#transcript .notice", "Stopped the agent's turn")
	w.sees("#transcript .reply", "Stopped the agent's turn")
}

func TestAChatShowsWhatIsWrongWithTheConfig(t *testing.T) {
	w := start(t, narrow)
	w.tolerate("400")
	w.open("/ui/chat")
	w.sees("#talk", "This agent cannot answer yet")
	w.Config("[agents.main]\nmdoel = \"test/fake\"\n")
	w.sees("#config-problem", "errand.toml line", `unknown key "agents.main.mdoel"`)
	w.lacks("#mute", "")
	w.press("#say textarea", "")
	w.keys("Hello" + kb.Enter)
	w.sees("#refusal", "mdoel")
	w.inspect("chat-config")

	w.script("", func(fakemodel.Request) fakemodel.Reply { return fakemodel.Say("Mended.") })
	w.lacks("#config-problem", "mdoel")
	w.keys(kb.Enter)
	w.sees("#transcript", "Hello", "Mended.")
}

func TestTheMessageBoxKeepsTextAndKnowsCommands(t *testing.T) {
	w := start(t, desk)
	w.tolerate("400")
	w.script("", func(fakemodel.Request) fakemodel.Reply {
		t.Error("the model was asked")
		return fakemodel.Empty()
	})
	holds := func(text string) {
		t.Helper()
		w.until(js(`say.elements.text.value === %s`, text))
	}
	w.open("/ui/chat")
	w.keys("/Half a thought")
	w.open("/ui/chat?session=other")
	holds("")
	w.open("/ui/chat")
	holds("Half a thought")
	second := w.anotherWindow()
	second.open("/ui/chat")
	second.until(`say.elements.text.value === 'Half a thought'`)
	eval[bool](second, `say.elements.text.value = '/status', say.requestSubmit(), true`)
	second.until(`say.elements.text.value === ''`)
	w.reload()
	holds("Half a thought")

	w.open("/ui/chat?session=other")
	w.keys("//sta" + kb.Enter) // The first slash goes to the box.
	holds("/status")
	w.keys(kb.Enter)
	w.sees("#transcript .reply", "Agent main")
	holds("")
	w.keys("/mod" + kb.Enter)
	holds("/model ")
	w.keys(kb.Enter)
	w.sees("#transcript .reply", "This conversation uses")
	holds("")

	w.say("/acp spawn fake")
	w.say("say **forty-two**")
	w.sees("#transcript strong", "forty-two")
	w.say("hang")
	w.press("#stop button", "Stop")
	w.sees("#transcript .notice", "cancelled")
	w.say("/acp close")
	w.reload()
	holds("")
	rig.Same(t, "what was said", w.texts("#transcript .said"),
		[]string{"/status", "/model", "/acp spawn fake", "say **forty-two**", "hang", "/acp close"})

	w.keys("//stauts" + kb.Enter)
	w.sees("#refusal", "There is no command /stauts. Did you mean /status?")
	holds("/stauts")
	w.inspect("chat-commands")
}

func TestEveryConversationHasANameAndCanBeReached(t *testing.T) {
	w := start(t, narrow)
	w.script("", func(fakemodel.Request) fakemodel.Reply { return fakemodel.Say("Noted.") })
	w.open("/ui/chat")
	w.press("#menu-toggle", "")
	w.press("#menu a", "New conversation")
	w.at("web-")
	w.sees("h1", "New conversation")
	const question = "Why did the nightly build of the shop fail again?"
	w.say(question)
	w.sees("h1", question)
	w.sees("#transcript", "Noted.")
	w.until(`!document.querySelector('#stop button')`)

	w.sql(`WITH RECURSIVE later (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM later WHERE n < 55)
		INSERT INTO sessions (session_key, agent_id, kind, created_at, updated_at, last_seq, busy, yielded, tripped)
		SELECT 'agent:main:topic-' || n, 'main', 'chat', ?1 + n, ?1 + n, 0, 0, 0, 0 FROM later`, time.Now().UnixMilli())
	w.open("/ui/chat")
	w.press("#menu-toggle", "")
	w.sees("#menu", "topic-55")
	w.press("#menu a", "All conversations")
	w.at("/ui/chat/all")
	w.press("#next-page", "")
	w.at("cursor=")
	w.inspect("conversations")
	w.press(".title", question)
	w.sees("#transcript", "Noted.")
}

func TestWhatAnAgentSendsIsRenderedWithItsFiles(t *testing.T) {
	w := start(t, narrow)
	workspace := filepath.Join(w.Root, "workspace")
	w.write("outside.txt", "private")
	for _, err := range []error{
		os.MkdirAll(workspace, 0o700),
		os.WriteFile(filepath.Join(workspace, "report.html"), []byte("the report"), 0o600),
		os.WriteFile(filepath.Join(workspace, "chart.png"), fakemedia.File("image", 200), 0o600),
		os.Symlink(filepath.Join(w.Dir, "outside.txt"), filepath.Join(workspace, "link.txt")),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	const table = "| Environment | Responsible | Deployment | Verification |\n|--|--|--|--:|\n" +
		"| production | Maximilian | successful | outstanding |"
	w.script("", func(r fakemodel.Request) fakemodel.Reply {
		if r.Step() == 0 {
			return call(fakemodel.Reply{}, "message",
				args{"message": "It is **ready**.\n\n" + table, "attachments": []string{"report.html"}})
		}
		return fakemodel.Say("MEDIA:chart.png\nMEDIA:link.txt\nMEDIA:" + filepath.Join(w.Dir, "outside.txt"))
	})
	w.open("/ui/chat")
	w.say("Report")
	w.sees("#transcript strong", "ready")
	w.until(`document.querySelector('#transcript img')?.naturalWidth === 208`)
	w.lacks("#transcript", "**")
	w.until(`getComputedStyle(document.querySelector('#transcript th:last-child')).textAlign.endsWith('right')`)

	w.tolerate("404")
	download := func(name string) string {
		t.Helper()
		return eval[string](w.tab, `fetch(`+find("#transcript figcaption a", name)+`.href).then(async r =>
			r.ok ? [r.headers.get('Content-Disposition'), await r.text()].join(': ') : String(r.status))`)
	}
	rig.Same(t, "the attachment", download("report.html"), "attachment; filename=report.html: the report")
	rig.Same(t, "a link out of the workspace", download("link.txt"), "404")
	rig.Same(t, "a file outside it", download("outside.txt"), "404")

	rig.Same(t, "the words that are broken", eval[int](w.tab, `[...document.querySelectorAll('th, td')].filter(cell => {
		const word = new Range()
		word.selectNodeContents(cell)
		return word.getClientRects().length > 1
	}).length`), 0)
	eval[bool](w.tab, `document.querySelector('.table-box').focus(), true`)
	w.inspect("chat-sent")
	w.keys(kb.ArrowRight)
	w.until(`document.querySelector('.table-box').scrollLeft > 0`)
}
