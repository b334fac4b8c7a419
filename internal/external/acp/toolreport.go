package acp

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/aymanbagabas/go-udiff"
)

// toolInput holds the names that agents give to a tool's command and file. The
// protocol leaves them open.
type toolInput struct {
	Command       json.RawMessage `json:"command"` // a string or an argument list
	Cmd           string          `json:"cmd"`
	Path          string          `json:"path"`
	FilePathSnake string          `json:"file_path"`
	FilePathCamel string          `json:"filePath"`
	Cwd           string          `json:"cwd"`
	// Content is that of a file to write.
	Content string `json:"content"`
}

var (
	systemShell = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(/usr)?(/bin/)?(ba|z|da)?sh$`)
	})
	bareWord = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^[\w@%+=:,./-]+$`)
	})
)

// commandLine returns the command as a person would type it.
func (in toolInput) commandLine() string {
	argv, _ := decode[[]string](in.Command)
	if len(argv) == 0 {
		line, _ := decode[string](in.Command)
		return cmp.Or(line, in.Cmd)
	}
	if len(argv) == 3 && systemShell().MatchString(argv[0]) && (argv[1] == "-c" || argv[1] == "-lc") {
		return argv[2]
	}
	for i, arg := range argv {
		if !bareWord().MatchString(arg) {
			argv[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
	}
	return strings.Join(argv, " ")
}

// paths returns the files that the report names, sorted.
func (r *toolReport) paths(input toolInput) []string {
	paths := []string{input.Path, input.FilePathSnake, input.FilePathCamel, input.Cwd}
	for _, location := range r.Locations {
		paths = append(paths, location.Path)
	}
	contents, _ := decode[[]toolContent](r.Content)
	for _, content := range contents {
		paths = append(paths, content.Path)
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), isBlank)
}

// diff returns the edits in the report as a unified diff. Agents may give only the changed
// part of a file, and line numbers then count from the start of that part.
func (r *toolReport) diff() string {
	var all strings.Builder
	contents, _ := decode[[]toolContent](r.Content)
	for _, c := range contents {
		if c.Type != "diff" {
			continue
		}
		from, to, before := c.Path, c.Path, ""
		if c.OldText == nil {
			from = "/dev/null"
		} else {
			before = *c.OldText
		}
		if c.Meta.Kind == "delete" {
			to = "/dev/null"
		}
		all.WriteString(udiff.Unified(from, to, before, c.NewText))
	}
	return all.String()
}

// output returns what the tool produced: its text for display if there is any,
// or else its raw output.
func (r *toolReport) output() string {
	var texts []string
	contents, _ := decode[[]toolContent](r.Content)
	for _, content := range contents {
		if content.Content.Text != "" {
			texts = append(texts, content.Content.Text)
		}
	}
	rawText, _ := decode[string](r.RawOutput)
	return cmp.Or(strings.Join(texts, "\n"), rawText, string(r.RawOutput))
}

// exitCode returns a command's exit code, from any of the places where agents put it.
func (r *toolReport) exitCode() *int {
	raw, _ := decode[struct {
		Code     *int `json:"exit_code"` // Codex, for a command that only reads
		Metadata struct {
			Code *int `json:"exit"` // opencode
		} `json:"metadata"`
	}](r.RawOutput)
	return cmp.Or(r.Meta.TerminalExit.Code, raw.Code, raw.Metadata.Code)
}

// otherInput returns, as JSON, the part of a tool's input that a permission request does not
// show as a command or a path, such as the arguments of an MCP tool.
func otherInput(raw json.RawMessage, input toolInput) string {
	var members map[string]json.RawMessage
	if json.Unmarshal(raw, &members) != nil {
		return string(raw)
	}
	shown := []string{"path", "file_path", "filePath", "cwd"}
	if input.commandLine() != "" {
		shown = append(shown, "command", "cmd", "description", "timeout")
	}
	for _, name := range shown {
		delete(members, name)
	}
	if len(members) == 0 {
		return ""
	}
	var rest strings.Builder
	encoder := json.NewEncoder(&rest)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(members) // They were just read as JSON.
	return strings.TrimSpace(rest.String())
}
