// Command errand runs work in the background, keeps one true record of it, and
// tells whoever asked when it ends.
package main

import (
	"context"
	"os"
	"runtime/debug"
	"strings"

	"github.com/errand-run/errand/internal/door/cli"
	_ "github.com/errand-run/errand/internal/shim/early" // A shim never gets as far as main.
	"github.com/errand-run/errand/internal/util/proc"
)

// version is set by the linker for a release.
var version string

func main() {
	if os.Getenv(proc.EnvRole) != "" {
		proc.Stamp("") // A gateway is no part of the task that happened to start it.
	}
	info, ok := debug.ReadBuildInfo()
	if version == "" && ok {
		version = strings.Trim(info.Main.Version, "()") // As in "(devel)".
	}
	app := cli.App{Version: version, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	os.Exit(app.Run(context.Background(), os.Args[1:]))
}
