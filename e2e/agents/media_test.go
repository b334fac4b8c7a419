package agents_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/fakemedia"
	"github.com/errand-run/errand/internal/testkit/rig"
	"github.com/errand-run/errand/task"
)

// mediaAgent is an agent that makes a call for each line it is sent, given as a tool's
// name and its arguments, and attaches the files that it hears of.
func mediaAgent(t *testing.T, imageModel, settings string) (world, *fakemedia.Server) {
	provider := fakemedia.New(t)
	w := start(t, fmt.Sprintf(`image_model = %q
video_model = "fal/fal-ai/veo3"
music_model = "fal/fal-ai/stable-audio"
[providers.fal]
base_url = %q
api_key_env = "MEDIA_KEY"
[providers.openai]
base_url = %q
api_key_env = "MEDIA_KEY"
`, imageModel, provider.Fal().BaseURL, provider.OpenAI().BaseURL)+settings, func(r request) (calls reply) {
		for line := range strings.Lines(r.News()) {
			tool, arguments, _ := strings.Cut(line, " ")
			if strings.HasSuffix(tool, "_generate") {
				calls = calls.Call(tool, arguments)
			}
		}
		if len(calls.Calls) == 0 && len(r.Results()) == 0 {
			return say("woken")
		}
		return echoResults(calls)(r)
	})
	w.Setenv("MEDIA_KEY", fakemedia.Key)
	return w, provider
}

func isMedia(t task.Task) bool { return t.Runner == task.RunnerMedia }

func TestAnImageToStartFromIsRefusedAndNotIgnored(t *testing.T) {
	w, provider := mediaAgent(t, "openai/gpt-image-1", "")
	rig.Has(t, w.Run("agent", "-m", `image_generate {"prompt": "make it blue", "image": "plum.png"}`),
		"from a prompt alone")
	rig.Same(t, "requests to the provider", len(provider.Jobs()), 0)
}

func TestEachKindOfMediaIsATaskThatWakesItsSession(t *testing.T) {
	w, _ := mediaAgent(t, "openai/gpt-image-1", "")
	for kind, line := range map[string]string{
		"image_generation": `image_generate {"prompt": "a plum", "count": 2, "filename": "../../plum"}`,
		"video_generation": `video_generate {"prompt": "a falling plum"}`,
		"music_generation": `music_generate {"prompt": "plum blues"}`,
	} {
		rig.Has(t, w.Run("agent", "--session-key", kind, "-m", line), `"async":true`, `"status":"started"`)
		made := w.Wait(string(w.Find(kind, func(t task.Task) bool { return t.Kind == kind }).ID))
		rig.Same(t, kind, []string{string(made.Status), string(made.Runtime), string(made.Notify)},
			[]string{"succeeded", "cli", "silent"})
		rig.Same(t, "files", len(made.Files), 1+strings.Count(line, "count"))
		w.untilSaid(kind, "woken")
		for _, path := range made.Files {
			rig.Same(t, "the directory", filepath.Dir(path), filepath.Join(w.Root, "media", string(made.ID)))
			rig.Same(t, "the file has content", content(path) != "", true)
			rig.Has(t, w.said(kind, task.RoleTask)[0], "MEDIA:"+path)
		}
	}
}

func TestAMediaJobIsPaidForOnce(t *testing.T) {
	w, provider := mediaAgent(t, "fal/fal-ai/flux/schnell", "")
	provider.Hold()
	const plum = `image_generate {"prompt": "a plum"}`
	rig.Has(t, w.Run("agent", "-m", `image_generate {"action": "status"}`), `"active":false`)
	w.Run("agent", "-m", plum)
	first := w.Find("the job", isMedia)
	rig.Eventually(t, "the job is polled", func() bool { return provider.Requests(fakemedia.Status) > 0 })
	w.KillGateway()

	rig.Has(t, w.Run("agent", "-m", plum), `"duplicateGuard":true`, string(first.ID))
	rig.Has(t, w.Run("agent", "-m", `image_generate {"action": "status"}`), `"active":true`, string(first.ID))
	rig.Has(t, w.Run("agent", "-m", `image_generate {"prompt": "a pear"}`), `"started"`)
	rig.Eventually(t, "the other request has its own job", func() bool { return provider.Submits() >= 2 })
	provider.Jobs()[0].Finish([]byte("the plum"))
	rig.Same(t, "the file", content(w.Wait(string(first.ID)).Files[0]), "the plum")

	second := w.Find("the other job", func(t task.Task) bool {
		return isMedia(t) && t.Progress != "" && t.Status.Active()
	})
	w.KillGateway()
	w.Run("tasks", "cancel", string(second.ID))
	rig.Same(t, "the cancelled job", w.Wait(string(second.ID)).Status, task.Cancelled)
	rig.Same(t, "jobs and cancels at the provider", []int{provider.Submits(), provider.Cancels()}, []int{2, 1})
}

func TestARequestThatACrashLeftInDoubtIsNotSentAgain(t *testing.T) {
	w, provider := mediaAgent(t, "openai/gpt-image-1", "")
	provider.Hold()
	w.Run("agent", "-m", `image_generate {"prompt": "a plum"}`)
	rig.Eventually(t, "the request has arrived", func() bool { return provider.Submits() == 1 })
	w.KillGateway()
	lost := w.Wait(string(w.Find("the job", isMedia).ID))
	rig.Same(t, "the end, and the jobs", []any{lost.Status, provider.Submits()}, []any{task.Lost, 1})
	rig.Has(t, lost.Error, "paid for twice")
	w.untilSaid("main", "woken")
}

func TestMediaHasASizeLimitAndIsPrunedWithItsTask(t *testing.T) {
	w, provider := mediaAgent(t, "fal/fal-ai/flux/schnell",
		"[tasks]\nmedia_limit = '4KiB'\nretention = '1ms'\nsweep_every = '1h'\n")
	provider.Hold()
	for i, size := range []int{5000, 4000} {
		w.Run("agent", "--session-key", fmt.Sprint(size), "-m", `image_generate {"prompt": "a plum"}`)
		rig.Eventually(t, "the job is there", func() bool { return provider.Submits() > i })
		provider.Jobs()[i].Finish(make([]byte, size))
		w.untilSaid(fmt.Sprint(size), "woken")
	}
	rig.Has(t, w.said("5000", task.RoleTask)[0], "failed", "limit")
	rig.Has(t, w.said("4000", task.RoleTask)[0], "succeeded")
	w.Run("tasks", "maintenance", "--apply")
	left, _ := os.ReadDir(filepath.Join(w.Root, "media"))
	rig.Same(t, "what is left under media", len(left), 0)
}
