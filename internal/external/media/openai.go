package media

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	openai "github.com/sashabaranov/go-openai"
)

// generateTimeout is how long OpenAI may take, since it answers only when the images are made.
const generateTimeout = 10 * time.Minute

// Generate has an OpenAI provider make images, and returns the paths of their files.
// The API has no job to come back to, so each call is paid for.
func Generate(ctx context.Context, p Provider, r Request, t Target) (paths []string, err error) {
	if p.API != OpenAI {
		return nil, fmt.Errorf("provider %s does not speak OpenAI's API", p.Name)
	}
	if err := Check(p, r); err != nil {
		return nil, err
	}
	if err := t.prepare(); err != nil {
		return nil, err
	}
	c := newClient(p)
	defer c.close()
	config := openai.DefaultConfig(p.Key)
	config.BaseURL = p.base()
	config.HTTPClient = imageClient{c, t.answerLimit(r)}

	var answer openai.ImageResponse
	err = c.paidRequest(ctx, r, func() (err error) {
		answer, err = openai.NewClientWithConfig(config).CreateImage(ctx,
			openai.ImageRequest{Model: r.Model, Prompt: r.Prompt, N: r.Count, Size: r.Size})
		if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
			return t.tooLarge()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	var sources []string
	for _, image := range answer.Data {
		if image.B64JSON != "" {
			image.URL = "data:;base64," + image.B64JSON
		}
		sources = append(sources, image.URL)
	}
	paths, err = c.save(ctx, r, t, sources, retryAFewTimes)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return paths, nil
}

// imageClient bounds what the library reads, and keeps the Retry-After that it drops.
type imageClient struct {
	client
	limit int64
}

func (c imageClient) Do(request *http.Request) (*http.Response, error) {
	response, err := c.do(request, generateTimeout)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, c.limit)
	}
	return response, err
}
