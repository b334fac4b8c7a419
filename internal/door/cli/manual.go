package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Commands returns the tree of commands, for writing manuals from.
func Commands() *cobra.Command { return new(App).rootCommand() }

// FlagHelp returns the two columns of a flag's line in a manual.
func FlagHelp(f *pflag.Flag) (name, usage string) {
	value, usage := pflag.UnquoteUsage(f)
	name = strings.TrimSpace("--" + f.Name + " " + value)
	if f.Shorthand != "" {
		name = "-" + f.Shorthand + ", " + name
	}
	if !slices.Contains([]string{"", "false", "0", "[]"}, f.DefValue) {
		usage += " (default " + f.DefValue + ")"
	}
	return name, usage
}

// ShortcutFor returns the path of the command that cmd is a shorter name of, or "".
func ShortcutFor(cmd *cobra.Command) string { return cmd.Annotations[shortcutFor] }
