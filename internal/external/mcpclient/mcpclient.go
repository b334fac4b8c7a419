// Package mcpclient gives built-in agents the tools of the user's MCP servers.
//
// A server is connected to when it is first needed. One that fails or hangs is dropped, and
// connected to again for the next call, so it costs one error. No call is ever sent twice.
package mcpclient

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"
)

// Settings say how to reach a server: by its Command or at its URL.
type Settings struct {
	Command []string
	// Env and Dir are the command's.
	Env []string
	Dir string

	URL, Token string

	// Timeout bounds each call of a tool, and the server's start.
	Timeout time.Duration
}

func (s Settings) startTimeout() time.Duration { return min(s.Timeout, maxStartTime) }

// Tool is one tool of one server.
type Tool struct {
	// Name has the server's name in it, and only the characters that every model's API takes.
	Name        string
	Description string
	Schema      json.RawMessage
	// ReadOnly is set if the server says that the tool changes nothing.
	ReadOnly bool

	// Server and OwnName are the names in the config and at the server.
	Server, OwnName string
}

// Result is what a tool has answered.
type Result struct {
	Text   string
	Failed bool
}

// Pool holds the connections to the servers. It follows changes of the settings.
type Pool struct {
	// Servers returns the settings by the servers' names.
	Servers func() map[string]Settings
	Log     *slog.Logger

	mu      sync.Mutex
	servers map[string]*server
}

// current returns the servers of the config as it is now, and closes those that it no longer has.
func (p *Pool) current() map[string]*server {
	wanted := p.Servers()
	p.mu.Lock()
	defer p.mu.Unlock()
	servers := map[string]*server{}
	for name, old := range p.servers {
		settings, stays := wanted[name]
		if stays && reflect.DeepEqual(settings, old.settings) {
			servers[name] = old
		} else {
			go old.close()
		}
	}
	for name, settings := range wanted {
		if servers[name] == nil {
			servers[name] = newServer(name, settings, p.Log)
		}
	}
	p.servers = servers
	return servers
}

// Tools returns the tools of all servers, in a stable order. For a server that cannot be reached
// they are those that it had last, and if it never had any, problems says why.
func (p *Pool) Tools(ctx context.Context) (tools []Tool, problems []error) {
	servers := p.current()
	names := slices.Sorted(maps.Keys(servers))
	lists, errs := make([][]Tool, len(names)), make([]error, len(names))
	var listing sync.WaitGroup
	for i, name := range names {
		listing.Go(func() { lists[i], errs[i] = servers[name].list(ctx) })
	}
	listing.Wait()
	return slices.Concat(lists...), slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

// Call calls a tool once. arguments is a JSON object.
func (p *Pool) Call(ctx context.Context, tool Tool, arguments json.RawMessage) (Result, error) {
	s := p.current()[tool.Server]
	if s == nil {
		return Result{Text: "The MCP server " + tool.Server + " is no longer in the config.", Failed: true}, nil
	}
	return s.call(ctx, tool.OwnName, arguments)
}

// Close ends all connections, and the servers that were started for them.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	var closing sync.WaitGroup
	for _, s := range p.servers {
		closing.Go(s.close)
	}
	closing.Wait()
}
