package web

import (
	"io"
	"mime"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/util/plain"
)

// mediaType returns the type of a file that a browser can show and cannot run, or "".
func mediaType(name string) string {
	ext := strings.TrimPrefix(filepath.Ext(name), ".")
	switch ext {
	case "png", "gif", "webp", "bmp", "avif":
		return "image/" + ext
	case "jpg":
		return "image/jpeg"
	case "mp4", "webm":
		return "video/" + ext
	case "mov":
		return "video/quicktime"
	case "wav", "ogg", "flac", "aiff":
		return "audio/" + ext
	case "mp3":
		return "audio/mpeg"
	case "m4a":
		return "audio/mp4"
	}
	return ""
}

// file is something that a task has made.
type file struct {
	name string
	// address is empty for a file that errand did not generate, and so does not serve.
	address string
	// kind is "image", "video", "audio" or "".
	kind string
}

func (u *UI) filesAt(paths []string) (files []file) {
	for _, path := range paths {
		name := filepath.Base(path)
		f := file{name: plain.Fit(name, 120)}
		id := u.Service.MadeBy(path)
		if id != "" {
			f.address = taskURL(id) + "/files/" + url.PathEscape(name)
			f.kind, _, _ = strings.Cut(mediaType(name), "/")
		}
		files = append(files, f)
	}
	return files
}

// setSandboxHeaders keeps a browser from running what follows. With a name, it is a download.
func setSandboxHeaders(w http.ResponseWriter, kind, name string) {
	w.Header().Set("Content-Security-Policy", sandboxPolicy)
	w.Header().Set("Content-Type", kind)
	if name != "" {
		w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	}
}

func (u *UI) serveMedia(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	f, err := u.Service.OpenMedia(r.Context(), r.PathValue("id"), name)
	if err != nil {
		refuse(w, err)
		return
	}
	defer f.Close()
	kind := mediaType(name)
	if kind != "" {
		setSandboxHeaders(w, kind, "")
	} else {
		setSandboxHeaders(w, "application/octet-stream", name)
	}
	http.ServeContent(w, r, "", time.Time{}, f)
}

func (u *UI) serveInput(w http.ResponseWriter, r *http.Request) {
	input, err := u.Service.Input(r.Context(), r.PathValue("id"))
	if err != nil {
		refuse(w, err)
		return
	}
	setSandboxHeaders(w, "text/plain; charset=utf-8", "")
	_, _ = io.WriteString(w, input)
}

// serveLog sends a whole log, or a whole transcript, as a download.
func (u *UI) serveLog(w http.ResponseWriter, r *http.Request) {
	t, err := u.Service.Task(r.Context(), r.PathValue("id"))
	query, name, begun := api.LogQuery{Transcript: r.URL.Query().Has("transcript")}, t.ID.Short()+".log", false
	if query.Transcript {
		name = t.ID.Short() + ".jsonl"
	}
	if err == nil {
		err = u.Service.Logs(r.Context(), string(t.ID), query, func(chunk api.LogChunk) error {
			if !begun {
				begun = true
				setSandboxHeaders(w, "text/plain; charset=utf-8", name)
			}
			_, err := w.Write(chunk.Data)
			return err
		})
	}
	switch {
	case err != nil && begun:
		panic(http.ErrAbortHandler) // Break the connection, or a part would pass for the whole log.
	case err != nil:
		refuse(w, err)
	}
}
