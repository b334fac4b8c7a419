package mcp

import (
	"cmp"
	"slices"
	"time"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// row is a task in few words.
type row struct {
	TaskID    task.ID     `json:"taskId"`
	Status    task.Status `json:"status" jsonschema:"queued, running, succeeded, failed, timed_out, cancelled or lost."`
	Summary   string      `json:"summary" jsonschema:"What the task is, how it stands, and why."`
	CreatedAt string      `json:"createdAt"`
	Approval  string      `json:"approval,omitempty" jsonschema:"The task waits for a person, who must be told this."`
}

func rowOf(t task.Task) row {
	return row{
		TaskID:    t.ID,
		Status:    t.Status,
		Summary:   line(describe.Notice(t)),
		CreatedAt: timestamp(t.CreatedAt),
		Approval:  approvalOf(t),
	}
}

func approvalOf(t task.Task) string {
	if t.ApprovalID == "" {
		return ""
	}
	return "Only a person can answer, from their own shell: " + describe.HowToAnswer(t)
}

func timestamp(t task.Time) string {
	if t == 0 {
		return ""
	}
	return t.Time().UTC().Format(time.RFC3339)
}

// outcome is a task with what came of it.
type outcome struct {
	row
	ExitCode *int   `json:"exitCode,omitempty"`
	Error    string `json:"error,omitempty"`
	Result   string `json:"result,omitempty" jsonschema:"An agent's answer, or a command's last line."`
	Cut      bool   `json:"resultCut,omitempty" jsonschema:"The result is longer than this; get_logs has the rest."`
}

// outcomeOf gives the error and the result room bytes between them.
func outcomeOf(t task.Task, room int) outcome {
	o := outcome{row: rowOf(t), ExitCode: t.ExitCode, Error: plain.Cut(plain.Text(t.Error), min(room/2, maxError))}
	result := plain.Text(t.Result())
	o.Result = plain.Cut(result, room-len(o.Error))
	o.Cut = o.Result != result
	return o
}

// detail is all that a model is told of one task.
type detail struct {
	outcome
	Existing bool     `json:"existing,omitempty" jsonschema:"This task had the key already, so nothing new was started."`
	Dir      string   `json:"cwd,omitempty"`
	Note     string   `json:"note,omitempty"`
	Model    string   `json:"model,omitempty" jsonschema:"The model that answered last."`
	Mode     string   `json:"mode,omitempty" jsonschema:"The permission mode that a coding agent worked in."`
	Usage    string   `json:"usage,omitempty"`
	Files    []string `json:"files,omitempty"`
	Output   string   `json:"output,omitempty" jsonschema:"The end of a command's output; get_logs has more."`
	Counts   string   `json:"stepCounts,omitempty"`
	Steps    []step   `json:"steps,omitempty" jsonschema:"Up to 50 steps of a flow. Those that need attention are kept."`
}

func detailOf(t task.Task) detail {
	return detail{
		outcome: outcomeOf(t, maxText), Dir: plain.Cut(t.Dir, maxLine), Note: line(t.Note),
		Model: line(t.Model), Mode: line(t.Mode),
		Usage: describe.Usage(t.TreeUsage), Files: t.Files[:min(len(t.Files), maxRows)],
	}
}

type step struct {
	ID       string  `json:"id"`
	TaskID   task.ID `json:"taskId"`
	State    string  `json:"state"`
	Why      string  `json:"why,omitempty"`
	Approval string  `json:"approval,omitempty"`
}

func stepsOf(all []task.Step) (steps []step) {
	for _, s := range all {
		shown := step{ID: s.ID, TaskID: s.TaskID, State: describe.StepState(s), Why: line(describe.StepWhy(s, 160))}
		if s.Task != nil {
			shown.Approval = approvalOf(*s.Task)
		}
		steps = append(steps, shown)
	}
	if len(steps) <= maxRows {
		return steps
	}
	urgency := []string{"running", "lost", "timed_out", "failed", "waiting"}
	slices.SortStableFunc(steps, func(a, b step) int {
		return cmp.Compare(slices.Index(urgency, b.State), slices.Index(urgency, a.State))
	})
	return steps[:maxRows]
}
