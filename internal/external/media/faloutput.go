package media

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

type falFile struct{ URL string }

type falOutput struct {
	Images              []falFile
	Image, Video, Audio falFile
	AudioFile           falFile `json:"audio_file"`
	// Withheld marks each image that was replaced by a black one.
	Withheld []bool `json:"has_nsfw_concepts"`
}

// sources returns the URLs of the files of the kind that was asked for.
func (o falOutput) sources(r Request) ([]string, error) {
	var files []falFile
	switch r.Kind {
	case Image:
		if len(o.Withheld) > 0 && !slices.Contains(o.Withheld, false) {
			return nil, fmt.Errorf("the safety checker of %s withheld the result; change the prompt", r.Model)
		}
		for i, image := range o.Images {
			if i >= len(o.Withheld) || !o.Withheld[i] {
				files = append(files, image)
			}
		}
		files = append(files, o.Image)
	case Video:
		files = []falFile{o.Video}
	case Music:
		files = []falFile{o.Audio, o.AudioFile}
	}
	var urls []string
	for _, f := range files {
		if f.URL != "" {
			urls = append(urls, f.URL)
		}
	}
	return urls, nil
}

// falDetail reads the detail of an error: a sentence, or a list of faults in the input.
func falDetail(detail json.RawMessage) string {
	var sentence string
	if json.Unmarshal(detail, &sentence) == nil {
		return sentence
	}
	var faults []struct {
		Loc []string
		Msg string
	}
	// An index in Loc is an error that leaves an empty name and spoils nothing else.
	_ = json.Unmarshal(detail, &faults)
	var lines []string
	for _, f := range faults {
		field := strings.Join(slices.DeleteFunc(f.Loc, func(s string) bool { return s == "" || s == "body" }), ".")
		lines = append(lines, strings.TrimPrefix(field+": "+f.Msg, ": "))
	}
	return strings.Join(lines, "; ")
}
