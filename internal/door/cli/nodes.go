package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client"
	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

func (a *App) nodesCommand() *cobra.Command {
	list := func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		return readAndPrint(ctx, a, func(r reader) (api.NodeList, error) { return r.Nodes(ctx) }, a.printNodes)
	}
	cmd := a.jsonFlag(&cobra.Command{
		Use:   "nodes",
		Short: "List the machines that share the work, and take one out",
		Args:  noArguments,
		RunE:  list,
	})
	cmd.Long = `Several machines can share their work through one PostgreSQL database. Together
they are a fleet, and each is a node. On its own, nodes is nodes list.`
	cmd.AddCommand(
		a.jsonFlag(&cobra.Command{Use: "list", Short: "List the nodes", Args: noArguments, RunE: list}),
		a.drainCommand(),
		a.nodeCommand("resume", "Have a drained node take work again", (*client.Client).ResumeNode,
			func(n task.Node) string {
				if n.State != task.NodeUp {
					return "Node " + n.Name + " will take work when it is up"
				}
				return "Node " + n.Name + " takes work again"
			}),
		a.nodeCommand("rm", "Forget a node that is gone for good, and give up its tasks now",
			(*client.Client).RemoveNode, func(n task.Node) string {
				return fmt.Sprintf("Removed node %s, and took %s from it", n.Name,
					plain.Count(n.Running, "task", "tasks"))
			}),
	)
	return cmd
}

func (a *App) drainCommand() *cobra.Command {
	var wait bool
	cmd := a.nodeCommand("drain", "Empty a node",
		func(c *client.Client, ctx context.Context, name string) (task.Node, error) {
			node, err := c.DrainNode(ctx, name)
			if err != nil || !wait {
				return node, err
			}
			return c.WaitNode(ctx, name)
		}, func(n task.Node) string {
			if n.Running == 0 {
				return fmt.Sprintf("Node %s is empty, and takes no work until: errand nodes resume %[1]s", n.Name)
			}
			return fmt.Sprintf("Node %s takes no new work, and has %s to finish; add --wait to wait for that", n.Name,
				plain.Count(n.Running, "task", "tasks"))
		})
	cmd.Long = `Empty a node. It takes no new work, and the others take over its cron jobs, chats
and notices. What runs there goes on to its end. The node stays empty, through
restarts too, until errand nodes resume.`
	cmd.Flags().BoolVar(&wait, "wait", false, "return once nothing runs there")
	return cmd
}

func (a *App) nodeCommand(verb, short string, do func(
	*client.Client, context.Context, string,
) (task.Node, error), say func(task.Node) string) *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use: verb + " NODE", Short: short, Args: requireArgs("one node's name", 1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return requestAndPrint(a, func(c *client.Client) (task.Node, error) {
				return do(c, cmd.Context(), args[0])
			},
				func(n task.Node) error { return a.printLine("%s", say(n)) })
		},
	})
}

func (a *App) printNodes(list api.NodeList) error {
	switch {
	case list.Self == "":
		a.printf("This gateway is not in a fleet. To join one, set database under [gateway] in errand.toml\n" +
			"and run errand gateway restart. To keep its tasks and jobs, see errand migrate --help first.\n")
		return nil
	case len(list.Nodes) == 0:
		a.printf("No node has joined yet. Start one with: errand gateway start\n")
		return nil
	}
	state := func(n task.Node) string {
		if n.Draining {
			return string(n.State) + ", draining"
		}
		return string(n.State)
	}
	words := func(all []string) string { return plain.Line(strings.Join(all, ", ")) }
	return (&table[task.Node]{
		screen: a.screen(), lastTitle: "Duties", last: func(n task.Node, width int) string {
			return plain.Fit(words(n.Duties), width)
		},
		columns: []column[task.Node]{
			{title: "Node", text: func(n task.Node) string {
				if n.Name == list.Self {
					return plain.Line(n.Name) + " (this)"
				}
				return plain.Line(n.Name)
			}},
			{title: "State", text: state},
			{title: "Running", text: func(n task.Node) string { return fmt.Sprintf("%d/%d", n.Running, n.MaxRunning) }},
			{title: "Labels", text: func(n task.Node) string { return words(n.Labels) }},
			{title: "Seen", text: func(n task.Node) string { return distance(min(n.SeenAt, a.now()), a.now()) }},
		},
	}).print(a.Stdout, list.Nodes)
}
