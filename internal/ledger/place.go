package ledger

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/task"
)

// Offer says that a task has joined the queue, or has become able to leave it.
type Offer struct {
	TaskID task.ID   `json:"taskId"`
	Lane   task.Lane `json:"lane,omitempty"`
	// Place is the label that a node needs to take it, or empty.
	Place string `json:"place,omitempty"`
}

// takeable returns the condition under which this node, as $2, can take a row of the
// queue. One that drains still runs the commands of its own agents, which need no slot.
func (r reader) takeable() string {
	if r.node == "" {
		return `$2 = ''`
	}
	return `(place IN (SELECT p.place FROM node_places p WHERE p.node = $2) OR place = $2 AND lane = 'free')`
}

// placeOf keeps a task with its node for as long as that can be expected to take it.
func (tx *tx) placeOf(ctx context.Context, t task.Task) (string, error) {
	if t.Node == "" {
		return t.On, nil
	}
	labels, stays, err := first(ctx, tx.statements, func(labels *[]string) []any { return []any{asList(labels)} },
		`SELECT labels_json FROM nodes WHERE name = $1 AND COALESCE(verdict, '') <> 'lost' AND (draining = 0
			OR $2 = 'free')`, t.Node, t.Lane)
	if stays && slices.Contains(append(labels, "", t.Node), t.On) {
		return t.Node, nil
	}
	return t.On, err
}

// sendToSession leaves a task that this node was about to claim to the node of its session's
// last task, which has the workspace or the kept agent. It reports whether it did.
func (tx *tx) sendToSession(ctx context.Context, t task.Task) (sent bool, err error) {
	if tx.node == "" || !hasSession(t) || t.Status != task.Queued || t.PausedAt != 0 {
		return false, nil
	}
	t.Node, _, err = first(ctx, tx.statements, oneText[string],
		`SELECT t.node FROM task_runs t WHERE t.child_session_key = $1 AND t.started_at + 0 > 0
			ORDER BY t.created_at DESC LIMIT 1`, t.ChildSessionKey)
	if t.Node == "" || t.Node == tx.node {
		return false, err
	}
	if place, err := tx.placeOf(ctx, t); place != t.Node {
		return false, err
	}
	if t.WaitingFor, err = tx.slotFor(ctx, t); err == nil {
		_, err = tx.save(ctx, t)
	}
	if err != nil {
		return false, err
	}
	return true, tx.offer(ctx, t, t.Lane)
}

// offer places a task that has a row in the queue, and has a node woken for it.
func (tx *tx) offer(ctx context.Context, t task.Task, lane task.Lane) error {
	if tx.node == "" {
		tx.changed = append(tx.changed, TopicQueue(lane))
		return nil
	}
	place, err := tx.placeOf(ctx, t)
	if err != nil {
		return err
	}
	tx.offers = append(tx.offers, Offer{t.ID, lane, place})
	if place == "" && t.Node == "" {
		return nil
	}
	return tx.send(ctx, `UPDATE task_queue SET place = $2 WHERE task_id = $1`, t.ID, place)
}

// placeAgain looks anew at the tasks that wait for a node by its name.
func (tx *tx) placeAgain(ctx context.Context, node string) error {
	waiting, err := tx.tasks(ctx, `JOIN task_queue q ON q.task_id = t.task_id
		WHERE q.place = $1 AND q.not_before < $2`, node, never)
	for _, t := range waiting {
		if err := tx.offer(ctx, t, t.Lane); err != nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	return tx.explainWaits(ctx)
}

// slotFor returns what a task waits for, once that is nothing but to be taken.
func (tx *tx) slotFor(ctx context.Context, t task.Task) (string, error) {
	if tx.node == "" || t.IsToolCall() {
		return waitingForSlot, nil
	}
	place, err := tx.placeOf(ctx, t)
	if err != nil || tx.served[place] {
		return waitingForSlot, err
	}
	nodes, err := tx.number(ctx, `SELECT COUNT(*) FROM node_places WHERE place = $1`, place)
	switch {
	case nodes > 0 || err != nil:
		tx.served[place] = err == nil
		return waitingForSlot, err
	case place == "":
		return describe.AnyNode, nil
	}
	return describe.NodeWithLabel + place, nil
}

// setPlaces says whether a node takes work.
func (tx *tx) setPlaces(ctx context.Context, n task.Node, takesWork bool) error {
	tx.changed = append(tx.changed, TopicNodes)
	clear(tx.served)
	if err := tx.send(ctx, `DELETE FROM node_places WHERE node = $1`, n.Name); err != nil {
		return err
	}
	if takesWork {
		for _, place := range append([]string{"", n.Name}, n.Labels...) {
			if err := tx.send(ctx, `INSERT INTO node_places (node, place) VALUES ($1, $2) ON CONFLICT DO NOTHING`,
				n.Name, place); err != nil {
				return err
			}
		}
	}
	return tx.explainWaits(ctx)
}

// explainWaits has each queued task say whether any node can take it.
func (tx *tx) explainWaits(ctx context.Context) error {
	const served = `EXISTS (SELECT 1 FROM node_places p WHERE p.place = q.place)`
	err := tx.send(ctx, `UPDATE task_runs SET waiting_for = CASE WHEN q.place = '' THEN $1 ELSE $2 || q.place END
		FROM task_queue q
		WHERE q.task_id = task_runs.task_id AND q.lane <> 'free' AND NOT `+served, describe.AnyNode,
		describe.NodeWithLabel)
	if err == nil {
		err = tx.send(ctx, `UPDATE task_runs SET waiting_for = $1 FROM task_queue q
			WHERE q.task_id = task_runs.task_id AND waiting_for LIKE $2 AND `+served, waitingForSlot,
			describe.NoNode+"%")
	}
	return err
}
