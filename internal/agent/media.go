package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/session"
	"github.com/errand-run/errand/task"
)

const mediaTimeout = 30 * time.Minute

// medium is a kind of media, with the setting that names its model.
type medium struct {
	name, kind string
	model      func(config.Agent) string
}

func mediaTools() []Tool {
	var tools []Tool
	for _, m := range []medium{
		{"image", task.KindImage, func(a config.Agent) string { return a.ImageModel }},
		{"video", task.KindVideo, func(a config.Agent) string { return a.VideoModel }},
		{"music", task.KindMusic, func(a config.Agent) string { return a.MusicModel }},
	} {
		tool := NewTool(m.name+"_generate",
			"Have "+m.name+" files made in the background. They come as a task event; attach them to your reply then.",
			m.generate)
		tools = append(tools, tool.when(func(t *turn) bool { return m.model(t.agent) != "" }))
	}
	return tools
}

type mediaArgs struct {
	Action      string `json:"action,omitempty" enum:"generate,status"`
	Prompt      string `json:"prompt,omitempty"`
	Filename    string `json:"filename,omitempty"`
	Count       int    `json:"count,omitempty" doc:"Images: 1 to 4."`
	Size        string `json:"size,omitempty" doc:"Images: such as 1024x1024."`
	AspectRatio string `json:"aspectRatio,omitempty" doc:"Such as 16:9."`
	Duration    int    `json:"durationSeconds,omitempty" doc:"Video and music."`
	Lyrics      string `json:"lyrics,omitempty" doc:"Music."`

	// Models that know OpenClaw's tools send files to start from.
	Image  json.RawMessage `json:"image,omitempty" hidden:"true"`
	Images json.RawMessage `json:"images,omitempty" hidden:"true"`
	Video  json.RawMessage `json:"video,omitempty" hidden:"true"`
	Videos json.RawMessage `json:"videos,omitempty" hidden:"true"`
}

func (a mediaArgs) hasInputFiles() bool {
	return slices.ContainsFunc([]json.RawMessage{a.Image, a.Images, a.Video, a.Videos},
		func(value json.RawMessage) bool {
			return !slices.Contains([]string{"", "null", `""`, "[]"}, string(value))
		})
}

// mediaState has OpenClaw's names.
type mediaState struct {
	Async          bool    `json:"async,omitempty"`
	Active         bool    `json:"active"`
	DuplicateGuard bool    `json:"duplicateGuard,omitempty"`
	Status         string  `json:"status"`
	TaskID         task.ID `json:"taskId,omitempty"`
	RunID          string  `json:"runId,omitempty"`
	Kind           string  `json:"taskKind"`
	Progress       string  `json:"progressSummary,omitempty"`
}

func stateOf(t task.Task) mediaState {
	return mediaState{
		Active:   t.Status.Active(),
		Status:   string(t.Status),
		TaskID:   t.ID,
		RunID:    t.RunID,
		Kind:     t.Kind,
		Progress: describe.Why(t, 200),
	}
}

func (m medium) generate(ctx context.Context, c *Call, a mediaArgs) (Result, error) {
	action, err := choose("action", a.Action, "generate", "status")
	if err != nil {
		return Result{}, err
	}
	active, err := session.ActiveTasks(ctx, c.Ledger.Reader, c.key)
	if err != nil {
		return Result{}, err
	}
	active = slices.DeleteFunc(active, func(t task.Task) bool {
		return t.Kind != m.kind || t.ID == c.id || t.CancelRequestedAt != 0
	})
	switch {
	case action == "status" && len(active) == 0:
		return JSON(mediaState{Status: "idle", Kind: m.kind})
	case action == "status":
		return JSON(stateOf(active[0]))
	case a.hasInputFiles():
		return Result{}, errors.New("errand makes media from a prompt alone, and cannot edit or start from a file")
	case m.model(c.agent) == "":
		return Result{}, fmt.Errorf("no model is set for this; errand.toml needs %s_model under [agents.%s]", m.name,
			c.agent.ID)
	}

	request := task.Request{
		Prompt:    strings.TrimSpace(a.Prompt),
		TimeoutMs: mediaTimeout.Milliseconds(),
		Media: &task.MediaRequest{
			Model: m.model(c.agent), Filename: a.Filename, Count: a.Count, Size: a.Size, AspectRatio: a.AspectRatio,
			DurationSeconds: a.Duration, Lyrics: a.Lyrics,
		},
	}
	for _, t := range active {
		earlier, _ := c.Ledger.Request(ctx, t.ID)
		if earlier.Media != nil && sameMedia(earlier, request) {
			state := stateOf(t)
			state.DuplicateGuard = true
			return JSON(state)
		}
	}
	if err := cmp.Or(required("prompt", a.Prompt),
		c.checkLimit(ctx, maxToolCalls, "commands and media jobs", task.Task.IsToolCall)); err != nil {
		return Result{}, err
	}
	t, err := c.Start(ctx, TaskSpec{Kind: m.kind, Request: request})
	if err != nil {
		return Result{}, err
	}
	return JSON(mediaState{Async: true, Active: true, Status: "started", TaskID: t.ID, RunID: t.RunID, Kind: t.Kind})
}

// sameMedia reports whether two requests would pay for the same thing.
func sameMedia(a, b task.Request) bool {
	settings := func(r task.Request) task.MediaRequest {
		m := *r.Media
		m.Filename, m.Count = "", max(m.Count, 1)
		return m
	}
	return strings.EqualFold(a.Prompt, b.Prompt) && settings(a) == settings(b)
}
