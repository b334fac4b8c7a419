package client

import (
	"context"
	"net/http"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/task"
)

func nodePath(name, action string) string { return "/v1/nodes/" + segment(name) + "/" + action }

// Nodes lists the fleet.
func (c *Client) Nodes(ctx context.Context) (api.NodeList, error) {
	return get[api.NodeList](ctx, c, "/v1/nodes", nil)
}

// DrainNode has a node take no new work, and hand its duties over. What runs there goes on.
func (c *Client) DrainNode(ctx context.Context, name string) (task.Node, error) {
	return post[task.Node](ctx, c, repeatable, nodePath(name, "drain"), struct{}{})
}

// ResumeNode undoes DrainNode.
func (c *Client) ResumeNode(ctx context.Context, name string) (task.Node, error) {
	return post[task.Node](ctx, c, repeatable, nodePath(name, "resume"), struct{}{})
}

// RemoveNode forgets a node that is not up. Its tasks are given up at once.
func (c *Client) RemoveNode(ctx context.Context, name string) (task.Node, error) {
	return post[task.Node](ctx, c, once, nodePath(name, "remove"), struct{}{})
}

// WaitNode returns a node once nothing is under way on it.
func (c *Client) WaitNode(ctx context.Context, name string) (task.Node, error) {
	return call[task.Node](ctx, c, waiting, request{method: http.MethodGet, path: nodePath(name, "wait")})
}
