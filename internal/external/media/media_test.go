package media_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/errand-run/errand/internal/external/media"
	"github.com/errand-run/errand/internal/testkit/fakemedia"
)

func target(t *testing.T) media.Target {
	return media.Target{Dir: filepath.Join(t.TempDir(), "media", "job"), Name: "../a cat.jpg", MaxBytes: 1000}
}

func image(model string, count int) media.Request {
	return media.Request{Kind: media.Image, Model: model, Prompt: "a cat", Count: count}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), fakemedia.Key) {
		t.Errorf("got the error %v, want one with %q and without the key", err, words)
	}
}

// wantFiles checks that the directory has the fake's files under these names, and no more.
func wantFiles(t *testing.T, to media.Target, kind media.Kind, paths []string, names ...string) {
	t.Helper()
	entries, _ := os.ReadDir(to.Dir)
	if len(paths) != len(names) || len(entries) != len(names) {
		t.Fatalf("got the paths %v and the files %v, want %v", paths, entries, names)
	}
	for n, name := range names {
		data, err := os.ReadFile(paths[n])
		must(t, err)
		info, err := os.Stat(paths[n])
		must(t, err)
		if paths[n] != filepath.Join(to.Dir, name) || info.Mode() != 0o600 ||
			!bytes.Equal(data, fakemedia.File(kind, n)) {
			t.Errorf("%s has mode %v and %q, want %s", paths[n], info.Mode(), data, name)
		}
	}
}

func TestCheck(t *testing.T) {
	type (
		P = media.Provider
		R = media.Request
	)
	for want, spoil := range map[string]func(*P, *R){
		"makes no media":        func(p *P, _ *R) { p.API = "anthropic" },
		"set FAL_KEY":           func(p *P, _ *R) { p.Key = "" },
		"not an HTTP":           func(p *P, _ *R) { p.BaseURL = "localhost:1" },
		"makes only images":     func(p *P, r *R) { p.API, r.Kind = media.OpenAI, media.Video },
		"takes no aspect":       func(p *P, r *R) { p.API, r.AspectRatio = media.OpenAI, "16:9" },
		"one image at a time":   func(p *P, r *R) { p.API, r.Model, r.Count = media.OpenAI, "dall-e-3", 2 },
		"not a kind":            func(_ *P, r *R) { r.Kind = "smell" },
		"no image model":        func(_ *P, r *R) { r.Model = "" },
		`"a/../b" is not a fal`: func(_ *P, r *R) { r.Model = "a/../b" },
		`"a/b?c" is not a fal`:  func(_ *P, r *R) { r.Model = "a/b?c" },
		`"flux" is not a fal`:   func(_ *P, r *R) { r.Model = "flux" },
		"prompt is empty":       func(_ *P, r *R) { r.Prompt = " \n" },
		"over 32000":            func(_ *P, r *R) { r.Prompt = strings.Repeat("x", 32001) },
		"count is 5":            func(_ *P, r *R) { r.Count = 5 },
		"count is -1":           func(_ *P, r *R) { r.Count = -1 },
		"like 1024x1024":        func(_ *P, r *R) { r.Size = "+1x1" },
		"like 16:9":             func(_ *P, r *R) { r.AspectRatio = "0:1" },
		"has no duration":       func(_ *P, r *R) { r.DurationSeconds = 4 },
		"only for music":        func(_ *P, r *R) { r.Lyrics = "la" },
		"only for images":       func(_ *P, r *R) { r.Kind, r.Count = media.Video, 2 },
		"4, 6 or 8": func(_ *P, r *R) {
			r.Kind, r.Model, r.DurationSeconds = media.Video, "fal-ai/veo3", 5
		},
		"needs lyrics": func(_ *P, r *R) { r.Kind, r.Model = media.Music, "fal-ai/minimax-music/v2" },
	} {
		p, r := P{Name: "p", API: media.Fal, Key: "k", KeyEnv: "FAL_KEY"}, image("fal-ai/flux/dev", 1)
		must(t, media.Check(p, r))
		spoil(&p, &r)
		wantError(t, media.Check(p, r), want)
	}
}

func TestGenerateTakesBase64AndURLs(t *testing.T) {
	for _, model := range []string{"gpt-image-1", "dall-e-2"} {
		fake, to := fakemedia.New(t), target(t)
		fake.Trouble(fakemedia.Submit, fakemedia.Fault{Status: http.StatusTooManyRequests})
		paths, err := media.Generate(t.Context(), fake.OpenAI(), image(model, 2), to)
		must(t, err)
		wantFiles(t, to, media.Image, paths, "a-cat-1.png", "a-cat-2.png")
	}
}

func TestAPaidRequestIsNotRepeated(t *testing.T) {
	for _, c := range []struct {
		fault fakemedia.Fault
		want  string
	}{
		{fakemedia.Fault{}, "may have been accepted, so it was not repeated"},
		{fakemedia.Fault{Status: 502}, "may have been accepted, so it was not repeated"},
		{fakemedia.Fault{Status: 200, Body: "<html>"}, "may have been accepted, so it was not repeated"},
		{fakemedia.Fault{Status: 401}, "refused the key; check "},
		{fakemedia.Fault{Status: 404}, "does not know the model"},
		{
			fakemedia.Fault{Status: 403, Body: `{"detail":"No balance for ` + fakemedia.Key + `"}`},
			"refused the request: No balance for [secret]",
		},
		{fakemedia.Fault{Status: 429, Body: `{"error":{"message":"Pay up","code":"insufficient_quota"}}`}, "Pay up"},
		{fakemedia.Fault{Status: 429, RetryAfter: "3600"}, "is limiting requests"},
	} {
		fake := fakemedia.New(t)
		fake.Trouble(fakemedia.Submit, c.fault, c.fault)
		_, err := media.Generate(t.Context(), fake.OpenAI(), image("gpt-image-1", 1), target(t))
		wantError(t, err, c.want)
		_, err = media.Submit(t.Context(), fake.Fal(), image("fal-ai/flux/dev", 1))
		wantError(t, err, c.want)
		n := fake.Requests(fakemedia.Submit)
		if n != 2 {
			t.Errorf("%+v: two calls made %d requests", c.fault, n)
		}
	}
}

func TestGenerateFails(t *testing.T) {
	fake := fakemedia.New(t)
	generate := func(ctx context.Context, p media.Provider, r media.Request) error {
		to := target(t)
		paths, err := media.Generate(ctx, p, r, to)
		wantFiles(t, to, media.Image, paths)
		return err
	}
	p, r := fake.OpenAI(), image("gpt-image-1", 1)
	p.Key = "wrong"
	wantError(t, generate(t.Context(), p, r), "check OPENAI_API_KEY")

	odd := r
	odd.Size = "3x3"
	wantError(t, generate(t.Context(), fake.OpenAI(), odd), "Invalid value for 'size'")

	fake.Trouble(fakemedia.Submit, fakemedia.Fault{
		Status: 200,
		Body:   `{"data":[{"b64_json":"` + strings.Repeat("A", 2<<20) + `"}]}`,
	})
	wantError(t, generate(t.Context(), fake.OpenAI(), r), "over the size limit of 1000 B")

	fake.Hold()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := generate(ctx, fake.OpenAI(), r); !errors.Is(err, context.DeadlineExceeded) || errors.Unwrap(err) != nil {
		t.Errorf("got %v, want the context's own error", err)
	}
}
