package media

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	maxCount   = 4
	maxText    = 32_000 // characters, of a prompt or of lyrics
	maxSide    = 8192   // pixels
	maxRatio   = 100    // either term of an aspect ratio
	maxSeconds = 600
)

// Check refuses a request that cannot work, before anything is paid for.
func Check(p Provider, r Request) error {
	if err := p.check(); err != nil {
		return err
	}
	if err := r.check(); err != nil {
		return err
	}
	if p.API == Fal {
		return checkFal(r)
	}
	switch {
	case r.Kind != Image:
		return fmt.Errorf("provider %s makes only images; for %s, use a provider that speaks fal's API", p.Name, r.Kind)
	case r.AspectRatio != "" && r.Size == "":
		return fmt.Errorf("provider %s takes no aspect ratio; give a size, such as 1024x1024, 1536x1024 or 1024x1536",
			p.Name)
	case r.Model == "dall-e-3" && r.Count > 1:
		return errors.New("dall-e-3 makes one image at a time; set the count to 1")
	}
	return nil
}

func (p Provider) check() error {
	if p.API != OpenAI && p.API != Fal {
		return fmt.Errorf("provider %s speaks %q, which makes no media; use one that speaks %q or %q", p.Name, p.API,
			OpenAI, Fal)
	}
	_, ok := webURL(p.base())
	if !ok {
		return fmt.Errorf("the base URL of provider %s is not an HTTP or HTTPS URL; correct it in the config", p.Name)
	}
	// A server of the user's own may need no key.
	if p.Key == "" && p.BaseURL == "" {
		return fmt.Errorf("provider %s has no key; set %s", p.Name, p.keyName())
	}
	return nil
}

func (r Request) check() error {
	_, _, sizeOK := pair(r.Size, "x", maxSide)
	_, _, ratioOK := pair(r.AspectRatio, ":", maxRatio)
	switch {
	case r.Kind != Image && r.Kind != Video && r.Kind != Music:
		return fmt.Errorf("%.40q is not a kind of media; use image, video or music", r.Kind)
	case r.Model == "":
		return fmt.Errorf("no %s model is named; name one in the config", r.Kind)
	case strings.TrimSpace(r.Prompt) == "":
		return errors.New("the prompt is empty; describe what to make")
	case utf8.RuneCountInString(r.Prompt) > maxText:
		return fmt.Errorf("the prompt is over %d characters; shorten it", maxText)
	case utf8.RuneCountInString(r.Lyrics) > maxText:
		return fmt.Errorf("the lyrics are over %d characters; shorten them", maxText)
	case r.Count < 0 || r.Count > maxCount:
		return fmt.Errorf("the count is %d; it must be 1 to %d", r.Count, maxCount)
	case r.DurationSeconds < 0 || r.DurationSeconds > maxSeconds:
		return fmt.Errorf("the duration is %d seconds; it must be 1 to %d", r.DurationSeconds, maxSeconds)
	case r.Size != "" && r.Size != "auto" && !sizeOK:
		return fmt.Errorf("the size is %.40q; write it like 1024x1024, with sides of at most %d", r.Size, maxSide)
	case r.AspectRatio != "" && !ratioOK:
		return fmt.Errorf("the aspect ratio is %.40q; write it like 16:9, with whole numbers up to %d", r.AspectRatio,
			maxRatio)
	case r.Kind != Image && (r.Count > 1 || r.Size != ""):
		return errors.New("a count and a size are only for images; leave them out")
	case r.Kind == Music && r.AspectRatio != "":
		return errors.New("music has no aspect ratio; leave it out")
	case r.Kind == Image && r.DurationSeconds != 0:
		return errors.New("an image has no duration; leave it out")
	case r.Kind != Music && r.Lyrics != "":
		return errors.New("lyrics are only for music; leave them out")
	}
	return nil
}

func checkFal(r Request) error {
	// The id becomes the path of a request that carries the key.
	parts := strings.Split(r.Model, "/")
	odd := func(part string) bool { return strings.Trim(part, ".") == "" || url.PathEscape(part) != part }
	if len(parts) < 2 || slices.ContainsFunc(parts, odd) {
		return fmt.Errorf("%.80q is not a fal model id; write it like fal-ai/flux/schnell", r.Model)
	}
	_, err := falInput(r)
	return err
}

// pair reads two numbers from 1 to limit, as in "16:9".
func pair(s, separator string, limit int) (a, b int, ok bool) {
	first, second, _ := strings.Cut(s, separator)
	a, _ = strconv.Atoi(first)
	b, _ = strconv.Atoi(second)
	return a, b, min(a, b) >= 1 && max(a, b) <= limit && s == fmt.Sprint(a, separator, b)
}

func webURL(s string) (*url.URL, bool) {
	u, err := url.Parse(s)
	return u, err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}

func (p Provider) base() string {
	switch {
	case p.BaseURL != "":
		return strings.TrimRight(p.BaseURL, "/")
	case p.API == Fal:
		return "https://queue.fal.run"
	}
	return "https://api.openai.com/v1"
}

// owns reports whether a URL has the provider's origin, and so may be sent its key.
func (p Provider) owns(address string) bool {
	u, ok := webURL(address)
	base, baseOK := webURL(p.base())
	return ok && baseOK && u.Scheme == base.Scheme && strings.EqualFold(u.Host, base.Host)
}

func (p Provider) keyName() string {
	if p.KeyEnv == "" {
		return "its key in the config"
	}
	return p.KeyEnv
}
