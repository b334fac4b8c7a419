package web

import (
	"bytes"
	"context"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/a-h/templ"

	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/internal/worktree"
	"github.com/errand-run/errand/internal/worktree/patch"
	"github.com/errand-run/errand/task"
)

const (
	filesPerPage = 300
	// A file's lines go to the browser in pieces, each when the reader comes near it.
	pieceLines, pieceBytes = 100, 16 << 10
	// So much comes with the page itself.
	firstLines, firstBytes = 200, 24 << 10
	// A file with more than this starts folded.
	hugeLines, hugeBytes = 2000, 256 << 10
	// lineBytes is how much of one line is shown.
	lineBytes = 4 << 10
)

// diffView is one page of a change's files.
type diffView struct {
	worktree.Reading
	files             []fileView
	added, removed    int
	firstURL, nextURL string
}

type fileView struct {
	patch.File
	// fold says why the file starts folded, if it does.
	fold   string
	pieces []piece
}

// piece is a run of a file's lines.
type piece struct {
	lines []patch.Line
	bytes int
	// address is where the browser reads it. It is empty for one that comes with the page.
	address string
}

func layOutDiff(reading worktree.Reading, skipped int) diffView {
	view := diffView{Reading: reading}
	for _, f := range reading.Files {
		view.added, view.removed = view.added+f.Additions, view.removed+f.Deletions
	}
	if skipped < 0 || skipped >= len(reading.Files) {
		skipped = 0
	}
	view.firstURL = when(skipped > 0, diffURL(reading.Key))
	view.nextURL = when(skipped+filesPerPage < len(reading.Files),
		diffURL(reading.Key)+"?skip="+strconv.Itoa(skipped+filesPerPage))
	linesLeft, bytesLeft := firstLines, firstBytes
	for _, f := range firstOf(reading.Files[skipped:], filesPerPage) {
		file := fileView{File: f, fold: foldOf(f), pieces: piecesOf(f.Lines)}
		for i := range file.pieces {
			p := &file.pieces[i]
			if file.fold == "" {
				linesLeft, bytesLeft = linesLeft-len(p.lines), bytesLeft-p.bytes
			}
			if file.fold != "" || linesLeft < 0 || bytesLeft < 0 {
				p.address = diffURL(reading.Key) + withQuery("/lines", url.Values{
					"reading": {reading.ID}, "file": {f.Key}, "piece": {strconv.Itoa(i)},
					"comments": {when(reading.HasAgent, "1")},
				})
			}
		}
		view.files = append(view.files, file)
	}
	return view
}

func foldOf(f patch.File) string {
	size := 0
	for _, line := range f.Lines {
		size += len(line.Text)
	}
	switch {
	case len(f.Lines) == 0:
		return ""
	case f.Generated:
		return "Generated"
	case f.Kind == task.FileDeleted:
		return "Deleted"
	case len(f.Lines) > hugeLines || size > hugeBytes:
		return "Large"
	}
	return ""
}

// piecesOf splits a file's lines. Each piece is coloured by itself, so one ends where a hunk or a top-level
// declaration seems to begin, if that is in its second half, and not in the middle of a string or a comment.
func piecesOf(lines []patch.Line) (pieces []piece) {
	for len(lines) > 0 {
		end, size, atBreak := 0, 0, piece{}
		for ; end < len(lines) && end < pieceLines && size < pieceBytes; end++ {
			if end >= pieceLines/2 && beginsAfresh(lines[end-1], lines[end]) {
				atBreak = piece{lines: lines[:end], bytes: size}
			}
			size += min(len(lines[end].Text), lineBytes)
		}
		next := piece{lines: lines[:end], bytes: size}
		if end < len(lines) && atBreak.lines != nil {
			next = atBreak
		}
		pieces, lines = append(pieces, next), lines[len(next.lines):]
	}
	return pieces
}

func beginsAfresh(previous, line patch.Line) bool {
	isUnindented := line.Text != "" && !unicode.IsSpace(rune(line.Text[0]))
	return line.Kind == patch.Hunk || isUnindented && strings.TrimSpace(previous.Text) == ""
}

// serveLines sends one piece of a file, as it was in the reading that the page shows.
func (u *UI) serveLines(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	f, err := u.Service.ReadChangedFile(r.Context(), r.PathValue("id"), query.Get("reading"), query.Get("file"))
	if err != nil {
		refuse(w, err)
		return
	}
	pieces := piecesOf(f.Lines)
	i, err := strconv.Atoi(query.Get("piece"))
	if err != nil || i < 0 || i >= len(pieces) {
		refuse(w, refusal(http.StatusNotFound, "the file has no such lines; reload the page"))
		return
	}
	var text bytes.Buffer
	if err := diffLines(f, pieces[i].lines, query.Has("comments")).Render(r.Context(), &text); err != nil {
		refuse(w, err)
		return
	}
	writeText(w, r, http.StatusOK, "text/html", text.Bytes())
}

// tabStop returns the index of the line that Tab reaches in a piece. The arrow keys reach the others.
func tabStop(lines []patch.Line) int {
	return slices.IndexFunc(lines, func(line patch.Line) bool { return line.Kind != patch.Hunk })
}

// isAllCRLF reports whether every line ends so. That is then said once, and not marked on each line.
func isAllCRLF(f patch.File) (is bool) {
	for _, line := range f.Lines {
		if line.Kind == patch.Hunk || line.Unended {
			continue
		}
		is = strings.HasSuffix(line.Text, "\r")
		if !is {
			break
		}
	}
	return is
}

func lineNumber(n int) string { return when(n > 0, strconv.Itoa(n)) }

func commentLabel(line patch.Line) string {
	if line.Kind == patch.Removed {
		return "Comment on removed line " + strconv.Itoa(line.Old)
	}
	return "Comment on " + when(line.Kind == patch.Added, "added ") + "line " + strconv.Itoa(line.New)
}

// isHidden reports whether a character would not be seen, or would change how its neighbours are.
func isHidden(r rune) bool {
	return r != '\t' && (r < ' ' || r > '~' &&
		unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp, unicode.Other_Default_Ignorable_Code_Point))
}

// exact renders a file's text or name with nothing removed: what is hidden or is not UTF-8 shows as its number.
func exact(text string) templ.Component {
	return templ.ComponentFunc(func(_ context.Context, w io.Writer) error {
		var out strings.Builder
		written, at := 0, 0
		for at < min(len(text), lineBytes) {
			r, size := utf8.DecodeRuneInString(text[at:])
			name := ""
			if r == utf8.RuneError && size == 1 {
				name = fmt.Sprintf(`\x%02X`, text[at])
			} else if isHidden(r) {
				name = fmt.Sprintf("U+%04X", r)
			}
			if name != "" {
				out.WriteString(html.EscapeString(text[written:at]) + "<mark>" + name + "</mark>")
				written = at + size
			}
			at += size
		}
		out.WriteString(html.EscapeString(text[written:at]))
		if at < len(text) {
			out.WriteString("<mark>… " + comma(len(text)-at) + " more bytes are not shown</mark>")
		}
		_, err := io.WriteString(w, out.String())
		return err
	})
}

// notesOf says in words what has happened to a file, apart from its lines.
func notesOf(f fileView) (notes []string) {
	if f.fold != "" && f.fold != "Deleted" {
		notes = append(notes, f.fold)
	}
	switch {
	case f.Kind == task.FileAdded:
		notes = append(notes, "New "+modeName(f.NewMode))
	case f.Kind == task.FileDeleted:
		notes = append(notes, "Deleted")
	case f.OldMode != f.NewMode:
		notes = append(notes, "Changed from "+modeName(f.OldMode)+" to "+modeName(f.NewMode))
	case f.NewMode == patch.ModeLink || f.NewMode == patch.ModeSubmodule:
		notes = append(notes, capital(modeName(f.NewMode)))
	}
	if isAllCRLF(f.File) {
		notes = append(notes, "CRLF")
	}
	return notes
}

func modeName(mode os.FileMode) string {
	switch mode {
	case patch.ModeExecutable:
		return "executable file"
	case patch.ModeLink:
		return "symbolic link"
	case patch.ModeSubmodule:
		return "submodule"
	}
	return "file"
}

// whyNoLines is for a file that has none to show.
func whyNoLines(f patch.File, work string) string {
	switch {
	case f.TooLarge:
		return "Too large to show here. errand tasks diff " + task.ID(work).Short() + " prints it."
	case f.Binary:
		return "Binary file, not shown."
	case f.Kind == task.FileAdded || f.Kind == task.FileDeleted:
		return "The file is empty."
	}
	return "Its content is unchanged."
}

// splitPath returns a path's last name and its directory, for the list of files.
func splitPath(path string) (name, dir string) {
	slash := strings.LastIndexByte(path, '/')
	return path[slash+1:], plain.Fit(path[:max(slash, 0)], 80)
}
