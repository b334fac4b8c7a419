package rundir

import (
	"context"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/errand-run/errand/internal/external/acp"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// EnvSession holds a session's directory in the environment of its agent, which
// has no EnvTaskID because it serves many tasks.
const EnvSession = "ERRAND_INTERNAL_SESSION"

// Session is the directory of an agent that is kept between tasks. It has a lock
// and a socket as a Dir does, and they are its keeper's.
type Session string

// KeeperVersion rises when a turn gains something that a keeper must not ignore. A shim
// replaces a keeper of a lower version.
const KeeperVersion = 2

// Keeper says which processes a session has. It exists from before the agent
// starts until all of them are gone.
type Keeper struct {
	BootID string       `json:"bootId"`
	Keeper proc.Process `json:"keeper"`
	Agent  proc.Process `json:"agent,omitzero"`
	// Task is the run directory of the running task, or else of the last one.
	Task Dir `json:"task"`
	// WorkDir is the directory that the agent was started in.
	WorkDir task.OSString `json:"workDir,omitempty"`
	// Version is the KeeperVersion of the keeper's binary.
	Version int `json:"version,omitempty"`
}

func (s Session) keeperFile() string       { return Dir(s).file("keeper.json") }
func (s Session) conversationFile() string { return Dir(s).file("conversation.json") }

// Log returns the path of the keeper's standard error.
func (s Session) Log() string { return Dir(s).file("keeper.log") }

// Mark returns the entry that the agent's processes have in their environment.
func (s Session) Mark() string { return EnvSession + "=" + filepath.Clean(string(s)) }

// Lock locks the directory, which must exist, or returns ErrLocked.
func (s Session) Lock() (*os.File, error) { return Dir(s).flock(unix.LOCK_EX) }

// Held reports whether the directory is locked.
func (s Session) Held() (bool, error) { return Dir(s).Held() }

// Dial connects to the keeper.
func (s Session) Dial(ctx context.Context) (net.Conn, error) { return Dir(s).connect(ctx) }

// WriteKeeper replaces the record. It needs no sync: no process outlasts a power cut.
func (s Session) WriteKeeper(keeper Keeper) error { return replace(s.keeperFile(), keeper) }

// Keeper reads the record, or returns nil if the session has no process.
func (s Session) Keeper() (*Keeper, error) { return readJSON[Keeper](s.keeperFile()) }

// ForgetKeeper deletes the record.
func (s Session) ForgetKeeper() error { return remove(s.keeperFile()) }

// WriteConversation durably stores what outlasts the keeper.
func (s Session) WriteConversation(conversation acp.Conversation) error {
	if err := writeDurably(s.conversationFile(), conversation); err != nil {
		return err
	}
	return durable.Sync(filepath.Dir(filepath.Clean(string(s))))
}

// Conversation returns the stored conversation, which has no ID if none has begun.
func (s Session) Conversation() (acp.Conversation, error) {
	stored, err := readJSON[acp.Conversation](s.conversationFile())
	if stored == nil {
		return acp.Conversation{}, err
	}
	return *stored, nil
}
