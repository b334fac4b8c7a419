package fakemedia

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/external/media"
)

func (s *Server) generate(w http.ResponseWriter, r *http.Request) {
	refuse := func(status int, code, message string) {
		reply(w, status, object{"error": object{"message": message, "type": "invalid_request_error", "code": code}})
	}
	var in struct {
		Model, Prompt, Size string
		N                   int
		ResponseFormat      string `json:"response_format"`
	}
	body, _ := io.ReadAll(r.Body)
	err := json.Unmarshal(body, &in)
	sizes := map[string][]string{
		"gpt-image-1": {"", "auto", "1024x1024", "1536x1024", "1024x1536"},
		"dall-e-2":    {"", "256x256", "512x512", "1024x1024"},
		"dall-e-3":    {"", "1024x1024", "1792x1024", "1024x1792"},
	}[in.Model]
	inline := in.Model == "gpt-image-1"

	key := r.Header.Get("Authorization")
	switch {
	case key != "Bearer "+Key:
		refuse(http.StatusUnauthorized, "invalid_api_key",
			"Incorrect API key provided: "+strings.TrimPrefix(key, "Bearer "))
	case err != nil || in.Prompt == "":
		refuse(http.StatusBadRequest, "missing_required_parameter", "Missing required parameter: 'prompt'.")
	case sizes == nil:
		refuse(http.StatusNotFound, "model_not_found", "The model '"+in.Model+"' does not exist.")
	case !slices.Contains(sizes, in.Size):
		refuse(http.StatusBadRequest, "invalid_value", "Invalid value for 'size': '"+in.Size+"'.")
	case in.N < 0 || in.N > 10 || in.N > 1 && in.Model == "dall-e-3":
		refuse(http.StatusBadRequest, "invalid_value", "Invalid value for 'n'.")
	case inline && in.ResponseFormat != "":
		refuse(http.StatusBadRequest, "unknown_parameter", "Unknown parameter: 'response_format'.")
	default:
		job := s.accept(in.Model, in.Prompt, body, media.Image, in.N)
		for job.state != completed && r.Context().Err() == nil {
			changed := s.changed
			s.mu.Unlock()
			select {
			case <-changed:
			case <-r.Context().Done():
			}
			s.mu.Lock()
		}
		if job.failure != "" {
			refuse(http.StatusBadRequest, "moderation_blocked", job.failure)
			return
		}
		var data []object
		for n, file := range job.files {
			if inline || in.ResponseFormat == "b64_json" {
				data = append(data, object{"b64_json": file})
			} else {
				data = append(data, object{"url": s.fileURL(job, n)})
			}
		}
		reply(w, http.StatusOK, object{"created": 1, "data": data})
	}
}
