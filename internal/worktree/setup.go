package worktree

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/external/git"
)

// projectFile has a repository's own settings for errand.
const projectFile = ".errand.toml"

const maxProjectFile = 64 << 10

// project is the content of a projectFile.
type project struct {
	Setup string `toml:"setup"`
}

// setupAt returns the set-up that a commit asks for. It is read from the commit that the worktree
// starts from, so that no task can rewrite it.
func setupAt(ctx context.Context, store git.Client, commit string) (string, error) {
	object := commit + ":" + projectFile
	found, err := store.Feed(ctx, object+"\n", "cat-file", "--batch-check=%(objectsize)")
	size, notFound := strconv.Atoi(found)
	switch {
	case err != nil || notFound != nil:
		return "", err
	case size > maxProjectFile:
		return "", fmt.Errorf("%s is over the limit of 64 KiB", projectFile)
	}
	text, err := store.Run(ctx, "cat-file", "blob", object)
	if err != nil {
		return "", err
	}
	// TOML keeps the carriage returns within a string of several lines, and a shell would choke on them.
	text = strings.ReplaceAll(strings.TrimPrefix(text+"\n", "\uFEFF"), "\r\n", "\n")
	var settings project
	if err := config.DecodeTOML(projectFile, text, &settings); err != nil {
		return "", fmt.Errorf("%w; mend it, and commit that", err)
	}
	return strings.TrimSpace(settings.Setup), nil
}
