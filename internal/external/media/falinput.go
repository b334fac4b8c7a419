package media

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// FalInputs says under which names, and in which forms, one of fal's models takes the parts of a
// request. An empty name means that the model has no such input.
type FalInputs struct {
	Prompt, Count, AspectRatio, Lyrics string

	Duration     string
	DurationForm DurationForm

	Size     string
	SizeForm SizeForm

	// Fixed inputs go with every request, unless the request has its own value for one.
	Fixed map[string]any

	// seconds and sizes list all the values that the model takes, if it takes only a few.
	seconds []int
	sizes   []string
	// needsLyrics and needsDuration mark the inputs for which the model has no default.
	needsLyrics, needsDuration bool
}

// DurationForm is a way to write a duration.
type DurationForm string

// The forms, shown for five seconds.
const (
	DurationNumber       DurationForm = "number"       // 5
	DurationText         DurationForm = "text"         // "5"
	DurationWithUnit     DurationForm = "with-unit"    // "5s"
	DurationMilliseconds DurationForm = "milliseconds" // 5000
)

// SizeForm is a way to write a size.
type SizeForm string

// The forms.
const (
	SizeObject SizeForm = "object" // {"width": 640, "height": 480}
	SizeText   SizeForm = "text"   // "640x480"
)

type dimensions struct {
	Width  int `json:"width"`
	Height int `json:"height"`
}

// falInput returns the body of a request. It refuses a setting that the model has no input for,
// because fal would ignore that, and charge for something that was not asked for.
func falInput(r Request) (map[string]any, error) {
	in := inputsOf(r)
	body := map[string]any{}
	maps.Copy(body, in.Fixed)
	body[in.Prompt] = r.Prompt

	switch {
	case r.Count > 1 && in.Count == "":
		return nil, fmt.Errorf("%s makes one image at a time; set the count to 1", r.Model)
	case r.Count > 0 && in.Count != "":
		body[in.Count] = r.Count
	}
	switch {
	case r.Lyrics != "" && in.Lyrics == "":
		return nil, noSuchInput(r, "lyrics", "lyrics_field")
	case r.Lyrics != "":
		body[in.Lyrics] = r.Lyrics
	case in.needsLyrics && body[in.Lyrics] == nil:
		return nil, fmt.Errorf("%s needs lyrics; give some", r.Model)
	}
	if err := in.addDuration(body, r); err != nil {
		return nil, err
	}
	return body, in.addShape(body, r)
}

func noSuchInput(r Request, what, key string) error {
	return fmt.Errorf("errand knows no input of %s for %s; leave that out, or set %s under [fal.%q] in errand.toml",
		r.Model, what, key, r.Model)
}

func (in FalInputs) addDuration(body map[string]any, r Request) error {
	seconds := r.DurationSeconds
	switch {
	case seconds == 0 && in.needsDuration && body[in.Duration] == nil:
		return fmt.Errorf("%s needs a duration; give one", r.Model)
	case seconds == 0:
		return nil
	case in.Duration == "":
		return noSuchInput(r, "a duration", "duration_field")
	case in.seconds != nil && !slices.Contains(in.seconds, seconds):
		return fmt.Errorf("%s cannot make %d seconds; ask for %s", r.Model, seconds, oneOf(in.seconds))
	}
	switch in.DurationForm {
	case DurationText:
		body[in.Duration] = strconv.Itoa(seconds)
	case DurationWithUnit:
		body[in.Duration] = strconv.Itoa(seconds) + "s"
	case DurationMilliseconds:
		body[in.Duration] = seconds * 1000
	default:
		body[in.Duration] = seconds
	}
	return nil
}

// addShape adds the size and the aspect ratio. A model that takes only a size gets one with the ratio.
func (in FalInputs) addShape(body map[string]any, r Request) error {
	width, height, hasSize := pair(r.Size, "x", maxSide)
	across, down, hasRatio := pair(r.AspectRatio, ":", maxRatio)
	if hasRatio && in.AspectRatio != "" {
		body[in.AspectRatio] = r.AspectRatio
	}
	switch {
	case !hasSize && !hasRatio:
		return nil
	case in.Size == "" && in.AspectRatio == "":
		return noSuchInput(r, "a size or an aspect ratio", "size_field")
	case in.Size == "" && !hasRatio:
		return fmt.Errorf("%s takes no size; give an aspect ratio, such as 1:1 or 16:9", r.Model)
	case in.Size == "":
		return nil
	case !hasSize:
		width, height = in.sizeWithRatio(across, down)
	}
	size := fmt.Sprintf("%dx%d", width, height)
	switch {
	case in.sizes != nil && !slices.Contains(in.sizes, size):
		return fmt.Errorf("%s cannot make that shape; ask for the size %s", r.Model, oneOf(in.sizes))
	case in.SizeForm == SizeText:
		body[in.Size] = size
	default:
		body[in.Size] = dimensions{width, height}
	}
	return nil
}

// sizeWithRatio returns one of the model's own sizes if that has the ratio. Otherwise the longer
// side is 1024, and the other a multiple of 16.
func (in FalInputs) sizeWithRatio(across, down int) (width, height int) {
	for _, size := range in.sizes {
		width, height, _ = pair(size, "x", maxSide)
		if width*down == height*across {
			return width, height
		}
	}
	side := func(n int) int { return max(64*n/max(across, down), 1) * 16 }
	return side(across), side(down)
}

// oneOf lists two or more values, as in "4, 6 or 8".
func oneOf[T any](values []T) string {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = fmt.Sprint(value)
	}
	last := len(words) - 1
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
