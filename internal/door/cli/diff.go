package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/errand-run/errand/client/api"
	"github.com/errand-run/errand/internal/describe"
	"github.com/errand-run/errand/internal/util/plain"
	"github.com/errand-run/errand/task"
)

func (a *App) diffCommand() *cobra.Command {
	var query api.DiffQuery
	cmd := &cobra.Command{
		Use:   "diff ID",
		Short: "Print what a task has changed",
		Long: `Print what a task has changed, as a patch that git apply takes, also while the
task runs. On a terminal it is coloured, and shown by PAGER or less.`,
		Args: oneTask,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			return readAndPrint(ctx, a, func(r reader) (api.Diff, error) { return r.Diff(ctx, args[0], query) },
				func(diff api.Diff) error {
					switch {
					case len(diff.Files) == 0:
						a.note("the task has no changes")
						return nil
					case query.Stat:
						return a.printStat(diff)
					}
					return a.printPatch(ctx, string(diff.Patch))
				})
		},
	}
	cmd.Flags().BoolVar(&query.Stat, "stat", false, "list the files and their counts of lines instead")
	return a.jsonFlag(cmd)
}

func (a *App) printStat(diff api.Diff) error {
	count := func(sign string, n int, file task.FileChange) string {
		if file.Binary {
			return "binary"
		}
		return sign + strconv.Itoa(n)
	}
	files := table[task.FileChange]{
		screen: a.screen(),
		columns: []column[task.FileChange]{
			{title: "CHANGE", text: func(f task.FileChange) string { return string(f.Kind) }},
			{
				title: "ADDED", text: func(f task.FileChange) string { return count("+", f.Additions, f) },
				style: func(task.FileChange) style { return green },
			},
			{
				title: "DELETED", text: func(f task.FileChange) string { return count("-", f.Deletions, f) },
				style: func(task.FileChange) style { return red },
			},
		},
		lastTitle: "FILE",
		last: func(f task.FileChange, width int) string {
			if f.From != "" {
				return plain.Fit(f.From+" => "+f.Path, width)
			}
			return plain.Fit(f.Path, width)
		},
	}
	if err := files.print(a.Stdout, diff.Files); err != nil {
		return err
	}
	_, err := fmt.Fprintln(a.Stdout, describe.Changes(diff.Changes))
	return err
}

// printPatch writes a patch byte for byte, or for a person if standard output is a terminal.
func (a *App) printPatch(ctx context.Context, patch string) error {
	_, ok := terminal(a.Stdout)
	if !ok {
		_, err := io.WriteString(a.Stdout, patch)
		return err
	}
	s := a.screen()
	var text strings.Builder
	inHeader := false
	for line := range strings.Lines(patch) {
		inHeader = strings.HasPrefix(line, "diff --git ") || inHeader && !strings.HasPrefix(line, "@@")
		st := map[byte]style{'+': green, '-': red, '@': blue}[line[0]]
		if inHeader {
			st = bold
		}
		text.WriteString(s.paint(plain.SpellOut(strings.TrimSuffix(line, "\n")), st) + "\n")
	}
	if strings.Count(patch, "\n") < s.height {
		_, err := io.WriteString(a.Stdout, text.String())
		return err
	}
	return a.page(ctx, text.String())
}

// page shows a text in the user's pager, or prints it if there is none.
func (a *App) page(ctx context.Context, text string) error {
	pager, isSet := os.LookupEnv("PAGER")
	if _, err := exec.LookPath("less"); !isSet && err == nil {
		pager = "less"
	}
	if strings.TrimSpace(pager) == "" {
		_, err := io.WriteString(a.Stdout, text)
		return err
	}
	// Ctrl-C is the pager's to handle.
	cmd := exec.CommandContext(context.WithoutCancel(a.untilInterrupt(ctx)), "/bin/sh", "-c", pager)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(text), a.Stdout, a.Stderr
	cmd.Env = append(os.Environ(), "LESS="+cmp.Or(os.Getenv("LESS"), "FX")+" -R")
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("the pager %q failed (%w); set PAGER to another, or to nothing", pager, err)
	}
	return nil
}
