package shim

import (
	"encoding/json"
	"net"
	"sync"

	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/task"
)

// A keeper may be older than the shims that it serves, so these messages only
// ever gain fields. Each message sets one.

// toKeeper is a message from a task's shim.
type toKeeper struct {
	// Turn comes first.
	Turn   *turnRequest      `json:"turn,omitempty"`
	Answer *permissionAnswer `json:"answer,omitempty"`
	Reply  *acp.Reply        `json:"reply,omitempty"`
	// Stop gives the cause for which the task is stopped.
	Stop string `json:"stop,omitempty"`
	// Release comes last. A link that ends without it closes the session.
	Release bool `json:"release,omitempty"`
}

type turnRequest struct {
	Task     rundir.Dir   `json:"task"`
	Prompt   string       `json:"prompt"`
	TaskID   task.ID      `json:"taskId,omitempty"`
	News     string       `json:"news,omitempty"`
	Recap    string       `json:"recap,omitempty"`
	IdleMs   int64        `json:"idleMs"`
	Settings acp.Settings `json:"settings"`
}

type permissionAnswer struct {
	Number   int          `json:"number"`
	Decision acp.Decision `json:"decision"`
	Reason   string       `json:"reason,omitempty"`
}

// toShim is a message from the keeper.
type toShim struct {
	// Accepted comes first. Until then the agent has not seen the prompt.
	Accepted   bool               `json:"accepted,omitempty"`
	Note       string             `json:"note,omitempty"`
	Log        []byte             `json:"log,omitempty"`
	Transcript []byte             `json:"transcript,omitempty"`
	Tool       *toolUse           `json:"tool,omitempty"`
	State      *acp.State         `json:"state,omitempty"`
	Ask        *permissionRequest `json:"ask,omitempty"`
	// Withdraw is the number of a question that needs no answer any more.
	Withdraw int `json:"withdraw,omitempty"`
	// Replied is the id of a reply that the agent has taken.
	Replied string `json:"replied,omitempty"`
	// End comes last.
	End *turnEnd `json:"end,omitempty"`
}

type toolUse struct {
	Title string `json:"title"`
	Kind  string `json:"kind"`
	Count int    `json:"count"`
}

// permissionRequest is what the agent asks leave to do. They are numbered from 1.
type permissionRequest struct {
	Number int    `json:"number"`
	Title  string `json:"title"`
}

type turnEnd struct {
	Exit rundir.Exit `json:"exit"`
	// Kept says that the agent lives on.
	Kept bool `json:"kept"`
}

// link is one end of the connection between a shim and a keeper, which lasts for
// one task.
type link[In, Out toKeeper | toShim] struct {
	conn    net.Conn
	decoder *json.Decoder
	sending sync.Mutex
}

func newLink[In, Out toKeeper | toShim](conn net.Conn) *link[In, Out] {
	return &link[In, Out]{conn: conn, decoder: json.NewDecoder(conn)}
}

// send hides errors. They mean that the other end has gone, which receive reports.
func (l *link[In, Out]) send(message Out) {
	l.sending.Lock()
	defer l.sending.Unlock()
	_ = json.NewEncoder(l.conn).Encode(message)
}

func (l *link[In, Out]) receive() (message In, err error) {
	err = l.decoder.Decode(&message)
	return message, err
}
