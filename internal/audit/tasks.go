package audit

import (
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

func checkTask(*Input, *task.Task) []api.Finding { return nil }

func checkFlow(task.Time, *Flow) []api.Finding { return nil }
