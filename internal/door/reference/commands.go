package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand-run/errand/internal/door/cli"
)

const commandsIntro = `# Commands

This is the text of each command's --help. A DURATION is a number and a unit, such as 500ms, 90s, 1h30m or 7d.
A command that fails says why on standard error and exits 1, unless it says otherwise here.

`

func commandsPage() string {
	var index, body strings.Builder
	for _, cmd := range shown(cli.Commands()) {
		index.WriteString(row(link(cmd), cmd.Short))
		writeCommand(&body, cmd)
	}
	return commandsIntro + row("command", "does") + row("---", "---") + index.String() + body.String()
}

func shown(parent *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(parent.Commands()), func(cmd *cobra.Command) bool {
		return !cmd.IsAvailableCommand()
	})
}

func link(cmd *cobra.Command) string {
	return fmt.Sprintf("[%s](#%s)", cmd.Name(), strings.ReplaceAll(cmd.CommandPath(), " ", "-"))
}

func writeCommand(b *strings.Builder, cmd *cobra.Command) {
	path, subs := cmd.CommandPath(), shown(cmd)
	about := cmp.Or(cmd.Long, cmd.Short+".")
	if strings.HasPrefix(path, "errand completion") {
		about, subs = cmd.Short+": bash, zsh, fish or powershell.", nil // The rest is the library's.
	}
	fmt.Fprintf(b, "\n%s %s\n\n", strings.Repeat("#", 1+strings.Count(path, " ")), path)
	full := cli.ShortcutFor(cmd)
	if full != "" {
		fmt.Fprintf(b, "Short for [%s](#%s).\n", full, strings.ReplaceAll(full, " ", "-"))
		return
	}
	if !cmd.HasSubCommands() {
		fmt.Fprintf(b, "```text\n%s\n```\n\n", cmd.UseLine())
	}
	b.WriteString(strings.ReplaceAll(about, "\n  ", "\n    ") + "\n")
	if len(cmd.Aliases) > 0 {
		fmt.Fprintf(b, "\nAlso called `%s`.\n", strings.Join(cmd.Aliases, "`, `"))
	}
	if cmd.Example != "" {
		fmt.Fprintf(b, "\n```sh%s\n```\n", strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n"))
	}
	flags := flagRows(cmd)
	if flags != "" && !cmd.HasSubCommands() { // A parent's are those of its list.
		b.WriteString("\n" + row("flag", "effect") + row("---", "---") + flags)
	}
	if len(subs) > 0 {
		b.WriteString("\n" + row("command", "does") + row("---", "---"))
	}
	for _, sub := range subs {
		b.WriteString(row(link(sub), sub.Short))
	}
	for _, sub := range subs {
		writeCommand(b, sub)
	}
}

func flagRows(cmd *cobra.Command) (rows string) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden {
			name, usage := cli.FlagHelp(f)
			rows += row(code(name), usage)
		}
	})
	return rows
}
