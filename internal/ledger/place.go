package ledger

import (
	"context"
	"slices"

	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/sqldb"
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
func (r Reader) takeable() string {
	if r.Node() == "" {
		return `$2 = ''`
	}
	return `(place IN (SELECT p.place FROM node_places p WHERE p.node = $2) OR place = $2 AND lane = 'free')`
}

// served returns the condition under which some node, this or another, can take a row of the queue.
func (r Reader) served() string {
	if r.Node() == "" {
		return `1 = 1`
	}
	// IS TRUE keeps PostgreSQL from making a join of it, which would read the whole queue.
	return `(place IN (SELECT p.place FROM node_places p)) IS TRUE`
}

// placeOf returns where a queued task may run: on its own node if that can still take it, and
// otherwise wherever it asked to.
func (tx *Tx) placeOf(ctx context.Context, t task.Task) (string, error) {
	if t.Node == "" {
		return t.Place(), nil
	}
	labels, stays, err := sqldb.First(ctx, tx, func(labels *[]string) []any { return []any{sqldb.JSONList(labels)} },
		`SELECT labels_json FROM nodes WHERE name = $1 AND COALESCE(verdict, '') <> 'lost' AND (draining = 0
			OR $2 = 'free')`, t.Node, t.Lane)
	if stays && slices.Contains(task.Node{Name: t.Node, Labels: labels}.Places(), t.Place()) {
		return t.Node, nil
	}
	return t.Place(), err
}

// leaveToSessionsNode leaves a task that this node was about to claim to the node of its session's
// last task, which has the workspace or the kept agent. It reports whether it did.
func (tx *Tx) leaveToSessionsNode(ctx context.Context, t *TxTask) (sent bool, err error) {
	if tx.Node() == "" || !t.RunsInSession() || t.Status != task.Queued || t.PausedAt != 0 {
		return false, nil
	}
	there := t.Task
	there.Node, _, err = sqldb.First(ctx, tx, sqldb.OneText[string],
		`SELECT t.node FROM task_runs t WHERE t.child_session_key = $1 AND t.started_at + 0 > 0
			ORDER BY t.created_at DESC LIMIT 1`, t.ChildSessionKey)
	if there.Node == "" || there.Node == tx.Node() {
		return false, err
	}
	place, err := tx.placeOf(ctx, there)
	if err != nil || place != there.Node {
		return false, err
	}
	t.Node = there.Node
	if err = tx.setReadyWait(ctx, &t.Task); err == nil {
		err = tx.Save(ctx, t)
	}
	if err != nil {
		return false, err
	}
	return true, tx.offer(ctx, t.Task, t.Lane)
}

// offer places a task that has a row in the queue, and has a node woken for it.
func (tx *Tx) offer(ctx context.Context, t task.Task, lane task.Lane) error {
	if tx.Node() == "" {
		tx.WakeOnCommit(TopicQueue(lane))
		return nil
	}
	place, err := tx.placeOf(ctx, t)
	if err != nil {
		return err
	}
	switch {
	case t.Queue != "":
		// Most likely it cannot start yet, and a job in River for each task of a backlog would slow all else.
		tx.WakeOnCommit(TopicQueues)
	case tx.opts.Offer == nil:
		tx.WakeOnCommit(TopicQueue(lane))
	default:
		tx.offers = append(tx.offers, Offer{t.ID, lane, place})
	}
	if place == "" && t.Node == "" {
		return nil
	}
	return tx.Send(ctx, `UPDATE task_queue SET place = $2 WHERE task_id = $1`, t.ID, place)
}

// PlaceAgain offers anew the queued tasks that were kept for a node, which may no longer take them.
func (tx *Tx) PlaceAgain(ctx context.Context, node string) error {
	waiting, err := tx.SelectTasks(ctx, `JOIN task_queue q ON q.task_id = t.task_id
		WHERE q.place = $1 AND q.not_before < $2`, node, Never)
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

// setReadyWait has a task say what it waits for, once that is nothing but to be taken.
func (tx *Tx) setReadyWait(ctx context.Context, t *task.Task) error {
	place, isServed, err := tx.servedPlaceOf(ctx, *t)
	switch {
	case err != nil:
		return err
	case !isServed:
		t.SetWait(describe.NodeWait(place))
	case t.Status != task.Queued || !t.AwaitsStart():
		t.SetWait(task.Wait{For: WaitingForSlot})
	default:
		pauses, err := tx.Pauses(ctx)
		if err != nil {
			return err
		}
		t.SetWait(describe.QueueWait(t.Queue, pauses))
	}
	return nil
}

// servedPlaceOf returns where a task may run, and whether any node takes work for that place.
func (tx *Tx) servedPlaceOf(ctx context.Context, t task.Task) (place string, isServed bool, err error) {
	if tx.Node() == "" || t.IsToolCall() {
		return "", true, nil
	}
	place, err = tx.placeOf(ctx, t)
	if err != nil || tx.group.served[place] {
		return place, true, err
	}
	nodes, err := tx.Number(ctx, `SELECT COUNT(*) FROM node_places WHERE place = $1`, place)
	tx.group.served[place] = nodes > 0
	return place, nodes > 0, err
}

// SetPlaces says whether a node takes work from the queue. If it does, it takes the tasks that ask
// for no label, for its name or for one of its labels.
func (tx *Tx) SetPlaces(ctx context.Context, n task.Node, takesWork bool) error {
	tx.WakeOnCommit(TopicNodes, TopicQueues)
	clear(tx.group.served)
	if err := tx.Send(ctx, `DELETE FROM node_places WHERE node = $1`, n.Name); err != nil {
		return err
	}
	if takesWork {
		for _, place := range n.Places() {
			if err := tx.Send(ctx, `INSERT INTO node_places (node, place) VALUES ($1, $2) ON CONFLICT DO NOTHING`,
				n.Name, place); err != nil {
				return err
			}
		}
	}
	return tx.explainWaits(ctx)
}

// explainWaits has each queued task say whether any node can take it.
func (tx *Tx) explainWaits(ctx context.Context) error {
	const returning = ` RETURNING task_runs.task_id`
	const served = `EXISTS (SELECT 1 FROM node_places p WHERE p.place = q.place)`
	err := tx.UpdateTasks(ctx, `UPDATE task_runs
		SET waiting_for = CASE WHEN q.place = '' THEN $1 ELSE $2 || q.place END, wait_cause = $3 FROM task_queue q
		WHERE q.task_id = task_runs.task_id AND q.lane <> 'free' AND NOT `+served+returning,
		describe.AnyNode, describe.NodeWithLabel, task.WaitNoNode)
	if err == nil {
		err = tx.UpdateTasks(ctx, `UPDATE task_runs SET waiting_for = $1, wait_cause = NULL FROM task_queue q
			WHERE q.task_id = task_runs.task_id AND wait_cause = $2 AND `+served+returning,
			WaitingForSlot, task.WaitNoNode)
	}
	if err != nil {
		return err
	}
	return tx.explainQueueWaits(ctx)
}
