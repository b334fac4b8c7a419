// Package config reads errand.toml and errand.env.
package config

import (
	"os"
	"time"

	"github.com/errand-run/errand/internal/util/secret"
	"github.com/errand-run/errand/task"
)

// DefaultListen is the gateway's address unless another is configured.
const DefaultListen = "127.0.0.1:7717"

// Config is the content of errand.toml, with defaults for what it leaves out. The comments
// on its sections' fields are written for users: docs/reference/config.md is made from them.
type Config struct {
	// Worktree is Tasks.Worktree, for a file that has it at the top.
	Worktree bool `toml:"worktree"`

	Gateway Gateway             `toml:"gateway"`
	Tasks   Tasks               `toml:"tasks"`
	ACP     map[string]ACPAgent `toml:"acp"`
	Notify  Notify              `toml:"notify"`
	Webhook Webhook             `toml:"webhook"`
	Cron    Cron                `toml:"cron"`
	Browser Browser             `toml:"browser"`
	Sandbox Sandbox             `toml:"sandbox"`

	Providers map[string]Provider  `toml:"providers"`
	Agents    map[string]Agent     `toml:"agents"`
	Channels  map[string]Channel   `toml:"channels"`
	Fal       map[string]FalModel  `toml:"fal"`
	MCP       map[string]MCPServer `toml:"mcp"`
	Projects  map[string]Project   `toml:"projects"`

	// envFile holds the variables of errand.env.
	envFile  map[string]string
	accounts []Account
	// path is that of errand.toml, for errors.
	path string
}

// Gateway is the [gateway] section.
type Gateway struct {
	// Listen is the host and port. If the default is taken, or the port is 0, a free port is used.
	Listen string `toml:"listen"`
	// MaxRunning is how many tasks work at once, up to 10,000.
	MaxRunning int `toml:"max_running"`
	// Database is the URL of a PostgreSQL database, which makes the gateway a node of a
	// fleet. Without it errand uses SQLite.
	Database string `toml:"database"`
	// DatabaseEnv names a variable that holds that URL, to keep its password out of the file.
	DatabaseEnv string `toml:"database_env"`
	// Node is this gateway's name in a fleet. By default one is made from the host's name.
	Node string `toml:"node"`
	// Labels are what --on can place work here by, besides the name.
	Labels []string `toml:"labels"`
	// TLSCert is a PEM file with the certificate and its chain. A relative path is taken
	// from the state root.
	TLSCert string `toml:"tls_cert"`
	// TLSKey is a PEM file with the certificate's key.
	TLSKey string `toml:"tls_key"`
	// BehindProxy allows an address that other machines can reach without TLSCert, because
	// a proxy or a private network encrypts the traffic.
	BehindProxy bool `toml:"behind_proxy"`
}

// Tasks is the [tasks] section.
type Tasks struct {
	// LostAfter is how long a task's process or machine must be gone before the task is lost.
	LostAfter Duration `toml:"lost_after"`
	// SweepEvery is how often lost work is marked and old records are deleted.
	SweepEvery Duration `toml:"sweep_every"`
	// Retention is how long an ended task or flow is kept.
	Retention Duration `toml:"retention"`
	// LostRetention is how long a lost task is kept.
	LostRetention Duration `toml:"lost_retention"`
	// ApprovalTimeout is how long a permission request waits before it is denied.
	ApprovalTimeout Duration `toml:"approval_timeout"`
	// SessionIdle is how long a coding agent with a --session is kept running for a follow-up.
	SessionIdle Duration `toml:"session_idle"`
	// Worktree gives each coding agent that may write in a git repository a checkout of its own.
	Worktree bool `toml:"worktree"`
	// LimitWait is how long, in all, a coding agent's task waits for usage limits before it fails.
	LimitWait Duration `toml:"limit_wait"`
	// MediaLimit caps each generated file.
	MediaLimit Size `toml:"media_limit"`
	// LogLimit caps the stored output of each attempt, and likewise its transcript.
	LogLimit Size `toml:"log_limit"`
	// LogCopyLimit caps the copy of that output which a fleet keeps in its database.
	LogCopyLimit Size `toml:"log_copy_limit"`
	// PassEnv names variables, from errand.env or the gateway, for all work that no shell
	// started, such as cron jobs and a built-in agent's commands.
	PassEnv []string `toml:"pass_env"`
}

// ACPAgent is an [acp.NAME] section: a coding agent, for --acp NAME.
type ACPAgent struct {
	// Command is the program and its arguments.
	Command []string `toml:"command"`
	// PassEnv names variables to give it from errand.env or the gateway, if the caller lacks them.
	PassEnv []string `toml:"pass_env"`
}

// Notify is the [notify] section: where tasks from the command line report by default.
type Notify struct {
	// Command is a program and its arguments. It gets the notice as one more.
	Command []string `toml:"command"`
	// PassEnv names variables to give that program, from errand.env or the gateway.
	PassEnv []string `toml:"pass_env"`
	// Channel is a chat service to post to instead.
	Channel string `toml:"channel"`
	// To is the chat, channel or person there.
	To ChatID `toml:"to"`
	// ThreadID is a thread or topic in that chat.
	ThreadID ChatID `toml:"thread_id"`
	// Account is the bot to post as, if the channel has several.
	Account string `toml:"account"`
}

// Cron is the [cron] section.
type Cron struct {
	// MaxRunning bounds the runs of jobs and their flows' steps, which use none of the gateway's slots.
	MaxRunning int `toml:"max_running"`
}

// Webhook is the [webhook] section.
type Webhook struct {
	// SecretEnv names the variable with the secret that signs webhooks, in place of
	// webhook.secret. Its value is "whsec_" and then 24 to 64 bytes in base64.
	SecretEnv string `toml:"secret_env"`
}

// Default returns the settings in force when there is no file.
func Default() *Config {
	return &Config{
		Gateway: Gateway{MaxRunning: 8},
		Cron:    Cron{MaxRunning: 8},
		Tasks: Tasks{
			LostAfter:       Duration{5 * time.Minute},
			SweepEvery:      Duration{time.Minute},
			Retention:       Duration{7 * 24 * time.Hour},
			LostRetention:   Duration{24 * time.Hour},
			ApprovalTimeout: Duration{time.Hour},
			LimitWait:       Duration{6 * time.Hour},
			SessionIdle:     Duration{30 * time.Minute},
			MediaLimit:      Size{100 << 20},
			LogLimit:        Size{64 << 20},
			LogCopyLimit:    Size{4 << 20},
		},
	}
}

// WorktreeByDefault reports whether coding agents get worktrees unasked.
func (c *Config) WorktreeByDefault() bool { return c.Worktree || c.Tasks.Worktree }

// Retention returns how long ended records are kept.
func (c *Config) Retention() task.Retention {
	return task.Retention{Ended: c.Tasks.Retention.Duration, Lost: c.Tasks.LostRetention.Duration}
}

// Getenv returns a variable from errand.env or else from the environment. The
// file comes first because it can be edited while the gateway runs.
func (c *Config) Getenv(name string) string { return c.GetenvOr(name, os.Getenv) }

// GetenvOr is Getenv for another process's environment.
func (c *Config) GetenvOr(name string, getenv func(string) string) string {
	if value, ok := c.envFile[name]; ok {
		return value
	}
	return getenv(name)
}

// secretNames returns the variables that *_env keys name.
func (c *Config) secretNames() []string {
	names := []string{"ERRAND_TOKEN", c.Webhook.SecretEnv, c.Gateway.DatabaseEnv}
	for _, p := range c.Providers {
		names = append(names, p.APIKeyEnv)
	}
	for _, server := range c.MCP {
		names = append(names, server.TokenEnv)
	}
	for _, a := range c.accounts {
		names = append(names, a.TokenEnv, a.AppTokenEnv)
	}
	return names
}

// Secrets returns the values of the variables that *_env keys name, the other secrets
// in errand.env, and the database's password.
func (c *Config) Secrets() []string {
	names := c.secretNames()
	values := make([]string, len(names))
	for i, name := range names {
		values[i] = c.Getenv(name)
	}
	for name, value := range c.envFile {
		values = append(values, secret.InEnv([]string{name + "=" + value})...)
	}
	return append(values, c.databasePassword())
}
