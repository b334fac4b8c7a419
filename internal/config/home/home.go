// Package home locates the state root and owns the files at its top: the
// gateway's lock, its token and the webhook secret.
package home

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/uuid"

	"github.com/errand-run/errand/internal/sandbox"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/task"
)

// Variables that name the state root, in order of precedence.
const (
	EnvStateDir         = "ERRAND_STATE_DIR"
	EnvOpenClawStateDir = "OPENCLAW_STATE_DIR"
)

// Root is the absolute path of a state root.
type Root string

// Find returns the state root that the environment selects.
func Find() (Root, error) {
	if os.Getenv(sandbox.EnvInside) != "" && os.Getenv(EnvStateDir) == "" {
		// A gateway in the sandbox's private home would take tasks, and then vanish with it.
		return "", errors.New("a sandboxed task cannot reach errand's gateway; do the work in this task")
	}
	dir := cmp.Or(os.Getenv(EnvStateDir), os.Getenv(EnvOpenClawStateDir), "~/.errand")
	dir, err := Abs(dir)
	if err != nil {
		return "", fmt.Errorf("find the state root: %w; set %s", err, EnvStateDir)
	}
	if err := Root(dir).checkOwner(); err != nil {
		return "", err
	}
	return Root(dir), nil
}

// Abs makes a path absolute. It expands a leading ~, which reaches errand
// unexpanded from service files and quoted arguments.
func Abs(path string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		dir, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		path = dir + path[1:]
	}
	return filepath.Abs(path)
}

func (r Root) join(name string) string { return filepath.Join(string(r), name) }

// Config returns the path of errand.toml.
func (r Root) Config() string { return r.join("errand.toml") }

// EnvFile returns the path of errand.env.
func (r Root) EnvFile() string { return r.join("errand.env") }

// Ledger returns the path of the SQLite database.
func (r Root) Ledger() string { return r.join("state/errand.sqlite") }

// Backups returns the directory of the ledger's daily backups.
func (r Root) Backups() string { return r.join("backups") }

// Journal returns the directory with the latest jobs, queues and worktrees, for a restore.
func (r Root) Journal() string { return r.join("backups/journal") }

// Runs returns the directory that holds each task's files.
func (r Root) Runs() string { return r.join("runs") }

// Media returns the directory that holds each task's generated files.
func (r Root) Media() string { return r.join("media") }

// MadeBy returns the task whose generated file a path names, in this or another node's
// root, or "".
func MadeBy(path string) task.ID {
	above, id := filepath.Split(filepath.Dir(path))
	if filepath.IsAbs(path) && filepath.Base(above) == "media" && uuid.Validate(id) == nil {
		return task.ID(id)
	}
	return ""
}

// Sessions returns the directory that holds the ACP agents that are kept for follow-ups.
func (r Root) Sessions() string { return r.join("sessions") }

// Received returns the directory of the files that people have sent to coding agents.
func (r Root) Received() string { return r.join("received") }

// ReceivedBy returns the part of Received that is for one conversation. A key may hold any character.
func (r Root) ReceivedBy(sessionKey string) string {
	return filepath.Join(r.Received(), fmt.Sprintf("%.12x", sha256.Sum256([]byte(sessionKey))))
}

// Worktrees returns the directory of tasks' git checkouts.
func (r Root) Worktrees() string { return r.join("worktrees") }

// Jobs holds the secrets of cron jobs.
func (r Root) Jobs() string { return r.join("jobs") }

// NodeFile returns the path of the name and the private key that the root has in a fleet.
func (r Root) NodeFile() string { return r.join("node.json") }

// IsNode reports whether the root has been set up as a node of a fleet, whatever its config says now.
func (r Root) IsNode() bool {
	_, err := os.Stat(r.NodeFile())
	return err == nil
}

// Copies returns the directory of the files that were fetched from other nodes.
func (r Root) Copies() string { return r.join("copies") }

// Browser returns the directory of Chromium's profile.
func (r Root) Browser() string { return r.join("browser") }

// Resolve makes a path from the config absolute. A relative one is taken from the root.
func (r Root) Resolve(path string) (string, error) {
	if strings.HasPrefix(path, "~") || filepath.IsAbs(path) {
		return Abs(path)
	}
	return r.join(path), nil
}

// Workspace returns the directory that an agent works in. configured is its setting,
// which may be empty, and may be relative to the root.
func (r Root) Workspace(agentID, configured string) (string, error) {
	switch {
	case configured != "":
		return r.Resolve(configured)
	case agentID == "main":
		return r.join("workspace"), nil
	}
	return r.join("workspace-" + agentID), nil
}

// Log returns the path of the gateway's log.
func (r Root) Log() string { return r.join("gateway.log") }

// TokenFile returns the path of the API's bearer token.
func (r Root) TokenFile() string { return r.join("gateway.token") }

// WebhookSecretFile returns the path of the generated signing secret.
func (r Root) WebhookSecretFile() string { return r.join("webhook.secret") }

// Create makes the root and its directories, for the owner alone.
func (r Root) Create() error {
	for _, dir := range []string{filepath.Dir(r.Ledger()), r.Runs()} {
		if err := durable.MkdirAll(dir); err != nil {
			return fmt.Errorf("create the state root: %w; point %s at a directory that you can write to", err,
				EnvStateDir)
		}
	}
	return nil
}

// Token returns the API's bearer token.
func (r Root) Token() (string, error) { return readSecret(r.TokenFile()) }

// WebhookSecret returns the generated signing secret.
func (r Root) WebhookSecret() (string, error) { return readSecret(r.WebhookSecretFile()) }

// SetWebhookSecret replaces it. The caller must hold the gateway's lock.
func (r Root) SetWebhookSecret(value string) error {
	return durable.WriteFile(r.WebhookSecretFile(), []byte(value+"\n"))
}

// Secrets returns the token and the generated webhook secret, where they exist.
func (r Root) Secrets() []string {
	token, _ := r.Token()
	signing, _ := r.WebhookSecret()
	return []string{token, signing}
}

// Credentials are the secrets that errand generates for itself.
type Credentials struct {
	Token         string
	WebhookSecret string
}

// EnsureCredentials reads the credentials, generating those that are missing.
// The caller must hold the gateway's lock.
func (r Root) EnsureCredentials() (c Credentials, err error) {
	if c.Token, err = ensureSecret(r.TokenFile(), rand.Text()+rand.Text()); err != nil {
		return c, err
	}
	key := make([]byte, 32)
	_, _ = rand.Read(key) // It never fails.
	c.WebhookSecret, err = ensureSecret(r.WebhookSecretFile(), "whsec_"+base64.StdEncoding.EncodeToString(key))
	return c, err
}

func ensureSecret(path, fresh string) (string, error) {
	value, err := readSecret(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && value == "" {
		return fresh, durable.WriteFile(path, []byte(fresh+"\n"))
	}
	return value, err
}

func readSecret(path string) (string, error) {
	data, err := os.ReadFile(path)
	return strings.TrimSpace(string(data)), err
}
