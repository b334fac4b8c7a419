package ui_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/errand-run/errand/internal/testkit/fakemedia"
	"github.com/errand-run/errand/internal/testkit/fakemodel"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

func (w world) say(text string) {
	w.t.Helper()
	w.press("#say textarea", "")
	w.until(`document.activeElement.name === 'text'`)
	w.keys(text + kb.Enter)
	w.until(`!say.elements.text.value`)
}

func TestChatAndItsRail(t *testing.T) {
	atBothWidths(t, func(t *testing.T, w world) {
		w.script("[providers.test.prices.fake]\ninput = 3\noutput = 15\n", func(r fakemodel.Request) fakemodel.Reply {
			first := r.First()
			switch {
			case strings.HasPrefix(first, "Read"):
				return fakemodel.Say("Refunds fail for **SEPA** orders only.").Using(1000, 200)
			case strings.HasPrefix(first, "Check"):
				return fakemodel.Fail(400, 0)
			case strings.HasPrefix(first, "Draft"):
				return fakemodel.Hang()
			case r.Step() == 0:
				reply := fakemodel.Say("I will split that three ways:\n\n1. read the tickets\n2. " +
					"check the provider's `status` page\n3. draft a reply")
				for _, job := range []string{
					"Read this week's tickets", "Check the status page", "Draft a reply to customers",
				} {
					reply = call(reply, "sessions_spawn", args{
						"label": job,
						"task":  job + strings.Repeat(", with care", 100) + " THE END",
					})
				}
				return reply
			case strings.Contains(r.News(), "Go on"):
				return fakemodel.Say("So far *this* much").Then(fakemodel.Stall)
			case r.Step() == 1:
				return fakemodel.Say("All three are under way. I will tell you what they find.")
			}
			return fakemodel.Say("NO_REPLY")
		})
		w.open("/ui/chat")
		w.sees("#talk", "Talk to main")
		w.say("Why are refunds failing?")
		w.sees("#transcript", "Why are refunds failing?", "All three are under way")
		good := w.labelled("Read this week's tickets")
		bad := w.labelled("Check the status page")
		slow := w.labelled("Draft a reply to customers")
		w.sees("#transcript summary", good[:8], bad[:8])
		w.lacks("#working", "")
		w.lacks("#talk", "NO_REPLY")
		w.keys("/ta")
		w.sees("#commands", "/tasks")
		w.inspect("chat")
		w.press("#commands button", "/tasks")
		w.until(`say.elements.text.value === '/tasks'`)
		w.press("#send", "")
		w.sees("#transcript .reply", "1 active")

		w.lacks("#rail", "")
		if w.width == phone {
			w.lacks("#rail-toggle", "")
			w.press("#rail-float", "1")
			w.press("#rail-close", "")
			w.press("#menu-toggle", "")
			w.sees("#menu")
			w.inspect("chat-menu")
			w.press("#menu button", "Background tasks")
		} else {
			w.lacks("#rail-float", "")
			w.press("#rail-toggle", "1")
		}
		w.sees("#rail-running "+row(slow), "Running", "Stop")
		w.sees("#rail-finished "+row(good), "Succeeded")
		w.sees("#rail-finished "+row(bad), "Failed")
		w.press(row(bad)+" summary", "")
		w.sees(row(bad)+" pre", "400")
		w.press(row(good)+" summary", "")
		w.sees(row(good)+" pre", "Read this week's tickets, with care", "Refunds fail")
		w.lacks(row(good), "THE END")
		w.inspect("chat-rail")
		w.press(row(slow)+" button", "Stop")
		w.sees("#rail-finished "+row(slow), "Cancelled")
		w.press(row(good)+" a", "View transcript")
		w.at("/ui/sessions/" + w.Show(good).ChildSessionKey)
		w.sees("#transcript strong", "SEPA")
		rig.Same(t, "the ways to write", len(w.texts("main :is(textarea, [data-post])")), 0)
		w.inspect("transcript")
		w.press("a", "Open the task")
		w.sees("#facts", "1,200 tokens", "$0.0060")

		w.open("/ui/chat")
		w.say("Go on")
		w.sees("#draft em", "this") // The model has not finished, and never will.
		w.say("/stop")
		w.sees("#transcript .reply", "Stopped the agent's turn")
		w.lacks("#draft", "")
		w.press("#menu-toggle", "")
		w.press("#menu a", "New conversation")
		w.sees("#talk", "Talk to main")
	})
}

const markup = `<img src=x onerror="window.ran=1"><script>window.ran=1</script>`

func TestWhatWorkWritesStaysText(t *testing.T) {
	atBothWidths(t, func(t *testing.T, w world) {
		service := fakemedia.New(t)
		service.Hold()
		w.Setenv("TEST_FAL_KEY", fakemedia.Key)
		reply := markup + "\n\n<div onclick=x>" + markup +
			"</div>\n\n[a](javascript:ran=1) <javascript:ran=1> [b](/ui/signout) ![c](https://example.com/c.png)\n\n" +
			"| d |\n|--:|\n| " + strings.Repeat("wide", 80) + " |"
		settings := fmt.Sprintf("exec = \"ask\"\nimage_model = \"fal/fal-ai/flux/dev\"\n[providers.fal]\n"+
			"api = \"fal\"\nbase_url = %q\napi_key_env = \"TEST_FAL_KEY\"\n", service.Fal().BaseURL)
		w.script(settings, func(r fakemodel.Request) fakemodel.Reply {
			_, files, done := strings.Cut(r.News(), "\nMEDIA:")
			switch {
			case r.Step() == 0:
				return call(fakemodel.Say(reply), "image_generate", args{
					"prompt":   markup,
					"filename": markup + ".html",
					"count":    2,
				})
			case done:
				paths := strings.Split("MEDIA:"+files, "\n")
				return fakemodel.Say("Here they are.\n" + paths[0] + "\n" + paths[1])
			case strings.Contains(r.News(), "run it"):
				return call(fakemodel.Reply{}, "exec", args{"command": "echo '" + markup + "'", "background": true})
			}
			return fakemodel.Say("Started.")
		})
		harmless := func(name string, places ...string) {
			t.Helper()
			for _, place := range places {
				w.sees(place, markup)
			}
			rig.Same(t, "what ran or became an element on "+name,
				eval[int](w.tab,
					`(window.ran ?? 0) + document.querySelectorAll('main :is(script, [onerror], [onclick], `+
						`img:not([src^="/ui/"]))').length`), 0)
			w.inspect("markup-" + name)
		}

		w.open("/ui/chat")
		w.say(markup)
		w.sees("#transcript", "Started.")
		picture := w.Find("the job is at the provider", func(t task.Task) bool {
			return t.Runner == task.RunnerMedia && service.Submits() == 1
		})
		service.Jobs()[0].Finish(fakemedia.File("image", 200),
			[]byte(`<svg xmlns="http://www.w3.org/2000/svg"><script>window.ran=1</script></svg>`))
		w.until(`document.querySelector('#transcript img')?.naturalWidth === 208`)
		w.say("run it")
		rig.Same(t, "the links", eval[[]string](w.tab, `[...document.querySelectorAll('.prose p a')].map(a => a.href)`),
			[]string{"https://example.com/c.png"})
		harmless("chat", ".said", ".prose", "#asking")
		w.press("#asking button", "Approve")
		w.lacks("#asking", "Approve")

		w.open("/ui/tasks/" + string(picture.ID))
		w.until(`document.querySelector('#answer img').naturalWidth === 208`)
		harmless("media", "#input")
		v := w.signIn()
		for i, address := range eval[[]string](w.tab,
			`[...document.querySelectorAll('#answer figcaption a')].map(a => a.pathname)`) {
			header := v.get(address).header
			rig.Same(t, "the type", header.Get("Content-Type"), []string{"image/png", "application/octet-stream"}[i])
			rig.Same(t, "it is in a sandbox", strings.HasPrefix(header.Get("Content-Security-Policy"), "sandbox;"),
				true)
			rig.Same(t, "with no key", v.get(address, "X-Errand-Key: ").status, 401)
		}

		id := w.ended("run", "--label", markup, "--", "echo", markup)
		w.open("/ui/tasks/" + id)
		harmless("task", "h1", "#input", "#log", "#answer")
		w.open("/ui/tasks?q=onerror")
		harmless("tasks", ".title", ".why")
	})
}
