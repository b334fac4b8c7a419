package inbound

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/sandbox"
	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/pace"
	"github.com/errand-run/errand/internal/util/plain"
)

const (
	// filesDir is the directory of a workspace that holds what people have sent.
	filesDir = "received"
	// maxFile is Telegram's limit for a bot, and below that of a transcription.
	maxFile  = 20 << 20
	maxFiles = 10
	// maxFileName leaves room for a prefix, in bytes.
	maxFileName = 120
	// tries is how often a download or a transcription is tried, while its failure may pass.
	tries = 3
)

var errTooLarge = fmt.Errorf("it is larger than the limit of %d MiB", maxFile>>20)

// fileSaver saves the files of one message in an agent's workspace.
type fileSaver struct {
	settings  *config.Config
	agent     config.Agent
	workspace string
	messageID string

	count int
	// saved is set once there is a file for an agent to read.
	saved bool
	// images are the paths of the files that a model may be able to see.
	images []string
}

// saveAll saves files, and returns a note for the agent on each, which says where it is or why it is missing.
func (s *fileSaver) saveAll(ctx context.Context, files []chat.Attachment) string {
	var notes []string
	for _, f := range files {
		note, err := s.save(ctx, f)
		if err != nil {
			note = fmt.Sprintf("[the file %s could not be saved: %v]", safeName(f.Name), err)
		}
		notes = append(notes, note)
	}
	return chat.Lines(notes...)
}

func (s *fileSaver) save(ctx context.Context, f chat.Attachment) (note string, err error) {
	s.count++
	switch {
	case s.count > maxFiles:
		return "", fmt.Errorf("only %d files of one message are saved", maxFiles)
	case f.Size > maxFile:
		return "", errTooLarge
	}
	var data boundedBuffer
	err = retry(ctx, func() error {
		data = boundedBuffer{}
		err := f.Download(ctx, &data)
		return cmp.Or(data.err, err)
	})
	if err != nil {
		return "", err
	}
	// The name is the same if the message comes again. Its prefix also keeps it from being one that
	// a program obeys, such as AGENTS.md.
	name := fmt.Sprintf("%.6x-%s", sha256.Sum256(fmt.Append(nil, s.messageID, " ", s.count)), safeName(f.Name))
	if err := writeReceived(s.workspace, name, data.content.Bytes()); err != nil {
		return "", err
	}
	s.saved = s.saved || !f.Voice
	name = filepath.Join(filesDir, name)
	path := filepath.Join(s.workspace, name)
	switch {
	case f.Voice:
		return "[voice message, saved as " + path + "]\n" + s.transcribe(ctx, name, data.content.Bytes()), nil
	case model.IsImage(data.content.Bytes()):
		s.images = append(s.images, sandbox.Pin(s.workspace, name))
		return "[image, saved as " + path + "]", nil
	}
	return "[file, saved as " + path + "]", nil
}

// transcribe returns a note with a recording's words, or with why there are none.
func (s *fileSaver) transcribe(ctx context.Context, name string, audio []byte) string {
	if s.agent.TranscribeModel == "" {
		return fmt.Sprintf("[you cannot hear it, since [agents.%s] has no transcribe_model]", s.agent.ID)
	}
	var words string
	provider, modelName, err := s.settings.Model(s.agent.TranscribeModel)
	if err == nil {
		err = retry(ctx, func() (err error) {
			words, err = s.settings.Server(provider).Transcribe(ctx, modelName, filepath.Base(name), audio)
			return err
		})
	}
	if err != nil {
		return fmt.Sprintf("[you cannot hear it, since it could not be transcribed: %v]", err)
	}
	return "[transcript: " + cmp.Or(words, "no words were heard") + "]"
}

// retry repeats a call a few times while its failure may pass.
func retry(ctx context.Context, call func() error) error {
	backoff := pace.Backoff{First: 250 * time.Millisecond, Max: time.Second}
	for try := 1; ; try++ {
		err := call()
		failure, isFailure := errors.AsType[*channel.Failure](err)
		mayPass := isFailure && !failure.Permanent || errors.Is(err, model.ErrUnavailable)
		if !mayPass || try == tries || !pace.Sleep(ctx, backoff.Next()) {
			return err
		}
	}
}

// boundedBuffer takes up to maxFile bytes, whatever size the service has announced.
type boundedBuffer struct {
	content bytes.Buffer
	err     error
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.content.Len()+len(p) > maxFile {
		b.err = errTooLarge
		return 0, b.err
	}
	return b.content.Write(p)
}

// safeName returns a sender's name for a file as one word that needs no quoting in a shell.
func safeName(name string) string {
	name = strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, plain.Line(name))
	if len(name) > maxFileName { // The end tells the format.
		name = strings.ToValidUTF8(name[len(name)-maxFileName:], "")
	}
	return cmp.Or(name, "file")
}

// writeReceived puts a file in a workspace's filesDir, and syncs it. A sandboxed command may have left
// links there, so it follows none, not even one that stays in the workspace.
func writeReceived(workspace, name string, data []byte) error {
	dir, err := openFilesDir(workspace)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		_ = dir.Remove(name) // Half a file would pass for the whole.
		return err
	}
	listing, err := dir.Open(".")
	if err != nil {
		return err
	}
	return errors.Join(listing.Sync(), listing.Close())
}

func openFilesDir(workspace string) (*os.Root, error) {
	if err := durable.MkdirAll(workspace); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(workspace)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if err := root.Mkdir(filesDir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	notOurs := fmt.Errorf("%s is a link or a file, and must be a directory; remove it",
		filepath.Join(workspace, filesDir))
	named, err := root.Lstat(filesDir)
	if err != nil || !named.IsDir() {
		return nil, cmp.Or(err, notOurs)
	}
	dir, err := root.OpenRoot(filesDir)
	if err != nil {
		return nil, err
	}
	if opened, err := dir.Stat("."); err != nil || !os.SameFile(named, opened) {
		return nil, errors.Join(notOurs, dir.Close())
	}
	return dir, nil
}
