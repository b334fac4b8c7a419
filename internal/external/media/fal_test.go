package media_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/external/media"
	"github.com/errand-run/errand/internal/testkit/fakemedia"
)

// order is a submitted job.
type order struct {
	t       *testing.T
	fake    *fakemedia.Server
	job     *fakemedia.Job
	request media.Request
	ticket  media.Ticket
	to      media.Target
}

// submit makes a job that is held. Its ticket has been through JSON, as a stored one has.
func submit(t *testing.T, r media.Request) *order {
	t.Helper()
	o := &order{t: t, fake: fakemedia.New(t), request: r, to: target(t)}
	o.fake.Hold()
	ticket, err := media.Submit(t.Context(), o.fake.Fal(), r)
	must(t, err)
	stored, err := json.Marshal(ticket)
	must(t, err)
	must(t, json.Unmarshal(stored, &o.ticket))
	o.job = o.fake.Jobs()[0]
	return o
}

func (o *order) collect(progress func(string)) ([]string, error) {
	return media.Collect(o.t.Context(), o.fake.Fal(), o.request, o.ticket, o.to, progress)
}

func TestEachModelGetsItsOwnFormOfInput(t *testing.T) {
	image := func(model, size, ratio string) media.Request {
		return media.Request{Kind: media.Image, Model: "fal-ai/" + model, Size: size, AspectRatio: ratio}
	}
	video := func(model string, seconds int) media.Request {
		return media.Request{Kind: media.Video, Model: "fal-ai/" + model, DurationSeconds: seconds}
	}
	music := func(model string, seconds int, lyrics string) media.Request {
		return media.Request{Kind: media.Music, Model: "fal-ai/" + model, DurationSeconds: seconds, Lyrics: lyrics}
	}
	names := map[media.Kind]string{media.Image: "a-cat.png", media.Video: "a-cat.mp4", media.Music: "a-cat.mp3"}
	for _, c := range []struct {
		request media.Request
		input   string
	}{
		{image("flux/schnell", "640x480", ""), `{"image_size":{"width":640,"height":480},"prompt":"p"}`},
		{image("flux/dev", "", "9:16"), `{"image_size":{"width":576,"height":1024},"prompt":"p"}`},
		{image("nano-banana", "auto", "9:16"), `{"aspect_ratio":"9:16","prompt":"p"}`},
		{image("gpt-image-1.5", "1024x1536", ""), `{"image_size":"1024x1536","prompt":"p"}`},
		{image("gpt-image-1.5", "", "3:2"), `{"image_size":"1536x1024","prompt":"p"}`},
		{video("veo3", 6), `{"duration":"6s","prompt":"p"}`},
		{video("kling-video/v2.6/pro/text-to-video", 10), `{"duration":"10","prompt":"p"}`},
		{video("sora-2/text-to-video", 8), `{"duration":"8","prompt":"p"}`},
		{video("ltx-2/text-to-video", 8), `{"duration":"8","prompt":"p"}`},
		{video("pixverse/v6/text-to-video", 7), `{"duration":7,"prompt":"p"}`},
		{music("minimax-music/v2", 0, "la"), `{"lyrics_prompt":"la","prompt":"p"}`},
		{music("stable-audio", 9, ""), `{"prompt":"p","seconds_total":9}`},
		{music("elevenlabs/music", 9, ""), `{"music_length_ms":9000,"prompt":"p"}`},
		{music("ace-step", 9, "la"), `{"duration":9,"lyrics":"la","tags":"p"}`},
	} {
		c.request.Prompt = "p"
		o := submit(t, c.request)
		if string(o.job.Input) != c.input {
			t.Errorf("%s was sent %s, want %s", c.request.Model, o.job.Input, c.input)
		}
		o.job.Finish()
		for range 2 { // The second time as data URLs, over the files of the first.
			paths, err := o.collect(nil)
			must(t, err)
			wantFiles(t, o.to, c.request.Kind, paths, names[c.request.Kind])
			o.fake.Inline()
		}
	}
}

func TestASettingThatAModelWouldIgnoreIsRefusedBeforeItIsPaidFor(t *testing.T) {
	fake := fakemedia.New(t)
	for want, r := range map[string]media.Request{
		"ask for 5 or 10": {
			Kind:            media.Video,
			Model:           "fal-ai/kling-video/v2.6/pro/text-to-video",
			DurationSeconds: 7,
		},
		"or an aspect ratio":   {Kind: media.Video, Model: "fal-ai/ltx-2/text-to-video", AspectRatio: "9:16"},
		"give an aspect ratio": {Kind: media.Image, Model: "fal-ai/nano-banana", Size: "640x480"},
		"1536x1024 or":         {Kind: media.Image, Model: "fal-ai/gpt-image-1.5", AspectRatio: "16:9"},
		"one image at a time":  {Kind: media.Image, Model: "fal-ai/flux-2-pro", Count: 2},
		"lyrics_field":         {Kind: media.Music, Model: "fal-ai/stable-audio", Lyrics: "la"},
		"duration_field":       {Kind: media.Music, Model: "example/jingle", DurationSeconds: 5},
	} {
		r.Prompt = "p"
		_, err := media.Submit(t.Context(), fake.Fal(), r)
		wantError(t, err, want)
	}
	if fake.Submits() != 0 {
		t.Errorf("%d requests were sent", fake.Submits())
	}
}

func TestAWrongFormFailsWithTheModelsOwnWords(t *testing.T) {
	o := submit(t, media.Request{
		Kind: media.Video, Model: "fal-ai/pixverse/v6/text-to-video", Prompt: "p", DurationSeconds: 5,
		Inputs: media.FalInputs{DurationForm: media.DurationWithUnit},
	})
	o.job.Finish()
	_, err := o.collect(nil)
	wantError(t, err, "duration: Input should be an integer")
}

func TestCollectRidesOutTroubleAndReports(t *testing.T) {
	o := submit(t, image("fal-ai/flux/dev", 2))
	o.fake.Trouble(fakemedia.Status, fakemedia.Fault{Status: 503})
	o.fake.Trouble(fakemedia.Result, fakemedia.Fault{Status: 500}, fakemedia.Fault{Status: 200, Body: "<html>"})
	o.fake.Trouble(fakemedia.Download, fakemedia.Fault{}, fakemedia.Fault{Status: 429})
	var news []string
	paths, err := o.collect(func(line string) {
		news = append(news, strings.TrimPrefix(line, "trying again after: "))
		if strings.Contains(line, "ahead") {
			o.job.Start()
		} else if line == "generating" {
			o.job.Finish()
		}
	})
	must(t, err)
	wantFiles(t, o.to, media.Image, paths, "a-cat-1.png", "a-cat-2.png")
	want := []string{
		"HTTP 503 Service Unavailable", "in the provider's queue, with 0 ahead", "generating",
		"HTTP 500 Internal Server Error",
		"the answer is not the JSON of fal's queue", "downloading", "the connection was closed",
		"HTTP 429 Too Many Requests",
	}
	if !slices.Equal(news, want) {
		t.Errorf("reported %q", news)
	}
}

func TestCollectGoesOnAfterARestart(t *testing.T) {
	o := submit(t, image("fal-ai/flux/dev", 1))
	ctx, stop := context.WithCancel(t.Context())
	_, err := media.Collect(ctx, o.fake.Fal(), o.request, o.ticket, o.to, func(string) { stop() })
	if !errors.Is(err, context.Canceled) || errors.Unwrap(err) != nil {
		t.Errorf("got %v, want the context's own error", err)
	}
	must(t, os.WriteFile(filepath.Join(o.to.Dir, ".a-cat.part"), make([]byte, 900), 0o600))
	o.job.Finish()
	paths, err := o.collect(nil)
	must(t, err)
	wantFiles(t, o.to, media.Image, paths, "a-cat.png")
	if o.fake.Submits() != 1 || o.fake.Cancels() != 0 {
		t.Errorf("%d submits and %d cancels", o.fake.Submits(), o.fake.Cancels())
	}
}

func TestCollectFailsWithTheCauseAndLeavesNoFile(t *testing.T) {
	good, large := fakemedia.File(media.Image, 0), make([]byte, 1001)
	answer := func(step fakemedia.Step, status int, body string) func(*order) {
		return func(o *order) { o.fake.Trouble(step, fakemedia.Fault{Status: status, Body: body}) }
	}
	for _, c := range []struct {
		spoil func(*order)
		want  string
	}{
		{func(o *order) { o.job.Fail("out of\x1b[31m memory") }, "the model fal-ai/flux/dev failed: out of memory"},
		{
			answer(fakemedia.Result, 422,
				`{"detail":[{"loc":["body","seeds",0],"msg":"too low"},{"msg":"and so on"}]}`),
			"failed: seeds: too low; and so on",
		},
		{func(o *order) { o.job.Expire() }, "the result has expired"},
		{answer(fakemedia.Result, 404, ""), "the result has expired"},
		{answer(fakemedia.Download, 404, ""), "the result has expired"},
		{answer(fakemedia.Status, 401, ""), "check FAL_KEY"},
		{answer(fakemedia.Status, 200, `{"status":"ODD"}`), `its status is "ODD"`},
		{func(o *order) { o.job.Finish(good, large) }, "over the size limit of 1000 B"},
		{func(o *order) { o.job.Finish(good, large); o.fake.Inline() }, "over the size limit of 1000 B"},
		{func(o *order) { o.job.Finish(good, nil) }, "the file is empty"},
		{answer(fakemedia.Download, 200, "<html>Sign in"), "a web page came"},
		{answer(fakemedia.Result, 200, `{"images":[{"url":"file:///nowhere"}]}`), "not an HTTP, HTTPS or data URL"},
		{answer(fakemedia.Result, 200, `{"images":[{"url":"data:;base64,!"}]}`), "illegal base64"},
		{answer(fakemedia.Result, 200, `{"video":{"url":"data:,x"}}`), "returned no image"},
		{answer(fakemedia.Result, 200, `{"images":[{"url":"data:,x"}],"has_nsfw_concepts":[true]}`), "safety checker"},
	} {
		o := submit(t, image("fal-ai/flux/dev", 2))
		o.job.Finish()
		c.spoil(o)
		paths, err := o.collect(nil)
		wantError(t, err, c.want)
		wantFiles(t, o.to, media.Image, paths)
	}
}

func TestCancel(t *testing.T) {
	for _, c := range []struct {
		prepare   func(*fakemedia.Job)
		cancelled bool
	}{
		{func(*fakemedia.Job) {}, true},
		{(*fakemedia.Job).Start, true},
		{func(j *fakemedia.Job) { j.Finish() }, false},
		{(*fakemedia.Job).Expire, false},
	} {
		o := submit(t, image("fal-ai/flux/dev", 1))
		c.prepare(o.job)
		o.fake.Trouble(fakemedia.Cancel, fakemedia.Fault{Status: 503})
		must(t, media.Cancel(t.Context(), o.fake.Fal(), o.ticket))
		if o.job.Cancelled() != c.cancelled || o.fake.Cancels() != 2 {
			t.Errorf("cancelled is %t after %d requests", o.job.Cancelled(), o.fake.Cancels())
		}
	}
}

func TestTheKeyStaysWithTheProvider(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("another origin got %s %s", r.Method, r.URL)
	}))
	defer other.Close()
	o := submit(t, image("fal-ai/flux/dev", 1))
	o.job.Finish()

	foreign := fmt.Sprintf(`{"request_id":%q,"status_url":%[2]q,"response_url":%[2]q,"cancel_url":%[2]q}`, o.job.ID,
		other.URL)
	o.fake.Trouble(fakemedia.Submit, fakemedia.Fault{Status: 200, Body: foreign})
	ticket, err := media.Submit(t.Context(), o.fake.Fal(), o.request)
	if err != nil || ticket != o.ticket {
		t.Errorf("got %+v and %v, want the provider's own URLs", ticket, err)
	}

	must(t, json.Unmarshal([]byte(foreign), &o.ticket))
	_, err = o.collect(nil)
	wantError(t, err, "not at the provider's base URL")
	wantError(t, media.Cancel(t.Context(), o.fake.Fal(), o.ticket), "not at the provider's base URL")

	redirector := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	defer redirector.Close()
	p := o.fake.Fal()
	p.BaseURL = redirector.URL
	_, err = media.Submit(t.Context(), p, o.request)
	wantError(t, err, "307")
	_, err = media.Collect(t.Context(), p, o.request, media.Ticket{StatusURL: redirector.URL}, o.to, nil)
	wantError(t, err, "307")
}
