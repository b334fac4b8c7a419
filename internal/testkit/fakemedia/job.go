package fakemedia

import (
	"encoding/json"
	"fmt"

	"github.com/errand-run/errand/internal/external/media"
)

type state int

const (
	queued state = iota
	running
	completed
)

// Job is a request that was accepted.
type Job struct {
	ID, Model, Prompt string
	// Input is the request's body.
	Input json.RawMessage

	server  *Server
	state   state
	files   [][]byte
	expired bool
	// failure is the reason that there are no files, and invalid the field at fault.
	failure, invalid string
	cancelled        bool
}

// Start takes a held job from the queue, to run until it is finished or failed.
func (j *Job) Start() { j.server.change(func() { j.state = running }) }

// Finish completes a job, with these files or else with those of File.
func (j *Job) Finish(files ...[]byte) {
	j.server.change(func() {
		j.state = completed
		if len(files) > 0 {
			j.files = files
		}
	})
}

// Fail completes a job with an error of the model's.
func (j *Job) Fail(message string) {
	j.server.change(func() { j.state, j.failure = completed, message })
}

// Expire makes the service forget a job and its files.
func (j *Job) Expire() { j.server.change(func() { j.expired = true }) }

// Cancelled reports whether a request to cancel came before the job was complete. One
// that was still queued is then forgotten; one that was running goes on.
func (j *Job) Cancelled() bool {
	j.server.mu.Lock()
	defer j.server.mu.Unlock()
	return j.cancelled
}

func (s *Server) accept(model, prompt string, input []byte, kind media.Kind, count int) *Job {
	job := &Job{ID: fmt.Sprintf("job-%d", len(s.jobs)+1), Model: model, Prompt: prompt, Input: input, server: s}
	for n := range max(count, 1) {
		job.files = append(job.files, File(kind, n))
	}
	if !s.hold {
		job.state = completed
	}
	s.jobs = append(s.jobs, job)
	return job
}

func (s *Server) find(id string) *Job {
	for _, job := range s.jobs {
		if job.ID == id && !job.expired {
			return job
		}
	}
	return nil
}
