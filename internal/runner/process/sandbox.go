package process

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/flow/flowfile"
	"github.com/errand-run/errand/internal/sandbox"
	"github.com/errand-run/errand/internal/sandbox/profile"
	"github.com/errand-run/errand/internal/shim/rundir"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/proc"
	"github.com/errand-run/errand/task"
)

// Sandboxes makes the policies of this machine's sandboxes.
type Sandboxes struct {
	StateRoot string

	mu sync.Mutex
	// bwrap is set once a sandbox has been seen to start.
	bwrap string
}

// Available returns why this machine cannot confine work, with the remedy, or nil if it can.
func (s *Sandboxes) Available(ctx context.Context) error {
	_, err := s.bubblewrap(ctx)
	return err
}

// bubblewrap tries a sandbox until one has started, so that installing it needs no restart.
func (s *Sandboxes) bubblewrap(ctx context.Context) (path string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bwrap == "" {
		s.bwrap, err = sandbox.Probe(ctx)
	}
	return s.bwrap, err
}

// Policy returns what a request and the config say of the request's sandbox.
func (s *Sandboxes) Policy(ctx context.Context, settings *config.Config, r task.Request) (sandbox.Policy, error) {
	bwrap, err := s.bubblewrap(ctx)
	if err != nil {
		return sandbox.Policy{}, err
	}
	hosts, err := sandbox.ExpandHosts(slices.Concat(settings.Sandbox.AllowHosts, r.AllowHosts))
	return sandbox.Policy{
		Bwrap:       bwrap,
		StateRoot:   s.StateRoot,
		Read:        slices.Concat(settings.Sandbox.Read, r.SandboxRead),
		Write:       slices.Concat(settings.Sandbox.Write, r.SandboxWrite),
		ReadOnly:    r.ReadOnly,
		Keep:        r.PassEnv,
		Hosts:       hosts,
		AskForHosts: r.Agent != "" && r.Approve != task.ApproveNone,
	}, err
}

// sandboxOf returns the whole policy for an attempt of a task that runs argv.
func (r *Runner) sandboxOf(
	ctx context.Context, t task.Task, request task.Request, argv []string, needs []task.Need,
) (*sandbox.Policy, error) {
	settings := r.Config()
	policy, err := r.Sandboxes.Policy(ctx, settings, request)
	if err != nil {
		return nil, err
	}
	env, err := r.Store.taskDir(t.ID).Env()
	if err != nil {
		return nil, err
	}
	policy.GitConfig = gitIdentity(ctx, string(request.Dir), env)
	for _, need := range needs {
		policy.Keep = append(slices.Clip(policy.Keep), flowfile.ResultVariable(need.Name))
	}
	if len(needs) > 0 {
		policy.Read = append(policy.Read, r.Store.ResultFile(t.ID, ""))
	}
	if request.Payload != nil {
		policy.Keep = append(slices.Clip(policy.Keep), rundir.EnvPayload)
		policy.Read = append(policy.Read, r.Store.taskDir(t.ID).PayloadCopy())
	}
	if request.Agent != "" {
		policy.Agent = profile.For(argv, env)
		policy.Agent.Keep = append(policy.Agent.Keep, settings.ACP[request.Agent].PassEnv...)
		if err := r.Sandboxes.openReceived(&policy, t); err != nil {
			return nil, err
		}
	}
	return &policy, nil
}

// openReceived lets a coding agent read the files that people have sent to its conversation. A reply in a chat
// can bring the first of them while it runs, so there the directory is made beforehand.
func (s *Sandboxes) openReceived(policy *sandbox.Policy, t task.Task) error {
	dir := home.Root(s.StateRoot).ReceivedBy(t.ChildSessionKey)
	_, err := os.Stat(dir)
	hasFiles, reportsToChat := err == nil, t.Origin != nil && t.Origin.IsChat()
	if !hasFiles && !reportsToChat {
		return nil
	}
	policy.Read = append(policy.Read, dir)
	return durable.MkdirAll(dir)
}

// gitIdentity returns a git config with the user's name and address. The rest of the user's
// config stays outside, as it may hold credentials.
func gitIdentity(ctx context.Context, dir string, env []string) string {
	if _, err := os.Stat(dir); err != nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	// This reads no file of the repository's but its HEAD and config, and runs nothing.
	git := exec.CommandContext(ctx, "git", "config", "--global", "--includes", "-z", "--get-regexp",
		`^user\.(name|email)$`)
	git.Dir, git.Env = dir, proc.Select(env, []string{"HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"})
	output, _ := git.Output() // A user need not have git, or an identity.

	var text strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	for entry := range strings.SplitSeq(string(output), "\x00") {
		key, value, ok := strings.Cut(strings.TrimPrefix(entry, "user."), "\n")
		if ok {
			fmt.Fprintf(&text, "[user]\n\t%s = \"%s\"\n", key, escape.Replace(value))
		}
	}
	return text.String()
}
