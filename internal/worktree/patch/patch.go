// Package patch turns git's patch into files and numbered lines for a person to read, and comments on those lines
// into a message for an agent.
package patch

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"github.com/errand-run/errand/task"
)

// How much of a patch is kept as lines. A file that would pass a limit is listed without its lines.
const (
	maxFileBytes, maxFileLines   = 2 << 20, 50_000
	maxTotalBytes, maxTotalLines = 16 << 20, 200_000
)

// The modes that git gives to what is not an ordinary file.
const (
	ModeExecutable os.FileMode = 0o100755
	ModeLink       os.FileMode = 0o120000
	ModeSubmodule  os.FileMode = 0o160000
)

// File is one file of a change.
type File struct {
	task.FileChange
	// Key stands for the path with its content before and after. Where two changes have the same key, a line's
	// number means the same text in both.
	Key string
	// OldMode is zero for a new file, and NewMode for a deleted one. Both are for a rename with no other change.
	OldMode, NewMode os.FileMode
	Lines            []Line
	// Generated says that a program seems to have written it.
	Generated bool
	// TooLarge says that its lines were left out.
	TooLarge bool
}

// Kind says what a line is.
type Kind string

// The kinds of line.
const (
	Hunk    Kind = "hunk" // the heading of a run of lines
	Kept    Kind = "kept"
	Added   Kind = "added"
	Removed Kind = "removed"
)

// Line is a line of a file's change.
type Line struct {
	Kind Kind
	// Old and New are its numbers before and after the change, or zero where it has none.
	Old, New int
	// Text lacks the final line feed. It may hold any bytes.
	Text string
	// Unended says that the file stops after it, with no line feed.
	Unended bool
}

// Parse gives each of the changed files its lines from a patch, which must have whole object ids.
// marked are the paths of the files that say themselves that they are generated.
func Parse(text string, changed []task.FileChange, marked []string) []File {
	sections := sectionsByPath(text)
	files := make([]File, len(changed))
	for i, change := range changed {
		f := File{FileChange: change, TooLarge: len(sections[change.Path]) == 0}
		f.Generated = hasGeneratedName(f.Path) || slices.Contains(marked, f.Path)
		key := f.Path
		// A file that became a link, or the reverse, is deleted in one section and added in another.
		for _, section := range sections[change.Path] {
			f.take(section)
			key += "\x00" + section.OldOIDPrefix + "\x00" + section.NewOIDPrefix
		}
		sum := sha256.Sum256([]byte(key))
		f.Key = hex.EncodeToString(sum[:6])
		files[i] = f
	}
	return files
}

// sectionsByPath parses those files of a patch that are within the limits.
func sectionsByPath(text string) map[string][]*gitdiff.File {
	const start = "\ndiff --git " // A file's own lines all have a prefix, so none can look like this.
	sections := map[string][]*gitdiff.File{}
	bytesLeft, linesLeft := maxTotalBytes, maxTotalLines
	for text != "" {
		end := strings.Index(text, start) + 1
		if end == 0 {
			end = len(text)
		}
		section := text[:end]
		text = text[end:]
		lines := strings.Count(section, "\n")
		if len(section) > min(maxFileBytes, bytesLeft) || lines > min(maxFileLines, linesLeft) {
			continue
		}
		parsed, _, err := gitdiff.Parse(strings.NewReader(section))
		if err != nil || len(parsed) != 1 {
			continue // The patch was cut short here.
		}
		bytesLeft, linesLeft = bytesLeft-len(section), linesLeft-lines
		name := parsed[0].NewName
		if parsed[0].IsDelete {
			name = parsed[0].OldName
		}
		sections[name] = append(sections[name], parsed[0])
	}
	return sections
}

func (f *File) take(section *gitdiff.File) {
	if !section.IsNew {
		f.OldMode = section.OldMode
	}
	if !section.IsDelete {
		f.NewMode = section.NewMode
		if f.NewMode == 0 { // A patch gives one mode for both if they are the same.
			f.NewMode = section.OldMode
		}
	}
	// git calls a text file binary if it is too large to compare.
	f.TooLarge = f.TooLarge || section.IsBinary && !f.Binary
	for _, hunk := range section.TextFragments {
		f.Lines = append(f.Lines, Line{Kind: Hunk, Text: strings.TrimSpace(hunk.Header())})
		before, after := int(hunk.OldPosition), int(hunk.NewPosition)
		for _, parsed := range hunk.Lines {
			line := Line{Kind: Kept, Text: strings.TrimSuffix(parsed.Line, "\n"), Unended: parsed.NoEOL()}
			if parsed.Old() {
				line.Old = before
				before++
			} else {
				line.Kind = Added
			}
			if parsed.New() {
				line.New = after
				after++
			} else {
				line.Kind = Removed
			}
			f.Lines = append(f.Lines, line)
		}
	}
}

// Masked returns the file with its lines as mask leaves them.
func (f File) Masked(mask func([]string) []string) File {
	texts := make([]string, len(f.Lines))
	for i, line := range f.Lines {
		texts[i] = line.Text
	}
	f.Lines = slices.Clone(f.Lines)
	for i, text := range mask(texts) {
		f.Lines[i].Text = text
	}
	return f
}

// GeneratedMark is an extended regular expression for the comment by which a file says that it is generated.
const GeneratedMark = `^(//|#|--|/\*+| \*|<!--) *(Code generated .*DO NOT EDIT|@generated)`

func hasGeneratedName(name string) bool {
	isLockFile := slices.Contains([]string{
		"go.sum", "go.work.sum", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "packages.lock.json",
	}, path.Base(name))
	hasEnding := slices.ContainsFunc([]string{
		".lock", ".lockfile", ".min.js", ".min.css", ".js.map", ".css.map", ".pb.go", "_pb2.py",
	}, func(ending string) bool { return strings.HasSuffix(name, ending) })
	return isLockFile || hasEnding || strings.HasPrefix(name, "vendor/") || strings.Contains("/"+name, "/node_modules/")
}
