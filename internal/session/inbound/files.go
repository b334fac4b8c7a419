package inbound

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/external/channel"
	"github.com/errand-run/errand/internal/external/channel/chat"
	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/util/pace"
)

const (
	// maxFile is Telegram's limit for a bot, and below that of a transcription.
	maxFile  = 20 << 20
	maxFiles = 10
	// tries is how often a download or a transcription is tried, while its failure may pass.
	tries = 3
)

var errTooLarge = fmt.Errorf("it is larger than the limit of %d MiB", maxFile>>20)

// fileSaver saves the files of one message.
type fileSaver struct {
	settings  *config.Config
	agent     config.Agent
	dir       filesDir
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
	name := fileName(s.messageID, s.count, f.Name)
	if err := s.dir.write(name, data.content.Bytes()); err != nil {
		return "", err
	}
	s.saved = s.saved || !f.Voice
	path := filepath.Join(string(s.dir), name)
	switch {
	case f.Voice:
		return "[voice message, saved as " + path + "]\n" + s.transcribe(ctx, name, data.content.Bytes()), nil
	case model.IsImage(data.content.Bytes()):
		s.images = append(s.images, s.dir.pin(name))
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
			words, err = s.settings.Server(provider).Transcribe(ctx, modelName, name, audio)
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
