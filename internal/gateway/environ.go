package gateway

import (
	"os"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/util/proc"
)

// basicVariables are all that work with no caller gets of the gateway's environment unasked. They
// say who the user is and where programs are. docs/configuration.md lists them.
var basicVariables = []string{
	"HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TMPDIR", "USER", "XDG_RUNTIME_DIR", EnvListen,
}

// desktopVariables let a notify command, such as notify-send, reach the user's screen.
var desktopVariables = []string{"DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY"}

// defaultEnviron returns the environment of work that has no caller to take one from.
func defaultEnviron(root home.Root, settings *config.Config) []string {
	env := withVariables([]string{home.EnvStateDir + "=" + string(root)}, basicVariables, os.Getenv)
	return withVariables(env, settings.Tasks.PassEnv, settings.Getenv)
}

// notifyEnviron returns the environment of the notify command.
func notifyEnviron(root home.Root, settings *config.Config) []string {
	env := withVariables(defaultEnviron(root, settings), desktopVariables, os.Getenv)
	return withVariables(env, settings.Notify.PassEnv, settings.Getenv)
}

// withVariables returns env with those of the named variables that have a value.
func withVariables(env, names []string, getenv func(string) string) []string {
	for _, name := range names {
		env = proc.Setenv(env, name, getenv(name))
	}
	return env
}
