package config

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// FalModel is a [fal."MODEL"] section: how to call one of fal's models, such as "fal-ai/veo3", where
// errand does not know its inputs, or where you want more of them.
type FalModel struct {
	// Inputs are sent with every request, as in { resolution = "1080p" }.
	Inputs map[string]any `toml:"inputs"`
	// PromptField names the input that takes the prompt, if that is not "prompt".
	PromptField string `toml:"prompt_field"`
	// LyricsField names the input that takes the lyrics.
	LyricsField string `toml:"lyrics_field"`
	// DurationField names the input that takes the duration.
	DurationField string `toml:"duration_field"`
	// DurationForm is how five seconds are written: "number" (5, the default beside DurationField),
	// "text" ("5"), "with-unit" ("5s") or "milliseconds" (5000).
	DurationForm string `toml:"duration_form"`
	// SizeField names the input that takes the size.
	SizeField string `toml:"size_field"`
	// SizeForm is "object" (a width and a height, the default beside SizeField) or "text" ("640x480").
	SizeForm string `toml:"size_form"`
}

// FalModel returns the section on a model, or an empty one.
func (c *Config) FalModel(id string) FalModel { return c.Fal[fold(id)] }

// completeFal checks the sections on fal's models, and files them by their ids in lower case.
func (c *Config) completeFal() error {
	byID := map[string]FalModel{}
	for name, m := range c.Fal {
		// A user may copy the name from image_model, where the provider comes first.
		id := fold(name)
		provider, rest, _ := strings.Cut(id, "/")
		if provider == "fal" || c.Providers[provider].API == "fal" && strings.Contains(rest, "/") {
			id = rest
		}
		m.DurationForm, m.SizeForm = fold(m.DurationForm), fold(m.SizeForm)
		for _, field := range []*string{&m.PromptField, &m.LyricsField, &m.DurationField, &m.SizeField} {
			*field = strings.TrimSpace(*field)
		}
		_, twice := byID[id]
		_, jsonErr := json.Marshal(m.Inputs)
		switch {
		case !strings.Contains(id, "/"):
			return fmt.Errorf(`[fal.%q] names no model; write its whole id in quotes, as in [fal."fal-ai/veo3"]`, name)
		case twice:
			return fmt.Errorf("two [fal] sections name the model %s; make them one", id)
		case !slices.Contains([]string{"", "number", "text", "with-unit", "milliseconds"}, m.DurationForm):
			return fmt.Errorf(`fal.%q.duration_form is %q; use "number", "text", "with-unit" or "milliseconds"`,
				name, m.DurationForm)
		case !slices.Contains([]string{"", "object", "text"}, m.SizeForm):
			return fmt.Errorf(`fal.%q.size_form is %q; use "object" or "text"`, name, m.SizeForm)
		case jsonErr != nil:
			return fmt.Errorf("fal.%q.inputs has a value that JSON cannot hold, such as nan or inf; correct it", name)
		}
		byID[id] = m
	}
	c.Fal = byID
	return nil
}
