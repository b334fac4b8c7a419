package server

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

func (r router) addQueueRoutes() {
	s := r.service
	read := r.allowing(service.ReadTasks)
	change := r.allowing(service.ChangeQueues)
	onAll := func(r router, route, id, summary string, call func(context.Context) (api.QueueList, error)) {
		handle(r, operation(route, id, summary), func(ctx context.Context, _ *struct{}) (api.QueueList, error) {
			return call(ctx)
		})
	}
	onAll(read, "GET /v1/queues", "listQueues", "List the queues", s.Queues)
	onAll(change, "POST /v1/queues/pause", "pauseAll", "Keep every task and job from starting", s.PauseAll)
	onAll(change, "POST /v1/queues/resume", "resumeAll", "End the pause of all work", s.ResumeAll)
	withBody(change, operation("POST /v1/queues", "setQueue", "Make a queue, or change its limit"), s.SetQueue)

	type queue struct {
		Name string `path:"name" doc:"A queue's name."`
	}
	onQueue := func(route, id, summary string, call func(context.Context, string) (task.Queue, error)) {
		handle(change, operation(route, id, summary), func(ctx context.Context, in *queue) (task.Queue, error) {
			return call(ctx, in.Name)
		})
	}
	onQueue("POST /v1/queues/{name}/pause", "pauseQueue", "Keep a queue's tasks from starting", s.PauseQueue)
	onQueue("POST /v1/queues/{name}/resume", "resumeQueue", "Let a queue's tasks start again", s.ResumeQueue)
	onQueue("POST /v1/queues/{name}/remove", "removeQueue", "Delete a queue that nothing uses", s.RemoveQueue)
	withID(r.allowing(service.ChangeTasks),
		operation("POST /v1/tasks/{id}/front", "moveToFront", "Make a waiting task the next to start"), s.MoveToFront)
}
