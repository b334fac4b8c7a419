package media

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/errand-run/errand/internal/util/durable"
)

// ErrTooLarge reports a file of more than Target.MaxBytes.
var ErrTooLarge = errors.New("the file is over the size limit")

// maxFiles leaves room for a model that makes more than it was asked for.
const maxFiles = 4 * maxCount

func (t Target) prepare() error {
	if t.MaxBytes <= 0 || t.MaxBytes > 1<<40 {
		return fmt.Errorf("the size limit for media is %d bytes; it must be 1 byte to 1 TiB", t.MaxBytes)
	}
	if err := durable.MkdirAll(t.Dir); err != nil {
		return fmt.Errorf("make the directory for media: %w", err)
	}
	return nil
}

func (t Target) tooLarge() error {
	return fmt.Errorf("%w of %s; ask for something smaller, or raise the limit", ErrTooLarge,
		humanize.IBytes(uint64(t.MaxBytes)))
}

// answerLimit limits an answer that may hold the files themselves, in base64.
func (t Target) answerLimit(r Request) int64 {
	return maxAnswer + int64(max(r.Count, 1))*t.MaxBytes*3/2
}

// save stores all the files or none. Their names do not depend on the attempt, so a
// later one overwrites what a crash left.
func (c client) save(
	ctx context.Context, r Request, t Target, sources []string, again func(err error, tries int) bool,
) ([]string, error) {
	if len(sources) == 0 {
		return nil, fmt.Errorf("the model %s returned no %s; check that it makes this kind of media", r.Model, r.Kind)
	}
	if len(sources) > maxFiles {
		return nil, fmt.Errorf("the model %s returned %d files, and at most %d are kept; use another model", r.Model,
			len(sources), maxFiles)
	}
	var parts, paths []string
	defer func() {
		for _, part := range parts {
			os.Remove(part)
		}
	}()
	for i, source := range sources {
		name := stem(t.Name, r.Kind)
		if len(sources) > 1 {
			name = fmt.Sprintf("%s-%d", name, i+1)
		}
		part := filepath.Join(t.Dir, "."+name+".part")
		parts = append(parts, part)
		var ext string
		err := retry(ctx, again, func() (err error) {
			ext, err = c.fetch(ctx, source, part, r.Kind, t)
			return err
		})
		switch {
		case gone(err) || statusOf(err) == http.StatusForbidden: // as a signed URL does when it is old
			return nil, fmt.Errorf("%w: provider %s no longer serves the file (HTTP %d); ask again", ErrExpired, c.Name,
				statusOf(err))
		case err != nil:
			return nil, fmt.Errorf("save the %s from provider %s: %w", r.Kind, c.Name, err)
		}
		paths = append(paths, filepath.Join(t.Dir, name+ext))
	}
	for i, part := range parts {
		if err := os.Rename(part, paths[i]); err != nil {
			parts = append(parts, paths[:i]...)
			return nil, err
		}
	}
	return paths, durable.Sync(t.Dir)
}

// fetch copies a file to path, without holding it in memory, and returns its extension.
func (c client) fetch(ctx context.Context, source, path string, kind Kind, t Target) (string, error) {
	body, err := c.open(ctx, source, t)
	if err != nil {
		return "", err
	}
	defer body.Close()
	content := bufio.NewReader(io.LimitReader(body, t.MaxBytes+1))
	head, err := content.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	ext, err := extension(head, kind)
	if err != nil {
		return "", err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	defer f.Close()
	n, err := io.Copy(f, content)
	if err != nil {
		return "", err
	}
	if n > t.MaxBytes {
		return "", t.tooLarge()
	}
	return ext, f.Sync()
}

// open never sends the key: files are public, and often lie with another company.
func (c client) open(ctx context.Context, source string, t Target) (io.ReadCloser, error) {
	rest, ok := strings.CutPrefix(source, "data:")
	if ok {
		form, data, _ := strings.Cut(rest, ",")
		if strings.HasSuffix(form, ";base64") {
			return io.NopCloser(base64.NewDecoder(base64.RawStdEncoding,
				strings.NewReader(strings.TrimRight(data, "=\r\n")))), nil
		}
		data, err := url.PathUnescape(data)
		return io.NopCloser(strings.NewReader(data)), err
	}
	_, isWeb := webURL(source)
	if !isWeb {
		return nil, errors.New("its address is not an HTTP, HTTPS or data URL")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source, nil)
	if err != nil {
		return nil, err
	}
	response, err := c.do(request, idleTimeout)
	if err != nil {
		return nil, err
	}
	if response.ContentLength > t.MaxBytes {
		response.Body.Close()
		return nil, t.tooLarge()
	}
	return response.Body, nil
}
