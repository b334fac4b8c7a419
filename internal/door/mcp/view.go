package mcp

import (
	"cmp"
	"slices"
	"time"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// Row is a task in few words.
type Row struct {
	TaskID    task.ID     `json:"taskId"`
	Status    task.Status `json:"status" doc:"queued, running, succeeded, failed, timed_out, cancelled or lost."`
	Summary   string      `json:"summary" doc:"What the task is, how it stands, and why."`
	CreatedAt string      `json:"createdAt"`
	Approval  string      `json:"approval,omitempty" doc:"The task waits for a person, who must be told this."`
}

func rowOf(t task.Task) Row {
	return Row{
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

// Outcome is a task with what came of it.
type Outcome struct {
	Row
	ExitCode *int   `json:"exitCode,omitempty"`
	Error    string `json:"error,omitempty"`
	Result   string `json:"result,omitempty" doc:"An agent's answer, or a command's last line."`
	Cut      bool   `json:"resultCut,omitempty" doc:"The result is longer than this; get_logs has the rest."`
}

// outcomeOf gives the error and the result room bytes between them.
func outcomeOf(t task.Task, room int) Outcome {
	o := Outcome{Row: rowOf(t), ExitCode: t.ExitCode, Error: plain.Cut(plain.Text(t.Error), min(room/2, maxError))}
	result := plain.Text(t.Result())
	o.Result = plain.Cut(result, room-len(o.Error))
	o.Cut = o.Result != result
	return o
}

// detail is all that a model is told of one task.
type detail struct {
	Outcome
	Existing bool           `json:"existing,omitempty" doc:"This task had the key already, so nothing new was started."`
	Dir      string         `json:"cwd,omitempty"`
	Note     string         `json:"note,omitempty"`
	Model    string         `json:"model,omitempty" doc:"The model that answered last."`
	Mode     string         `json:"mode,omitempty" doc:"The permission mode that a coding agent worked in."`
	Usage    string         `json:"usage,omitempty"`
	Files    []string       `json:"files,omitempty"`
	Worktree *task.Worktree `json:"worktree,omitempty"`
	Changes  *task.Changes  `json:"changes,omitempty"`
	Check    *task.Check    `json:"check,omitempty"`
	Output   string         `json:"output,omitempty" doc:"The end of a command's output; get_logs has more."`
	Counts   string         `json:"stepCounts,omitempty"`
	Steps    []step         `json:"steps,omitempty" doc:"Up to 50 steps of a flow. Those that need attention are kept."`
}

func checkOf(t task.Task) *task.Check {
	if t.Check == nil {
		return nil
	}
	return &task.Check{Command: line(t.Check.Command), Status: t.Check.Status}
}

func detailOf(t task.Task) detail {
	return detail{
		Outcome: outcomeOf(t, maxText), Dir: plain.Cut(t.Dir, maxLine), Note: line(t.Note),
		Model: line(t.Model), Mode: line(t.Mode), Worktree: t.Worktree, Changes: t.Changes, Check: checkOf(t),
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
