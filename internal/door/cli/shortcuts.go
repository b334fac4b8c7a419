package cli

import "github.com/spf13/cobra"

// shortcutFor is the annotation that names the command below tasks which a shortcut stands for.
const shortcutFor = "shortcutFor"

// shortcuts returns the everyday commands of tasks again, for the root.
func (a *App) shortcuts() []*cobra.Command {
	list := a.listCommand()
	commands := []*cobra.Command{
		list, a.showCommand(), a.logsCommand(), a.waitCommand(), a.cancelCommand(), a.rerunCommand(),
		a.removeCommand(), a.flowCommand(),
	}
	for _, cmd := range commands {
		cmd.Annotations = map[string]string{shortcutFor: "errand tasks " + cmd.Name()}
	}
	list.Use, list.Aliases = "ls", []string{"list"}
	return commands
}
