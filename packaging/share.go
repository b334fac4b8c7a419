package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/door/cli"
)

// sharedFiles returns all that a package holds besides the binary. It reads from the
// repository's root, which is the working directory.
func sharedFiles(r release) ([]file, error) {
	root := cli.Commands()
	var bash, zsh, fish bytes.Buffer
	licences, err := licences()
	err = errors.Join(err, root.GenBashCompletionV2(&bash, true), root.GenZshCompletion(&zsh),
		root.GenFishCompletion(&fish, true))
	files := append(under("man/man1", manPages(root, r)),
		file{"bash-completion/completions/errand", bash.Bytes()},
		file{"zsh/site-functions/_errand", zsh.Bytes()},
		file{"fish/vendor_completions.d/errand.fish", fish.Bytes()},
		file{"doc/errand/copyright", licences},
	)
	for _, pattern := range []string{"*.md", "LICENSE", "docs/*.*", "docs/*/*.*", "examples/*.*"} {
		paths, _ := filepath.Glob(pattern) // The patterns are well formed.
		for _, path := range paths {
			data, readErr := os.ReadFile(path)
			files, err = append(files, file{"doc/errand/" + path, data}), errors.Join(err, readErr)
		}
	}
	return files, err
}

// licences gathers the terms of every module in the binary, most of which ask for that.
func licences() ([]byte, error) {
	list := exec.CommandContext(context.Background(), "go", "list", "-deps", "-f",
		"{{with .Module}}{{.Path}} {{.Dir}}{{end}}", "./cmd/errand")
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("list errand's modules: %w", err)
	}
	isTerms := regexp.MustCompile(`(?i)^(licen[sc]e|copying|notice)`).MatchString
	var text []byte
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(string(out)))) {
		module, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.IsDir() || !isTerms(entry.Name()) {
				continue
			}
			terms, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err != nil {
				return nil, err
			}
			text = fmt.Appendf(text, "==== %s: %s\n\n%s\n", module, entry.Name(), terms)
		}
	}
	return text, nil
}
