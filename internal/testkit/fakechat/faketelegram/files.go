package faketelegram

import (
	"net/http"
	"strings"

	"github.com/go-telegram/bot/models"

	"github.com/errand-run/errand/internal/testkit/fakechat"
)

const maxDownload = 20 << 20

// attach gives a message a file, which makes its text a caption.
func (f *Fake) attach(m *models.Message, file fakechat.File) {
	m.Caption, m.CaptionEntities, m.Text, m.Entities = m.Text, m.Entities, "", nil
	id := f.Keep(file)
	switch {
	case file.Voice:
		m.Voice = &models.Voice{FileID: id, MimeType: "audio/ogg", FileSize: int64(len(file.Data))}
	case strings.HasSuffix(file.Name, ".jpg"):
		thumbnail := f.Keep(fakechat.File{Data: []byte("a thumbnail")})
		m.Photo = []models.PhotoSize{
			{FileID: thumbnail, Width: 90}, {FileID: id, Width: 1280, FileSize: len(file.Data)},
		}
	default: // The size is optional.
		m.Document = &models.Document{FileID: id, FileName: file.Name}
	}
}

func (f *Fake) getFile(r *http.Request) answer {
	id := r.FormValue("file_id")
	data, found := f.Peek(id)
	switch {
	case !found:
		return bad("invalid file_id")
	case len(data) > maxDownload:
		return bad("file is too big")
	}
	return ok(models.File{FileID: id, FileSize: int64(len(data)), FilePath: "files/" + id})
}

func (f *Fake) serveFile(w http.ResponseWriter, r *http.Request) {
	data, found := f.Fetch(strings.TrimPrefix(r.URL.Path, "/file/bot"+token+"/files/"))
	if !found {
		http.NotFound(w, r)
		return
	}
	_, _ = w.Write(data) // The caller may have gone.
}
