package fakemedia

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/errand-run/errand/internal/external/media"
)

// app is a model's id without its sub-path.
func app(model string) string { return strings.Join(strings.Split(model, "/")[:2], "/") }

func falKey(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Key "+Key {
			reply(w, http.StatusUnauthorized, object{
				"detail": "Authentication is required to access this application.",
			})
			return
		}
		serve(w, r)
	}
}

func (s *Server) falJob(serve func(http.ResponseWriter, *Job)) http.HandlerFunc {
	return falKey(func(w http.ResponseWriter, r *http.Request) {
		job := s.find(r.PathValue("id"))
		if job == nil || !strings.HasPrefix(job.Model+"/", r.PathValue("owner")+"/"+r.PathValue("app")+"/") {
			reply(w, http.StatusNotFound, object{"status": "NOT_FOUND"})
			return
		}
		serve(w, job)
	})
}

func (s *Server) submit(w http.ResponseWriter, r *http.Request) {
	model := r.PathValue("model")
	known, found := findFalModel(model)
	if !found {
		reply(w, http.StatusNotFound, object{"detail": "Application not found"})
		return
	}
	var in struct {
		Prompt string
		Count  int `json:"num_images"`
	}
	body, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(body, &in) // fault reports a body that cannot be read.

	// The queue takes any input. It is the model that refuses it, in the result.
	job := s.accept(model, in.Prompt, body, known.kind, min(in.Count, 4))
	job.invalid, job.failure = known.fault(body)
	url := s.api.URL + "/" + app(model) + "/requests/" + job.ID
	reply(w, http.StatusOK, object{
		"status": "IN_QUEUE", "request_id": job.ID, "queue_position": 0,
		"status_url": url + "/status", "response_url": url, "cancel_url": url + "/cancel",
	})
}

func (s *Server) status(w http.ResponseWriter, job *Job) {
	switch job.state {
	case queued:
		reply(w, http.StatusAccepted, object{"status": "IN_QUEUE", "queue_position": 0})
	case running:
		reply(w, http.StatusAccepted, object{"status": "IN_PROGRESS"})
	case completed:
		reply(w, http.StatusOK, object{"status": "COMPLETED"})
	}
}

func (s *Server) result(w http.ResponseWriter, job *Job) {
	var files []object
	for n, file := range job.files {
		url := s.fileURL(job, n)
		if s.inline {
			url = "data:application/octet-stream;base64," + base64.StdEncoding.EncodeToString(file)
		}
		files = append(files, object{"url": url, "file_size": len(file)})
	}
	model, _ := findFalModel(job.Model)
	switch {
	case job.state != completed:
		reply(w, http.StatusBadRequest, object{"detail": "Request is still in progress"})
	case job.invalid != "":
		reply(w, http.StatusUnprocessableEntity, object{
			"detail": []object{{"loc": []string{"body", job.invalid}, "msg": job.failure, "type": "value_error"}},
		})
	case job.failure != "":
		reply(w, http.StatusInternalServerError, object{"detail": job.failure, "error_type": "runner_server_error"})
	case model.kind == media.Image:
		reply(w, http.StatusOK, object{model.output: files, "seed": 1, "has_nsfw_concepts": make([]bool, len(files))})
	default:
		reply(w, http.StatusOK, object{model.output: files[0]})
	}
}

func (s *Server) cancel(w http.ResponseWriter, job *Job) {
	if job.state == completed {
		reply(w, http.StatusBadRequest, object{"status": "ALREADY_COMPLETED"})
		return
	}
	job.cancelled, job.expired = true, job.state == queued
	reply(w, http.StatusAccepted, object{"status": "CANCELLATION_REQUESTED"})
}
