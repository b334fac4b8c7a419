package agent

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/errand-run/errand/internal/external/model"
	"github.com/errand-run/errand/internal/sandbox"
	"github.com/errand-run/errand/task"
)

// A transcript holds only the paths of its images. They are read from the workspace for each turn.

const (
	// maxImages is how many of a conversation's newest images a model is shown.
	maxImages    = 10
	maxImageFile = 20 << 20
)

// imagesOf returns a message's images, not yet read.
func imagesOf(m task.Message) []model.Image {
	var images []model.Image
	for _, path := range m.Images {
		images = append(images, model.Image{Source: path})
	}
	return images
}

// showing returns a result that shows the model an image of the workspace.
func (t *turn) showing(name, text string) Result {
	path := sandbox.Pin(t.workspace, name)
	delete(t.images, path) // The file may have changed.
	return Result{Text: text, images: []string{path}}
}

// withImages returns the messages with their newest images read, and with words in place of the others.
func (t *turn) withImages(messages []model.Message) []model.Message {
	messages = slices.Clone(messages)
	shown := 0
	for i, m := range slices.Backward(messages) {
		messages[i].Images = nil
		for _, image := range m.Images {
			read, err := model.Image{}, errors.New("newer ones have taken its place; the read tool shows it again")
			if shown < maxImages {
				read, err = t.readImage(image.Source)
			}
			if err != nil {
				messages[i].Text += fmt.Sprintf("\n(You cannot see the image %s: %v.)", filepath.Base(image.Source),
					err)
				continue
			}
			messages[i].Images = append(messages[i].Images, read)
			shown++
		}
	}
	return messages
}

// readImage reads an image once in a turn, since a large one takes a second to scale down.
func (t *turn) readImage(path string) (model.Image, error) {
	image, known := t.images[path]
	if known {
		return image, nil
	}
	f, err := sandbox.Open(path)
	if err != nil {
		return image, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.NewSectionReader(f, 0, maxImageFile+1))
	if err == nil && len(data) > maxImageFile {
		err = fmt.Errorf("it is larger than %d MiB", maxImageFile>>20)
	}
	if err == nil {
		image, err = model.NewImage(data)
	}
	if err != nil {
		return image, err
	}
	if t.images == nil || len(t.images) > 2*maxImages { // A long turn must not keep every screenshot.
		t.images = map[string]model.Image{}
	}
	t.images[path] = image
	return image, nil
}
