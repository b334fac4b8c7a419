package media

import (
	"cmp"
	"strings"
)

// family is the models whose ids, less "fal-ai/", start with one of the prefixes.
type family struct {
	prefixes []string
	inputs   FalInputs
}

func models(inputs FalInputs, prefixes ...string) family { return family{prefixes, inputs} }

// The tables below follow the input types in npm's @fal-ai/client 1.10.1. The first match counts.

func imageFamilies() []family {
	return []family{
		models(FalInputs{
			Count: "num_images", Size: "image_size", SizeForm: SizeText,
			sizes: []string{"1024x1024", "1536x1024", "1024x1536"},
		}, "gpt-image-1"),
		models(FalInputs{Count: "num_images", AspectRatio: "aspect_ratio"},
			"nano-banana", "gemini-", "imagen", "flux-pro/kontext", "flux-pro/v1.1-ultra", "kling-image/",
			"minimax/image-01", "xai/grok-imagine-image", "phota", "bria/text-to-image/base",
			"bria/text-to-image/fast", "bria/text-to-image/hd"),
		models(FalInputs{AspectRatio: "aspect_ratio"},
			"ideogram/v2", "luma-photon", "bria/fibo", "bria/text-to-image/3.2", "imagineart/", "emu-3.5", "vidu/"),
		models(FalInputs{Size: "image_size"}, "dreamo", "flux-2-flex", "flux-2-max", "flux-2-pro", "recraft", "wan/"),
		models(FalInputs{Count: "num_images", Size: "image_size"},
			"flux", "bytedance/seedream/", "qwen-image", "ideogram/v3", "hidream-i1", "hunyuan-image/", "z-image/",
			"stable-diffusion", "fast-sdxl", "sana"),
		models(FalInputs{Count: "num_images"}, "aura-flow"),
		models(FalInputs{}, "bagel", "switti", "layer-diffusion"),
	}
}

func videoFamilies() []family {
	timed := func(form DurationForm, seconds ...int) FalInputs {
		return FalInputs{AspectRatio: "aspect_ratio", Duration: "duration", DurationForm: form, seconds: seconds}
	}
	oneShape := func(in FalInputs) FalInputs {
		in.AspectRatio = ""
		return in
	}
	return []family{
		models(timed(DurationWithUnit, 4, 6, 8), "veo3"),
		models(timed(DurationWithUnit, 5, 6, 7, 8), "veo2"),
		models(timed(DurationWithUnit, 5, 9), "luma-dream-machine/ray-2"),
		models(timed(DurationWithUnit, 5, 10), "kandinsky5"),
		models(oneShape(timed(DurationWithUnit, 5, 10)), "moonvalley/marey/"),

		models(timed(DurationText, 5, 10), "kling-video/v1", "kling-video/v2", "pika/v2.2/"),
		models(timed(DurationText, 4, 8, 12, 16, 20), "sora-2/"),
		models(timed(DurationText), "ltx-2.3/"),
		models(oneShape(timed(DurationText)), "ltx-2/"),
		models(oneShape(timed(DurationText, 6, 10)), "minimax/hailuo-02/standard/", "minimax/hailuo-2.3/standard/"),

		models(timed(DurationNumber), "pixverse/v6/", "xai/grok-imagine-video/", "vidu/q3/", "pika/v2/", "pika/v2.1/"),

		models(FalInputs{Size: "video_size"}, "ltx-2-19b/", "cogvideox-5b", "fast-svd", "fast-animatediff/"),
		models(FalInputs{AspectRatio: "aspect_ratio"},
			"wan/v2.2-", "wan-t2v", "hunyuan-video", "longcat-video/", "vidu/q1/", "ltx-video-", "ltxv-13b",
			"wan-vace", "wan-alpha", "magi", "sana-video", "infinity-star/",
			"pixverse/v3.5/text-to-video/fast", "pixverse/v4/text-to-video/fast", "pixverse/v4.5/text-to-video/fast"),
		models(FalInputs{},
			"minimax/hailuo-02/pro/", "minimax/hailuo-2.3/pro/", "minimax/video-01", "mochi-v1", "wan-pro/",
			"ltx-video", "cosmos-predict-2.5/", "krea-wan-14b/", "t2v-turbo"),
	}
}

func musicFamilies() []family {
	return []family{
		models(FalInputs{Duration: "seconds_total"}, "stable-audio"),
		models(FalInputs{Lyrics: "lyrics_prompt", needsLyrics: true}, "minimax-music/v1.5", "minimax-music/v2"),
		models(FalInputs{Lyrics: "lyrics_prompt"}, "sonauto/"),
		models(FalInputs{Duration: "music_length_ms", DurationForm: DurationMilliseconds}, "elevenlabs/music"),
		models(FalInputs{Duration: "duration"}, "ace-step/prompt-to-audio", "mmaudio-v2/"),
		models(FalInputs{Prompt: "tags", Duration: "duration", Lyrics: "lyrics"}, "ace-step"),
		models(FalInputs{Duration: "duration", needsDuration: true}, "cassetteai/"),
	}
}

// knownInputs returns the inputs of a model's family or, for another model, those that most of its
// kind have. Music models have too little in common for that.
func knownInputs(kind Kind, model string) FalInputs {
	var families []family
	var usual FalInputs
	switch kind {
	case Image:
		families = imageFamilies()
		usual = FalInputs{Count: "num_images", Size: "image_size", AspectRatio: "aspect_ratio"}
	case Video:
		families = videoFamilies()
		usual = FalInputs{Duration: "duration", DurationForm: DurationText, AspectRatio: "aspect_ratio"}
	case Music:
		families = musicFamilies()
	}
	id := strings.TrimPrefix(strings.ToLower(model), "fal-ai/")
	for _, f := range families {
		for _, prefix := range f.prefixes {
			if strings.HasPrefix(id, prefix) {
				return f.inputs
			}
		}
	}
	return usual
}

// inputsOf returns what errand knows of a request's model, as the config corrects it.
func inputsOf(r Request) FalInputs {
	in, own := knownInputs(r.Kind, r.Model), r.Inputs
	in.Fixed = own.Fixed
	in.Prompt = cmp.Or(own.Prompt, in.Prompt, "prompt")
	in.Lyrics = cmp.Or(own.Lyrics, in.Lyrics)
	if own.Duration != "" || own.DurationForm != "" {
		in.Duration = cmp.Or(own.Duration, in.Duration, "duration")
		in.DurationForm, in.seconds = own.DurationForm, nil
	}
	if own.Size != "" || own.SizeForm != "" {
		in.Size = cmp.Or(own.Size, in.Size, "image_size")
		in.SizeForm, in.sizes = own.SizeForm, nil
	}
	return in
}
