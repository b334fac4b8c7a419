package generate

import (
	"errors"
	"strings"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/external/media"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/task"
)

// Order is a media request as a provider's client takes it.
type Order struct {
	provider media.Provider
	request  media.Request
}

// Prepare checks a request against the settings, before anything is paid for.
func Prepare(settings *config.Config, kind string, r task.Request) (Order, error) {
	if r.Media == nil {
		return Order{}, errors.New("the request names no media")
	}
	p, name, err := settings.Model(r.Media.Model)
	if err != nil {
		return Order{}, err
	}
	if model.API(p.API) == model.Responses {
		p.API = string(media.OpenAI) // Its images API is the same.
	}
	o := Order{
		media.Provider{
			Name:    p.Name,
			API:     media.API(p.API),
			BaseURL: p.BaseURL,
			Key:     strings.TrimSpace(settings.Getenv(p.APIKeyEnv)),
			KeyEnv:  p.APIKeyEnv,
		},
		media.Request{
			Kind: media.Kind(strings.TrimSuffix(kind, "_generation")), Model: name, Prompt: r.Prompt,
			Count: r.Media.Count, Size: r.Media.Size,
			AspectRatio: r.Media.AspectRatio, DurationSeconds: r.Media.DurationSeconds, Lyrics: r.Media.Lyrics,
			Inputs: falInputs(settings.FalModel(name)),
		},
	}
	return o, media.Check(o.provider, o.request)
}

func falInputs(m config.FalModel) media.FalInputs {
	return media.FalInputs{
		Fixed: m.Inputs, Prompt: m.PromptField, Lyrics: m.LyricsField,
		Duration: m.DurationField, DurationForm: media.DurationForm(m.DurationForm),
		Size: m.SizeField, SizeForm: media.SizeForm(m.SizeForm),
	}
}
