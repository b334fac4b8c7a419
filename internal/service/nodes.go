package service

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/admission/input"
	"github.com/errand-run/errand/internal/fleet"
	"github.com/errand-run/errand/internal/ledger"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

// Nodes lists the fleet. It is empty where the ledger is in SQLite.
func (s *Service) Nodes(ctx context.Context) (api.NodeList, error) {
	if err := Authorize(ctx, ReadGateway); err != nil {
		return api.NodeList{}, err
	}
	nodes, err := fleet.List(ctx, s.Ledger)
	return answer(api.NodeList{Nodes: nodes, Self: s.Ledger.Node()}, err)
}

// DrainNode has a node take no new work, and hand its duties over.
func (s *Service) DrainNode(ctx context.Context, name string) (task.Node, error) {
	if err := Authorize(ctx, ChangeGateway); err != nil {
		return task.Node{}, err
	}
	return s.changeNode(ctx, name, func(name string) error { return fleet.Drain(ctx, s.Ledger, name, true) })
}

// ResumeNode undoes DrainNode.
func (s *Service) ResumeNode(ctx context.Context, name string) (task.Node, error) {
	if err := Authorize(ctx, ChangeGateway); err != nil {
		return task.Node{}, err
	}
	return s.changeNode(ctx, name, func(name string) error { return fleet.Drain(ctx, s.Ledger, name, false) })
}

// RemoveNode forgets a node that is gone for good, and returns it as it was.
func (s *Service) RemoveNode(ctx context.Context, name string) (task.Node, error) {
	if err := Authorize(ctx, ChangeGateway); err != nil {
		return task.Node{}, err
	}
	node, err := s.node(ctx, name)
	if err == nil {
		err = fleet.Remove(ctx, s.Ledger, node.Name)
	}
	return answer(node, err)
}

// WaitNode returns a node once nothing is under way on it.
func (s *Service) WaitNode(ctx context.Context, name string) (task.Node, error) {
	if err := Authorize(ctx, ReadGateway); err != nil {
		return task.Node{}, err
	}
	const glance = 100 * time.Millisecond // A busy fleet commits far more often than that.
	changed, stop := s.Ledger.Watch(ledger.TopicEvents)
	defer stop()
	for {
		node, err := s.node(ctx, name)
		if err != nil || node.Running == 0 {
			return node, err
		}
		select {
		case <-changed:
			time.Sleep(glance)
		case <-ctx.Done():
			return node, explain(ctx.Err())
		}
	}
}

func (s *Service) changeNode(ctx context.Context, name string, change func(name string) error) (task.Node, error) {
	node, err := s.node(ctx, name)
	if err == nil {
		err = change(node.Name)
	}
	if err != nil {
		return node, explain(err)
	}
	return s.node(ctx, name)
}

func (s *Service) node(ctx context.Context, name string) (task.Node, error) {
	if s.Ledger.Node() == "" {
		return task.Node{}, input.Invalid(
			"this gateway is not in a fleet, so it has no nodes; see database under [gateway] in errand.toml")
	}
	list, err := s.Nodes(ctx)
	if err != nil {
		return task.Node{}, err
	}
	i := slices.IndexFunc(list.Nodes, func(n task.Node) bool {
		return strings.EqualFold(n.Name, strings.TrimSpace(name))
	})
	if i >= 0 {
		return list.Nodes[i], nil
	}
	return task.Node{}, input.NotFound("errand nodes", "no node is named %q", plain.Cut(name, 80))
}
