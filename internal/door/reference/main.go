// Command reference writes docs/reference: the commands from their help, and the config
// from its types and their comments. Run it from the repository's root, or through make
// generate. Its tests also check the pages that are written by hand against the code.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	if err := write(); err != nil {
		fmt.Fprintln(os.Stderr, "reference:", err)
		os.Exit(1)
	}
}

func write() error {
	made, err := pages()
	if err != nil {
		return err
	}
	for path, text := range made {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// pages returns the text of each page, by its path.
func pages() (map[string]string, error) {
	const dir, notice = "docs/reference", "<!-- Made from the code by make generate. Do not edit. -->\n\n"
	config, err := configPage()
	return map[string]string{
		filepath.Join(dir, "commands.md"): notice + commandsPage(),
		filepath.Join(dir, "config.md"):   notice + config,
	}, err
}

// row returns a line of a Markdown table.
func row(cells ...string) string {
	var b strings.Builder
	for _, cell := range cells {
		b.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
	}
	return b.String() + "|\n"
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}
