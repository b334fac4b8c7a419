package cli

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

func (a *App) showCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "show ID",
		Short: "Show a task's whole record",
		Args:  oneTask,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			var attempts []task.Event
			return readAndPrint(ctx, a, func(r reader) (task.Task, error) {
				t, err := r.Task(ctx, args[0])
				if err == nil && t.DeliveryError != "" && !a.json {
					attempts, err = deliveryAttempts(ctx, r, t)
				}
				return t, err
			}, func(t task.Task) error { return a.printTask(t, attempts) })
		},
	})
}

// deliveryAttempts returns the events that say what came of each try at sending.
func deliveryAttempts(ctx context.Context, r reader, t task.Task) ([]task.Event, error) {
	history, err := r.History(ctx, string(t.ID))
	return slices.DeleteFunc(history.Events, func(e task.Event) bool {
		return !slices.Contains([]task.EventKind{
			task.EventDelivered, task.EventDeliveryDelayed, task.EventDeliveryUncertain, task.EventDeliveryFailed,
		}, e.Kind)
	}), err
}

// printTask names each line as the JSON does, or as OpenClaw's show does.
func (a *App) printTask(t task.Task, attempts []task.Event) error {
	r, now := record{a.Stdout, a.screen()}, a.now()
	r.add("taskId", string(t.ID))
	r.add("label", t.Label)
	r.add("task", t.Text)
	r.addStyled("status", string(t.Status), styleOf(t.Status))
	r.add("result", string(t.Outcome))
	r.addStyled("waitingFor", describe.WaitingInFull(t), yellow)
	r.add("rerunAs", string(t.RerunAs))
	r.add("deletedRerunStatus", string(t.DeletedRerunStatus))
	r.add("progress", t.Progress)
	r.add("exitCode", optionalNumber(t.ExitCode))
	r.add("signal", t.Signal)
	r.addStyled("error", t.Error, red)
	r.add("summary", t.Result())
	r.addStyled("note", t.Note, yellow)
	if t.MaxAttempts > 1 {
		r.add("attempt", fmt.Sprintf("%d of %d", t.Attempt, t.MaxAttempts))
	}
	r.add("batchId", string(t.BatchID))
	r.add("batchItem", t.BatchItem)
	r.addWork(t)
	r.add("model", t.Model)
	r.add("mode", t.Mode)
	if t.Sandboxed {
		r.add("sandboxed", "true")
	}
	r.add("toolUseCount", optionalNumber(t.ToolUseCount))
	r.add("outputs", variableLines(t.Outputs))
	r.add("files", strings.Join(t.Files, "\n"))
	r.add("usage", describe.Usage(t.Usage))
	if t.TreeUsage != t.Usage {
		r.add("treeUsage", describe.Usage(t.TreeUsage))
	}
	if t.MaxCost > 0 {
		r.add("maxCost", "$"+strconv.FormatFloat(t.MaxCost, 'f', -1, 64))
	}
	if t.MaxTokens > 0 {
		r.add("maxTokens", strconv.FormatInt(t.MaxTokens, 10))
	}

	r.addStyled("delivery", string(t.Delivery), styleOf(t.Delivery))
	r.addStyled("deliveryError", t.DeliveryError, red)
	var tries []string
	for _, e := range attempts {
		tries = append(tries,
			e.At.Time().Format(time.DateTime)+" "+strings.TrimPrefix(string(e.Kind), "delivery_")+", "+e.Message)
	}
	r.add("deliveryAttempts", strings.Join(tries, "\n"))
	r.add("notify", string(t.Notify))
	r.add("destination", destination(t.Origin))

	r.add("createdAt", when(t.CreatedAt, now))
	r.add("startAt", when(t.StartAt, now))
	r.add("startedAt", when(t.StartedAt, now))
	r.add("cancelRequestedAt", when(t.CancelRequestedAt, now))
	r.add("goneSince", when(t.GoneSince, now))
	r.add("endedAt", when(t.EndedAt, now))
	r.add("dismissedAt", when(t.DismissedAt, now))
	r.add("duration", describe.Took(t, now))
	r.add("lastEventAt", when(t.LastEventAt, now))
	r.add("cleanupAfter", when(t.CleanupAfter, now))

	r.add("kind", strings.TrimSpace(string(t.Runtime)+" "+t.Kind))
	r.add("runner", string(t.Runner))
	r.add("queue", t.Queue)
	if t.Priority != 0 {
		r.add("priority", strconv.Itoa(t.Priority))
	}
	r.add("node", t.Node)
	r.add("on", t.On)
	r.add("cwd", t.Dir)
	r.add("key", t.Key)
	r.add("ownerKey", t.OwnerKey)
	r.add("requesterSession", t.RequesterSessionKey)
	r.add("childSessionKey", t.ChildSessionKey)
	r.add("agentId", t.AgentID)
	r.add("parentTaskId", string(t.ParentTaskID))
	r.add("parentFlowId", string(t.ParentFlowID))
	r.add("sourceId", t.SourceID)
	r.add("runId", t.RunID)

	if t.ApprovalID != "" {
		a.printf("\nAnswer with %s\n", describe.HowToAnswer(t))
	}
	return nil
}

func optionalNumber(n *int) string {
	if n == nil {
		return ""
	}
	return strconv.Itoa(*n)
}

func destination(o *task.Origin) string {
	if o == nil {
		return ""
	}
	text := o.Channel + " " + o.To
	if o.AccountID != "" {
		text += ", account " + o.AccountID
	}
	if o.ThreadID != nil {
		text += ", thread " + o.Thread()
	}
	return text
}
