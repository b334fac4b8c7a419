package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/internal/cron/schedule"
	"github.com/errand-run/errand/task"
)

// addQueueFlags adds the flags that say when it is a task's turn.
func addQueueFlags(cmd *cobra.Command, queue *string, priority **int) {
	flags := cmd.Flags()
	flags.Var(textFlag(queue), "queue", "wait for a place in the queue with this `NAME`; see errand queues")
	flags.Var(priorityFlag{priority}, "priority", "start ahead of waiting tasks with a lower number (default 0)")
}

// priorityFlag is a whole number of either sign, which is nil until it is set.
type priorityFlag struct{ value **int }

func (priorityFlag) String() string { return "" }
func (priorityFlag) Type() string   { return "N" }

func (p priorityFlag) Set(text string) error {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		return errors.New("it must be a whole number, such as 10 or -1")
	}
	*p.value = &n
	return nil
}

// startTimeFlag is a time that is still to come, in the caller's zone.
type startTimeFlag struct{ value *task.Time }

func (startTimeFlag) String() string { return "" }
func (startTimeFlag) Type() string   { return "WHEN" }

func (s startTimeFlag) Set(text string) error {
	at, err := schedule.ParseStart(text, "", time.Now())
	*s.value = task.TimeOf(at)
	return err
}
