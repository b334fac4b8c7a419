package web

import (
	"cmp"
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/errand-run/errand/task"
)

// attachmentsOf returns the files at the paths that message number seq of a session names. Besides those that
// tasks have generated, a conversation's files in its agent's workspace have an address.
func (u *UI) attachmentsOf(in task.Session, seq int64, paths []string) []file {
	files := u.filesAt(paths)
	for i, path := range paths {
		if files[i].address == "" && in.Kind == task.SessionChat {
			files[i].address = fmt.Sprintf("%s/files/%d/%d", sessionURL(in.Key), seq, i)
			files[i].kind, _, _ = strings.Cut(mediaType(path), "/")
		}
	}
	return files
}

func (u *UI) serveAttachment(w http.ResponseWriter, r *http.Request) {
	seq, seqErr := strconv.ParseInt(r.PathValue("seq"), 10, 64)
	index, indexErr := strconv.Atoi(r.PathValue("index"))
	if seqErr != nil || indexErr != nil {
		refuse(w, refusal(http.StatusNotFound, "there is no such file"))
		return
	}
	f, err := u.Service.OpenAttachment(r.Context(), r.PathValue("key"), seq, index)
	if err != nil {
		refuse(w, err)
		return
	}
	defer f.Close()
	name := filepath.Base(f.Name())
	// A picture that is marked as a download still shows in a page, and is saved under its own name.
	setSandboxHeaders(w, cmp.Or(mediaType(name), "application/octet-stream"), name)
	http.ServeContent(w, r, "", time.Time{}, f)
}
