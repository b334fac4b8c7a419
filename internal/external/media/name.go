package media

import (
	"cmp"
	"errors"
	"net/http"
	"path"
	"slices"
	"strings"
	"unicode"
)

// maxStem is in characters, of up to four bytes each.
const maxStem = 48

// stem makes any text into the start of a file name: words joined by hyphens.
func stem(name string, kind Kind) string {
	known := []string{
		".png", ".jpg", ".jpeg", ".gif", ".webp", ".mp4", ".mov", ".webm", ".mp3", ".m4a", ".wav", ".ogg", ".flac",
	}
	ext := path.Ext(name)
	if slices.Contains(known, strings.ToLower(ext)) {
		name = strings.TrimSuffix(name, ext)
	}
	words := strings.FieldsFunc(name, func(r rune) bool {
		return r != '_' && !unicode.In(r, unicode.L, unicode.M, unicode.Nd)
	})
	letters := []rune(strings.Join(words, "-"))
	return cmp.Or(strings.TrimRight(string(letters[:min(len(letters), maxStem)]), "-"), string(kind))
}

// extension goes by a file's first bytes, since servers often declare no type or a wrong one.
func extension(head []byte, kind Kind) (string, error) {
	if len(head) == 0 {
		return "", errors.New("the file is empty")
	}
	sniffed := http.DetectContentType(head)
	switch sniffed {
	case "image/png", "image/gif", "image/webp", "image/bmp", "video/webm", "video/avi", "audio/aiff",
		"application/ogg":
		return "." + path.Base(sniffed), nil
	case "image/jpeg":
		return ".jpg", nil
	case "audio/wave":
		return ".wav", nil
	case "audio/mpeg":
		return ".mp3", nil
	case "text/html; charset=utf-8":
		return "", errors.New("a web page came in place of the file")
	}
	at := func(offset int, magic string) bool {
		return strings.HasPrefix(string(head[min(offset, len(head)):]), magic)
	}
	switch {
	case at(0, "fLaC"):
		return ".flac", nil
	case at(4, "ftypavif"):
		return ".avif", nil
	case at(4, "ftypqt"):
		return ".mov", nil
	case at(4, "ftyp") && kind == Music:
		return ".m4a", nil
	case at(4, "ftyp") && kind == Video:
		return ".mp4", nil
	case len(head) > 1 && head[0] == 0xff && head[1]&0xe6 == 0xe2: // a frame of MP3, with no tag before it
		return ".mp3", nil
	}
	return ".bin", nil
}
