package cli

import (
	"runtime"

	"github.com/spf13/cobra"
)

func (a *App) versionCommand() *cobra.Command {
	return a.jsonFlag(&cobra.Command{
		Use:   "version",
		Short: "Print this binary's version",
		Long:  "Print this binary's version. errand gateway status has the running gateway's.",
		Args:  noArguments,
		RunE: func(*cobra.Command, []string) error {
			if a.json {
				return printJSON(a.Stdout, struct {
					Version string `json:"version"`
					Go      string `json:"go"`
					OS      string `json:"os"`
					Arch    string `json:"arch"`
				}{a.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH})
			}
			a.printf("errand %s (%s, %s/%s)\n", a.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return nil
		},
	})
}
