package patch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/util/plain"
)

// Comment is what a person has to say of one line, and has not sent yet.
type Comment struct {
	ID   string `json:"id"`
	Path string `json:"path"`
	// FileKey is the Key of the file that was read. The comment belongs under a line only where that is the same.
	FileKey string `json:"fileKey"`
	// Revision is that of the change that was read.
	Revision string `json:"revision,omitempty"`
	// Line is the number after the change or, if the change removes the line, before it.
	Line    int    `json:"line"`
	Removed bool   `json:"removed,omitempty"`
	Quote   string `json:"quote"`
	Text    string `json:"text"`
}

// Place names a comment's file and line.
func (c Comment) Place() string {
	if c.Removed {
		return fmt.Sprintf("%s, removed line %d", plain.Line(c.Path), c.Line)
	}
	return fmt.Sprintf("%s, line %d", plain.Line(c.Path), c.Line)
}

// IsOn reports whether the comment's file is, just as it was read, among a change's files.
func (c Comment) IsOn(files []File) bool {
	return slices.ContainsFunc(files, func(f File) bool { return f.Key == c.FileKey })
}

// Sort puts comments in the order of their files and lines.
func Sort(comments []Comment) {
	slices.SortStableFunc(comments, func(a, b Comment) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Line, b.Line))
	})
}

// Message returns the comments as one reply to the agent, whose change now has these files.
func Message(comments []Comment, files []File) string {
	var text strings.Builder
	fmt.Fprintf(&text, "I have read your change, and have %s. Each names a line, and quotes it after \">\". "+
		"Please deal with each one.\n", plain.Count(len(comments), "comment", "comments"))
	for i, c := range comments {
		fmt.Fprintf(&text, "\n%d. %s", i+1, c.Place())
		if !c.IsOn(files) {
			text.WriteString(" (in an earlier state of the change, so go by the quoted text)")
		}
		fmt.Fprintf(&text, ":\n> %s\n\n%s\n", c.Quote, c.Text)
	}
	return text.String()
}
