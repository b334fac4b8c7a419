package fakemodel

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/external/model"
)

// The limits of Anthropic, whose are the tightest.
const (
	maxImageBase64 = 5 << 20
	maxImageSide   = 8000
)

// Blind refuses any request with an image, as a server does whose model cannot see.
func Blind() Option { return func(s *Server) { s.blind = true } }

// Images returns all of the request's images, in order.
func (r Request) Images() (all []model.Image) {
	for _, m := range r.Messages {
		all = append(all, m.Images...)
	}
	return all
}

// message reads content that may have images, which are blocks of the given type.
func (c content) message(role model.Role, imageType string) (m model.Message, err error) {
	var texts content
	for _, b := range c {
		if b.Type != imageType || role == model.Assistant {
			texts = append(texts, b)
			continue
		}
		picture, err := b.image()
		if err != nil {
			return m, err
		}
		m.Images = append(m.Images, picture)
	}
	m.Role = role
	m.Text, err = texts.text()
	return m, err
}

func (b block) image() (model.Image, error) {
	var address struct{ URL string }
	var err error
	switch {
	case b.Type == "image_url":
		err = json.Unmarshal(b.ImageURL, &address)
	case b.Type == "input_image":
		err = json.Unmarshal(b.ImageURL, &address.URL)
	case b.Source.Type == "base64":
		address.URL = "data:" + b.Source.MediaType + ";base64," + b.Source.Data
	}
	mediaType, encoded, isData := strings.Cut(strings.TrimPrefix(address.URL, "data:"), ";base64,")
	if err != nil || !isData || len(encoded) > maxImageBase64 {
		return model.Image{}, errors.New("an image must be in base64, of 5 MB at most")
	}
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || !model.IsImage(data) || http.DetectContentType(data) != mediaType {
		return model.Image{}, fmt.Errorf("the image does not match the media type %q", mediaType)
	}
	size, _, _ := image.DecodeConfig(bytes.NewReader(data)) // That of a WebP image is not checked.
	if max(size.Width, size.Height) > maxImageSide {
		return model.Image{}, errors.New("at least one of the image's dimensions exceeds 8000 pixels")
	}
	return model.Image{MediaType: mediaType, Data: data}, nil
}

// transcribe answers OpenAI's transcriptions API. It hears what follows "OggS" in a recording.
func (s *Server) transcribe(w http.ResponseWriter, r *http.Request) {
	var audio []byte
	file, header, err := r.FormFile("file")
	if err == nil {
		audio, err = io.ReadAll(file)
	}
	words, isAudio := bytes.CutPrefix(audio, []byte("OggS"))
	formats := []string{".flac", ".mp3", ".mp4", ".mpeg", ".mpga", ".m4a", ".ogg", ".wav", ".webm"}
	api := chat{}
	switch {
	case s.Key != "" && !api.authorized(r.Header, s.Key):
		fail(w, api, problem{status: http.StatusUnauthorized, code: badKey})
	case !slices.Contains(s.models, r.FormValue("model")):
		fail(w, api, problem{status: http.StatusNotFound, code: noModel, message: r.FormValue("model")})
	case err != nil || !isAudio || !slices.Contains(formats, path.Ext(header.Filename)):
		fail(w, api, problem{status: http.StatusBadRequest, message: "Invalid file format."})
	default:
		fmt.Fprintf(w, `{"text":%s}`, quote(string(words)))
	}
}
