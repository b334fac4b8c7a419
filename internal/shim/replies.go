package shim

import (
	"sync"

	"github.com/errand-run/errand/internal/external/acp"
)

// maxQueuedReplies is more than a gateway lets wait.
const maxQueuedReplies = 256

// replyQueue passes replies on to an agent's turn, each one once however often it is sent.
type replyQueue struct {
	waiting chan acp.Reply
	seen    sync.Map
}

func newReplyQueue() *replyQueue { return &replyQueue{waiting: make(chan acp.Reply, maxQueuedReplies)} }

func (q *replyQueue) add(reply acp.Reply) {
	_, repeated := q.seen.LoadOrStore(reply.ID, true)
	if repeated {
		return
	}
	select {
	case q.waiting <- reply:
	default: // The ledger keeps it for the agent's next turn.
	}
}
