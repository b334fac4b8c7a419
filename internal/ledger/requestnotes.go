package ledger

import (
	"context"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/task"
)

// RequestNotes are what a rerun must know of a submission besides its task.Request. They are
// stored in the same JSON object. Tasks of older versions have none.
type RequestNotes struct {
	// After are the tasks that had to succeed first.
	After []task.ID `json:"after,omitempty"`
	// AfterAny are those that only had to end.
	AfterAny []task.ID `json:"afterAny,omitempty"`
	// Env says whether the task has an environment in its directory, and EnvNode on which node.
	Env     EnvStorage `json:"envStorage,omitempty"`
	EnvNode string     `json:"envNode,omitempty"`
	// Repeats are the tasks that this one is a rerun of, the latest first. It is set only in a
	// fleet, where their environment may be on some other node than EnvNode.
	Repeats []task.ID `json:"repeats,omitempty"`
	// RepliesTo is the ended task whose conversation this one goes on with.
	RepliesTo task.ID `json:"repliesTo,omitempty"`
	// Project names the section of the config that the request took its defaults from.
	Project string `json:"project,omitempty"`
	// Items is a digest of a batch's list.
	Items string `json:"items,omitempty"`
}

// EnvStorage says what became of a task's environment. It is empty if that was not kept.
type EnvStorage string

// The kinds of EnvStorage.
const (
	EnvKept EnvStorage = "kept"
	EnvNone EnvStorage = "none" // the task was given none
)

// storedRequest is the column request_json.
type storedRequest struct {
	task.Request
	RequestNotes
}

func (a Admission) storedRequest() *storedRequest {
	if a.Request == nil {
		return nil
	}
	return &storedRequest{*a.Request, a.Notes}
}

// RequestNotes returns a task's notes, which are empty if it has no request that can be read.
func (r Reader) RequestNotes(ctx context.Context, id task.ID) (RequestNotes, error) {
	notes, _, err := sqldb.First(ctx, r, func(p **RequestNotes) []any { return []any{sqldb.JSON(p)} },
		`SELECT request_json FROM task_runs WHERE task_id = $1`, id)
	if notes == nil {
		return RequestNotes{}, err
	}
	return *notes, err
}
