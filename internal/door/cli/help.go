package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// group returns a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, RunE: showHelp}
	cmd.AddCommand(commands...)
	return cmd
}

func showHelp(cmd *cobra.Command, _ []string) error { return cmd.Help() }

// addFlagAlias gives a flag another name that works, and that the help leaves out.
func addFlagAlias(cmd *cobra.Command, name, other string) {
	twin := *cmd.Flags().Lookup(name)
	twin.Name, twin.Shorthand, twin.Hidden = other, "", true
	cmd.Flags().AddFlag(&twin)
}

// addHelp sorts the root's commands under headings, and has every command answer a
// mistake in the same way.
func (a *App) addHelp(root *cobra.Command) {
	const (
		work    = "Start work:"
		tasks   = "Look at tasks and steer them:"
		agents  = "Built-in agents and chat:"
		operate = "The installation:"
	)
	for _, title := range []string{work, tasks, agents, operate} {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
	}
	root.RunE = showHelp
	root.SetFlagErrorFunc(explainFlag)
	root.SetOut(a.Stdout) // The completion command takes its writer when it is made.
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "run", "spawn", "flow", "cron":
			cmd.GroupID = work
		case "status", "ls", "show", "logs", "wait", "cancel", "rerun", "rm", "tasks",
			"queues", "digest", "review", "worktrees", "ui":
			cmd.GroupID = tasks
		case "agent", "chat", "sessions", "system", "channels":
			cmd.GroupID = agents
		case "help":
			cmd.GroupID, cmd.Short, cmd.Args = operate, "Explain a command", helpTopic
		case "completion":
			cmd.GroupID = operate
			cmd.Short = "Print the script that completes errand's words in a shell"
			cmd.RunE = showHelp
		default:
			cmd.GroupID = operate
		}
	}
	guide(root)
}

func guide(cmd *cobra.Command) {
	switch cmd.Name() {
	case "list":
		cmd.Aliases = []string{"ls"}
	case "rm":
		cmd.Aliases = []string{"remove", "delete"}
	}
	if cmd.HasSubCommands() {
		cmd.Args = unknownCommand
	}
	for _, sub := range cmd.Commands() {
		guide(sub)
	}
}

func helpTopic(help *cobra.Command, args []string) error {
	cmd, rest, _ := help.Root().Find(args)
	if cmd.HasSubCommands() {
		return unknownCommand(cmd, rest)
	}
	return nil
}

// unknownCommand refuses an argument where only a command can stand.
func unknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var below []string
	for _, sub := range cmd.Commands() {
		for _, deeper := range sub.Commands() {
			if deeper.IsAvailableCommand() && (deeper.Name() == args[0] || deeper.HasAlias(args[0])) {
				below = append(below, fmt.Sprintf("%q", deeper.CommandPath()))
			}
		}
	}
	if below != nil {
		return usage(cmd, "unknown command %.80q; did you mean %s?", args[0], strings.Join(below, " or "))
	}
	similar := nearest(cmd, args[0])
	if similar != "" {
		return usage(cmd, "unknown command %.80q; did you mean %q?", args[0], similar)
	}
	return usage(cmd, "unknown command %.80q", args[0])
}

// nearest returns the command below cmd that a word is probably a typo of, or "". A short word may differ by
// only one letter, as two would match almost any command.
func nearest(cmd *cobra.Command, word string) string {
	for distance := range min(len(word)/3, 3) + 1 {
		cmd.SuggestionsMinimumDistance = distance
		similar := cmd.SuggestionsFor(word)
		if len(similar) > 0 {
			return similar[0]
		}
	}
	return ""
}

// explainFlag restates the flag parser's errors.
func explainFlag(cmd *cobra.Command, err error) error {
	given := cmd.Flags().Args()
	if cmd.HasSubCommands() && len(given) > 0 {
		return unknownCommand(cmd, given) // The flag may well be that of the command that was meant.
	}
	if e, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		if e.GetFlag().Value.Type() == "bool" {
			return usage(cmd, "--%s takes no value", e.GetFlag().Name)
		}
		return usage(cmd, "--%s: %v", e.GetFlag().Name, e.Unwrap())
	}
	if e, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		return usage(cmd, "--%s needs a value", e.GetFlag().Name)
	}
	e, ok := errors.AsType[*pflag.NotExistError](err)
	switch {
	case !ok:
		return usage(cmd, "%v", err)
	case e.GetSpecifiedShortnames() != "" && cmd.Flags().Lookup(e.GetSpecifiedShortnames()) != nil:
		return usage(cmd, "write --%s with two dashes", e.GetSpecifiedShortnames())
	case e.GetSpecifiedShortnames() != "":
		return usage(cmd, "%s has no flag -%s", cmd.CommandPath(), e.GetSpecifiedName())
	}
	similar := nearestFlag(cmd, e.GetSpecifiedName())
	if similar != "" {
		return usage(cmd, "%s has no flag --%s; did you mean --%s?", cmd.CommandPath(), e.GetSpecifiedName(), similar)
	}
	return usage(cmd, "%s has no flag --%s", cmd.CommandPath(), e.GetSpecifiedName())
}

// nearestFlag suggests a flag for a mistyped one. It wraps the flags as commands, since cobra suggests only
// commands.
func nearestFlag(cmd *cobra.Command, name string) string {
	kin := [][]string{{"label", "name"}, {"retry", "retries"}, {"cwd", "dir"}, {"limit", "tail"}}
	var posed cobra.Command
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		flag := &cobra.Command{Use: f.Name, Hidden: f.Hidden, RunE: showHelp}
		i := slices.IndexFunc(kin, func(words []string) bool { return slices.Contains(words, f.Name) })
		if i >= 0 {
			flag.SuggestFor = kin[i]
		}
		posed.AddCommand(flag)
	})
	return nearest(&posed, name)
}

// textOf returns the text that a command takes either as its arguments or after a flag.
func textOf(cmd *cobra.Command, args []string, flag, value string) (string, error) {
	switch {
	case len(args) > 0 && value != "":
		return "", usage(cmd, "give the %s as an argument or with --%[1]s, not both; put it in quotes if it has spaces",
			flag)
	case len(args) == 0 && value == "":
		return "", usage(cmd, "%s needs a %s, as in: %s \"Hello\"", cmd.Name(), flag, cmd.CommandPath())
	case len(args) == 0:
		return value, nil
	}
	err := textFlag(&value).Set(strings.Join(args, " "))
	if err != nil {
		return "", usage(cmd, "the %s must be UTF-8, and not blank", flag)
	}
	return value, nil
}
