package model

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"strings"
)

// Transcribe returns the words in a recording, by way of OpenAI's transcriptions API. The server tells
// the recording's format from the ending of its name.
func (p Provider) Transcribe(ctx context.Context, model, name string, audio []byte) (string, error) {
	if err := p.check(); err != nil {
		return "", err
	}
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, err := form.CreateFormFile("file", name)
	if err != nil {
		return "", err
	}
	_, err = file.Write(audio)
	if err := cmp.Or(err, form.WriteField("model", model), form.Close()); err != nil {
		return "", err
	}
	t := newRoundTrip(ctx, p)
	defer t.close()
	t.contentType = form.FormDataContentType()
	if err := t.send(p.url("/audio/transcriptions"), body.Bytes()); err != nil {
		return "", fmt.Errorf("model %s/%s: %w", p.Name, model, t.explain(err, false))
	}
	var answer struct{ Text *string }
	if json.NewDecoder(io.LimitReader(t.response.Body, maxDocument)).Decode(&answer) != nil || answer.Text == nil {
		return "", fmt.Errorf("model %s/%s: the answer is no transcript; %s", p.Name, model, checkURL)
	}
	return strings.TrimSpace(*answer.Text), nil
}
