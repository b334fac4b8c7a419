package acp

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"
	"golang.org/x/sys/unix"

	"github.com/errand-run/errand/internal/util/proc"
)

// codexSignals follows what Codex says of its thread. Codex ends a turn in the ordinary way
// after most errors of its model, and sends the error as if it were a part of the answer.
type codexSignals struct {
	// status is "active" during a turn, and then "idle" or "systemError".
	status string
	// lastRemark is the latest text that was not the model's, which alone has a message id.
	lastRemark string
}

func (c *codexSignals) observe(u *update) {
	c.status = cmp.Or(u.Meta.Codex.ThreadStatus.Type, c.status)
	if u.Type == "agent_message_chunk" && u.MessageID == "" && c.status != "" {
		c.lastRemark = clip(u.text(), maxEntryTextBytes)
	}
}

// modelError returns why the turn failed, or "" if Codex has not said that it did.
func (c *codexSignals) modelError() string {
	switch c.status {
	case "", "active", "idle":
		return ""
	case "systemError":
		return causeModelFailed + cmp.Or(serviceMessage(strings.TrimSpace(c.lastRemark)), "the agent gave no cause")
	}
	return fmt.Sprintf("the agent ended its turn in the unknown state %q", clip(c.status, maxWordBytes))
}

// codexKeyMethod is the way to authenticate that has Codex read a key from its environment.
// No other agent needs the call, and Gemini's would delete the login that the user has.
const codexKeyMethod = "api-key"

// canLogCodexIn reports whether a session failed to open because Codex has no login, and
// there is a key to give it. For a login that does not work, Codex adds a reason to its words.
func canLogCodexIn(failure *Failure, agent agentInfo, env []string) bool {
	if failure == nil || !strings.HasPrefix(failure.Cause, "Authentication required"+loginAdvice) {
		return false
	}
	key := proc.Getenv(env, "CODEX_API_KEY") + proc.Getenv(env, "OPENAI_API_KEY")
	return !isBlank(key) && slices.Contains(agent.AuthMethods, authMethod{ID: codexKeyMethod})
}

// logCodexIn has Codex use the API key in its environment, for this process alone. Codex also
// stores the key as the user's login, which would win over the key of every later task, so
// that file is deleted again. A login file that is there already is never replaced.
func (s setup) logCodexIn(env []string) *Failure {
	const method = sdk.AgentMethodAuthenticate
	home := cmp.Or(proc.Getenv(env, "CODEX_HOME"), filepath.Join(proc.Getenv(env, "HOME"), ".codex"))
	loginFile := filepath.Join(home, "auth.json")

	// Tasks that start together take turns, or one would take another's file for the user's.
	if dir, err := os.Open(home); err == nil {
		defer dir.Close()
		_ = unix.Flock(int(dir.Fd()), unix.LOCK_EX) // Some network file systems have no locks.
	}
	if _, err := os.Lstat(loginFile); !errors.Is(err, fs.ErrNotExist) {
		return &Failure{Step: method, Cause: "the agent cannot use its login in " + loginFile +
			"; log in again, or delete that file to use the API key"}
	}
	defer os.Remove(loginFile)
	_, failure := setupCall[struct{}](s, method, sdk.AuthenticateRequest{MethodId: codexKeyMethod})
	return failure
}
