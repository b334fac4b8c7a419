package gateway

import (
	"context"
	"fmt"
	"os"
	"syscall"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/util/proc"
)

// usualUmask is the umask of work that has no caller to take one from.
const usualUmask = 0o022

// isDetached reports whether a command started this gateway, rather than a person or a service manager.
func isDetached() bool { return os.Getenv(proc.EnvRole) == role }

// leaveShellBehind undoes what a gateway has inherited, and would hand on to everybody's work. A
// gateway in the foreground keeps its limits and a stricter umask: those are its service's settings.
func leaveShellBehind() {
	inherited := syscall.Umask(usualUmask)
	if isDetached() {
		proc.Unconfine()
	} else {
		syscall.Umask(inherited&0o077 | usualUmask)
	}
}

// announcedCeiling returns the value of home.Gateway's Ceiling for this gateway.
func announcedCeiling() string {
	if !isDetached() {
		return ""
	}
	return proc.Ceiling().String()
}

// ReplaceIfConfined restarts a gateway that some command started with a higher niceness or lower
// hard limits than this process has, since it could not give this caller's tasks theirs. The new
// gateway has the old one's environment, and so its API keys and its address. version is the caller's.
func ReplaceIfConfined(ctx context.Context, root home.Root, version string) error {
	if tooConfined(root, version) == nil || !couldRestart(ctx, root) {
		return nil
	}
	turn := startersLock(root)
	defer turn.Close()
	if _, err := turn.TryLockContext(ctx, glance); err != nil {
		return fmt.Errorf("lock %s: %w", root, err)
	}
	holder := tooConfined(root, version) // Another command may have replaced it meanwhile.
	if holder == nil {
		return nil
	}
	process, _ := proc.Find(holder.PID)
	env := process.Environ()
	if proc.Getenv(env, proc.EnvRole) != role {
		return nil // It has just ended, or is hidden from this process.
	}
	if _, err := Stop(ctx, root); err != nil {
		return err
	}
	// If it does not get ready, the Ensure that follows tries again and says why.
	_, err := detach(root, env)
	return err
}

// tooConfined returns the root's gateway if it is for this process to replace, or else nil.
func tooConfined(root home.Root, version string) *home.Gateway {
	holder, _ := root.Gateway()
	// An upgrade is for a person to make, and an older errand might not open the ledger.
	if holder == nil || holder.Ceiling == "" || holder.Version != version {
		return nil
	}
	ceiling, err := proc.ParseLimits(holder.Ceiling)
	if err != nil || !proc.Ceiling().Exceed(ceiling) {
		return nil
	}
	return holder
}

// couldRestart reports whether a new gateway would start, and on the same ledger.
func couldRestart(ctx context.Context, root home.Root) bool {
	settings, err := config.Load(root.Config(), root.EnvFile())
	return err == nil && !OnAnotherLedger(root, settings) && CheckDatabase(ctx, settings) == nil
}
