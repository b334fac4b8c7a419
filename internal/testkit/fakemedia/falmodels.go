package fakemedia

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/errand-run/errand/internal/external/media"
)

// falModel is a model as the types in npm's @fal-ai/client describe it. As at fal, an input that
// it does not have is ignored.
type falModel struct {
	kind media.Kind
	// output is the field of the result that has the files.
	output   string
	required []string
	inputs   map[string]rule
}

// rule returns what is wrong with a value, or "".
type rule func(json.RawMessage) string

func textIn(allowed ...string) rule {
	return func(value json.RawMessage) string {
		var text string
		if json.Unmarshal(value, &text) != nil || !slices.Contains(allowed, text) {
			return "Input should be '" + strings.Join(allowed, "' or '") + "'"
		}
		return ""
	}
}

func integerIn(least, most int) rule {
	return func(value json.RawMessage) string {
		n, err := strconv.Atoi(string(value))
		if err != nil || n < least || n > most {
			return "Input should be an integer from " + strconv.Itoa(least) + " to " + strconv.Itoa(most)
		}
		return ""
	}
}

func sizeObject(value json.RawMessage) string {
	var size struct{ Width, Height int }
	if json.Unmarshal(value, &size) != nil || size.Width < 1 || size.Height < 1 {
		return "Input should be a valid dictionary with a width and a height"
	}
	return ""
}

func findFalModel(id string) (falModel, bool) {
	prompt, count, ratio := []string{"prompt"}, integerIn(1, 4), textIn("16:9", "9:16")
	image := func(inputs map[string]rule) falModel { return falModel{media.Image, "images", prompt, inputs} }
	video := func(duration rule) falModel {
		return falModel{media.Video, "video", prompt, map[string]rule{"duration": duration, "aspect_ratio": ratio}}
	}
	flux := image(map[string]rule{"num_images": count, "image_size": sizeObject})
	m, ok := map[string]falModel{
		"fal-ai/flux/schnell": flux,
		"fal-ai/flux/dev":     flux,
		"fal-ai/nano-banana":  image(map[string]rule{"num_images": count, "aspect_ratio": ratio}),
		"fal-ai/gpt-image-1.5": image(map[string]rule{
			"num_images": count, "image_size": textIn("1024x1024", "1536x1024", "1024x1536"),
		}),

		"fal-ai/veo3": video(textIn("4s", "6s", "8s")),
		"fal-ai/kling-video/v2.6/pro/text-to-video": video(textIn("5", "10")),
		"fal-ai/sora-2/text-to-video":               video(textIn("4", "8", "12", "16", "20")),
		"fal-ai/ltx-2/text-to-video":                video(textIn("6", "8", "10")),
		"fal-ai/pixverse/v6/text-to-video":          video(integerIn(1, 15)),

		"fal-ai/minimax-music/v2": {media.Music, "audio", []string{"prompt", "lyrics_prompt"}, nil},
		"fal-ai/stable-audio": {
			media.Music, "audio_file", prompt, map[string]rule{"seconds_total": integerIn(0, 47)},
		},
		"fal-ai/elevenlabs/music": {
			media.Music, "audio", nil, map[string]rule{"music_length_ms": integerIn(3000, 600_000)},
		},
		"fal-ai/ace-step": {
			media.Music, "audio", []string{"tags"}, map[string]rule{"duration": integerIn(5, 240)},
		},

		// No real model has this id, so errand can know its inputs only from the config.
		"example/jingle": {
			media.Music, "audio", []string{"text", "genre"}, map[string]rule{"length": textIn("5s", "9s")},
		},
	}[id]
	return m, ok
}

// fault returns the first input that the model refuses, and why.
func (m falModel) fault(body []byte) (field, why string) {
	var inputs map[string]json.RawMessage
	if json.Unmarshal(body, &inputs) != nil {
		return "body", "Input should be a valid dictionary"
	}
	for _, name := range m.required {
		if inputs[name] == nil {
			return name, "Field required"
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.inputs)) {
		value, given := inputs[name]
		if given && m.inputs[name](value) != "" {
			return name, m.inputs[name](value)
		}
	}
	return "", ""
}
