package web

import (
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
)

const assetsPattern = "GET /ui/static/{version}/{name}"

//go:embed static icons
var embedded embed.FS

// version names this build's scripts and styles, so that a browser can keep them for good.
var version = sync.OnceValue(func() string {
	hash := sha256.New()
	names, _ := fs.Glob(embedded, "static/*")
	for _, name := range names {
		data, _ := embedded.ReadFile(name)
		hash.Write(data)
	}
	return hex.EncodeToString(hash.Sum(nil)[:6])
})

func asset(name string) string { return "/ui/static/" + version() + "/" + name }

func serveAsset(w http.ResponseWriter, r *http.Request) {
	data, err := embedded.ReadFile("static/" + r.PathValue("name"))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	if r.PathValue("version") == version() {
		w.Header().Set("Cache-Control", "private, max-age=31536000, immutable")
	}
	kinds := map[string]string{
		".css":         "text/css",
		".js":          "text/javascript",
		".webmanifest": "application/manifest+json",
	}
	writeText(w, r, http.StatusOK, kinds[path.Ext(r.PathValue("name"))], data)
}

func serveIcon(w http.ResponseWriter, r *http.Request, name string) {
	if !fs.ValidPath(name) || path.Ext(name) == "" {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "max-age=86400")
	http.ServeFileFS(w, r, embedded, "icons/"+name)
}

// writeText compresses, for the sake of phones. In HTML, it adds a grant to the address of each file.
func writeText(w http.ResponseWriter, r *http.Request, status int, kind string, data []byte) {
	if kind == "text/html" {
		data = []byte(addGrants(r.Context(), string(data)))
	}
	w.Header().Set("Content-Type", kind+"; charset=utf-8")
	w.Header().Set("Vary", "Accept-Encoding")
	if !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.WriteHeader(status)
		_, _ = w.Write(data)
		return
	}
	w.Header().Set("Content-Encoding", "gzip")
	w.WriteHeader(status)
	packer, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // The level is valid.
	_, _ = packer.Write(data)
	_ = packer.Close()
}
