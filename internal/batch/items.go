package batch

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/errand-run/errand/client/api"
)

// ReadLines returns the lines of a text file that are not blank, whichever system saved it.
func ReadLines(r io.Reader) ([]string, error) {
	// Without a byte order mark the bytes pass as they are, since a file's name need not be UTF-8.
	text, err := readList(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	if strings.ContainsRune(text, 0) {
		return nil, errors.New("it holds NUL bytes; give -0 if those part its items, or save it as UTF-8")
	}
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	return slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" }), nil
}

// ReadNulSeparated returns the items of a list such as find -print0 writes, byte for byte.
func ReadNulSeparated(r io.Reader) ([]string, error) {
	text, err := readList(r)
	return strings.FieldsFunc(text, func(r rune) bool { return r == 0 }), err
}

func readList(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, api.MaxBatchBytes+1))
	if len(data) > api.MaxBatchBytes {
		return "", fmt.Errorf("it is over the limit of %d MiB; split it", api.MaxBatchBytes>>20)
	}
	return string(data), err
}
