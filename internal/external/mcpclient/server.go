package mcpclient

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand-run/errand/internal/util/plain"
)

const (
	// maxStartTime is long because a server that npx starts may first be downloaded.
	maxStartTime = 30 * time.Second
	// listAgainAfter is how long a list of tools is good for.
	listAgainAfter = 5 * time.Minute
	// retryWait is how long turns wait for a server that failed last time. The try goes on without them.
	retryWait = 3 * time.Second

	maxTools       = 100
	maxToolName    = 64
	maxDescription = 2 << 10
	maxSchema      = 32 << 10
)

// server is one MCP server, which may be connected.
type server struct {
	name     string
	settings Settings
	log      *slog.Logger
	// life ends when the server is closed.
	life context.Context
	end  context.CancelFunc

	mu   sync.Mutex
	conn *connection

	// listMu guards the rest, and is never held while the server is waited for.
	listMu   sync.Mutex
	tools    []Tool
	listErr  error
	listedAt time.Time
	// listing is set while the tools are fetched. It ends when turns are to wait no longer.
	listing context.Context
}

func newServer(name string, settings Settings, log *slog.Logger) *server {
	s := &server{name: name, settings: settings, log: log}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// connected returns the connection, which it makes if there is none. The caller holds the lock.
func (s *server) connected(ctx context.Context) (*connection, error) {
	if s.conn != nil && s.conn.isAlive() {
		return s.conn, nil
	}
	conn, err := connect(ctx, s.settings)
	if err != nil {
		return nil, fmt.Errorf("the MCP server %s cannot be reached: %w", s.name, err)
	}
	s.conn = conn
	return conn, nil
}

func (s *server) close() {
	s.end()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn != nil {
		s.conn.close()
	}
}

func (s *server) list(ctx context.Context) ([]Tool, error) {
	listing := s.refresh()
	if listing != nil {
		select {
		case <-listing.Done():
		case <-ctx.Done():
		}
	}
	s.listMu.Lock()
	defer s.listMu.Unlock()
	if s.tools != nil {
		return s.tools, nil
	}
	return nil, s.listErr
}

// refresh starts to fetch the tools if the list is old or the last try failed. It returns what to
// wait for, or nil.
func (s *server) refresh() context.Context {
	s.listMu.Lock()
	defer s.listMu.Unlock()
	if s.listing != nil || s.listErr == nil && time.Since(s.listedAt) < listAgainAfter {
		return s.listing
	}
	wait := 2 * maxStartTime // To connect, and then to list.
	if s.listErr != nil {
		wait = retryWait
	}
	listing, done := context.WithTimeout(s.life, wait)
	s.listing = listing
	go func() {
		defer done()
		tools, err := s.fetchTools(s.life)
		s.listMu.Lock()
		defer s.listMu.Unlock()
		if err == nil {
			s.tools = tools
		} else if s.listErr == nil && s.life.Err() == nil {
			s.log.Warn("cannot list an MCP server's tools", "server", s.name, "error", err)
		}
		s.listing, s.listedAt, s.listErr = nil, time.Now(), err
	}()
	return listing
}

func (s *server) fetchTools(ctx context.Context) (tools []Tool, err error) {
	s.mu.Lock()
	conn, err := s.connected(ctx)
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.settings.startTimeout())
	defer cancel()
	for offered, err := range conn.session.Tools(ctx, nil) {
		if err != nil {
			conn.close()
			return nil, fmt.Errorf("the MCP server %s does not list its tools: %w", s.name, err)
		}
		if len(tools) == maxTools {
			s.log.Warn("an MCP server has too many tools; the rest are left out", "server", s.name, "limit", maxTools)
			break
		}
		tools = append(tools, s.toolOf(offered))
	}
	return tools, nil
}

func (s *server) toolOf(offered *mcp.Tool) Tool {
	schema, _ := json.Marshal(offered.InputSchema) // It was read from JSON.
	if len(schema) > maxSchema || !strings.Contains(string(schema), `"properties"`) {
		// Some providers refuse a schema with no list of properties, and with it the whole request.
		schema = json.RawMessage(`{"type":"object","properties":{}}`)
	}
	return Tool{
		Name:        modelName(s.name, offered.Name),
		Description: plain.Cut(offered.Description, maxDescription),
		Schema:      schema,
		ReadOnly:    offered.Annotations != nil && offered.Annotations.ReadOnlyHint,
		Server:      s.name,
		OwnName:     offered.Name,
	}
}

var notInAName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[^A-Za-z0-9_-]`) })

// modelName returns the name under which a model sees a tool. One that had to be changed ends in a
// hash, so that two tools cannot get the same.
func modelName(server, tool string) string {
	whole := server + "__" + tool
	name := notInAName().ReplaceAllString(whole, "_")
	if name == whole && len(name) <= maxToolName {
		return name
	}
	hash := fmt.Sprintf("_%.4x", sha256.Sum256([]byte(whole)))
	return name[:min(len(name), maxToolName-len(hash))] + hash
}

func (s *server) call(ctx context.Context, tool string, arguments json.RawMessage) (Result, error) {
	s.mu.Lock()
	conn, err := s.connected(ctx)
	s.mu.Unlock()
	if err != nil {
		return Result{}, fmt.Errorf("%w; the tool was not called", err)
	}
	limited, cancel := context.WithTimeout(ctx, s.settings.Timeout)
	defer cancel()
	// A server that has stopped reading would hold up the request itself, which no context interrupts.
	defer context.AfterFunc(limited, func() {
		if ctx.Err() == nil {
			conn.close()
		}
	})()

	answer, err := conn.session.CallTool(limited, &mcp.CallToolParams{Name: tool, Arguments: arguments})
	refusal, refused := errors.AsType[*jsonrpc.Error](err)
	switch {
	case err == nil:
		return resultOf(answer), nil
	case ctx.Err() != nil:
		return Result{}, ctx.Err()
	case limited.Err() != nil:
		conn.close()
		err = fmt.Errorf("it gave no answer within %s", plain.Duration(s.settings.Timeout))
	case refused && refusal.Code <= jsonrpc.CodeInvalidRequest:
		return Result{Text: refusal.Message, Failed: true}, nil // One of the protocol's own errors.
	default:
		conn.close()
		err = conn.explain(err)
	}
	return Result{}, fmt.Errorf("the MCP server %s failed: %w. It is unknown whether the call took effect, "+
		"so check before you repeat it", s.name, err)
}

func resultOf(answer *mcp.CallToolResult) Result {
	var parts []string
	for _, content := range answer.Content {
		switch c := content.(type) {
		case *mcp.TextContent:
			parts = append(parts, c.Text)
		case *mcp.ResourceLink:
			parts = append(parts, "[a link to "+c.URI+"]")
		case *mcp.EmbeddedResource:
			if c.Resource != nil {
				parts = append(parts, "["+c.Resource.URI+"]\n"+c.Resource.Text)
			}
		default:
			parts = append(parts, "[an image or a sound, which is not passed on]")
		}
	}
	if len(parts) == 0 && answer.StructuredContent != nil {
		structured, _ := json.Marshal(answer.StructuredContent) // It was read from JSON.
		parts = append(parts, string(structured))
	}
	if len(parts) == 0 {
		parts = append(parts, "[the tool returned nothing]")
	}
	return Result{Text: strings.Join(parts, "\n"), Failed: answer.IsError}
}
