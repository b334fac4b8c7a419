package server

import (
	"context"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/service"
	"github.com/errand-run/errand/task"
)

func (r router) addNodeRoutes() {
	s := r.service
	read := r.allowing(service.ReadGateway)
	change := r.allowing(service.ChangeGateway)
	handle(read, operation("GET /v1/nodes", "listNodes", "List the nodes of the fleet"),
		func(ctx context.Context, _ *struct{}) (api.NodeList, error) {
			return s.Nodes(ctx)
		})
	type node struct {
		Name string `path:"name" doc:"A node's name."`
	}
	onNode := func(r router, route, id, summary string, call func(context.Context, string) (task.Node, error)) {
		handle(r, operation(route, id, summary), func(ctx context.Context, in *node) (task.Node, error) {
			return call(ctx, in.Name)
		})
	}
	onNode(change, "POST /v1/nodes/{name}/drain", "drainNode", "Have a node take no new work", s.DrainNode)
	onNode(change, "POST /v1/nodes/{name}/resume", "resumeNode", "Have a drained node take work again", s.ResumeNode)
	onNode(change, "POST /v1/nodes/{name}/remove", "removeNode", "Forget a node that is gone, and give up its tasks",
		s.RemoveNode)
	onNode(read, "GET /v1/nodes/{name}/wait", "waitNode", "Get a node once nothing is under way on it", s.WaitNode)
}
