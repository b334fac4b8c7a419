package api

import "github.com/errand-run/errand/task"

// The limits on what a submission carries besides its request.
const (
	// MaxBatchItems is the most tasks that one batch can have, and MaxBatchBytes the size of its list.
	MaxBatchItems = 50_000
	MaxBatchBytes = 8 << 20
	// MaxStdin is the most that a command can be given as its standard input.
	MaxStdin = 8 << 20
)

// SubmitBatch asks for one task for each item, and for a task that stands for them all.
//
// In the command, the prompt and the check, {} stands for the item, {.} for it without its extension,
// {/} for its base name, {//} for its directory, {/.} for its base name without the extension, and {#}
// for its number. If the command or the prompt has none of these, the item is appended.
//
// The id, the key, the flow and the notices are the batch's. All other options apply to each task.
type SubmitBatch struct {
	Submit
	Items []task.OSString `json:"items"`
}

// Batch is a batch that has been stored.
type Batch struct {
	// Task stands for the whole batch. It ends with the last of the others, and succeeds if they all did.
	Task task.Task `json:"batch"`
	// TaskIDs are those of its tasks, in the order of the items.
	TaskIDs []task.ID `json:"taskIds"`
}
