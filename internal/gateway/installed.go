package gateway

import (
	"html"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/describe"
)

// This file finds out whether a service starts the gateway after a reboot. It reads only files.

// Where systemd keeps the machine's own services, and the users whose services start at boot.
const (
	systemUnits = "/etc/systemd/system"
	lingerers   = "/var/lib/systemd/linger"
)

// SystemManager returns this system's service manager.
func SystemManager() Manager {
	if runtime.GOOS == "darwin" {
		return Launchd
	}
	return Systemd
}

// StepsToSurviveReboot returns the commands that are still needed for a service to start a state root's
// gateway after a reboot. There are none if one does.
func StepsToSurviveReboot(root home.Root) []string {
	if unitFor(root, filepath.Join(systemUnits, "*.wants", "*.service")) != "" {
		return nil
	}
	unit := Unit{Manager: SystemManager(), Name: "*"}
	pattern, _ := unit.Path() // Without a home directory it is empty, and matches nothing.
	path := unitFor(root, pattern)
	switch {
	case path == "":
		return []string{"errand gateway install"}
	case unit.Manager == Launchd:
		return nil // It loads each file that is there.
	}

	unit.Name = strings.TrimSuffix(filepath.Base(path), ".service")
	commands := unit.Enable(path)
	if unitFor(root, filepath.Join(filepath.Dir(path), "*.wants", "*.service")) != "" {
		commands = commands[len(commands)-1:]
	}
	if me, err := user.Current(); err == nil && isFile(filepath.Join(lingerers, me.Username)) {
		commands = commands[:len(commands)-1]
	}
	var steps []string
	for _, command := range commands {
		steps = append(steps, describe.Command(command))
	}
	return steps
}

func isFile(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// unitFor returns the first of the files that match a pattern which runs a state root's gateway, or "".
func unitFor(root home.Root, pattern string) string {
	// The last three are how a person might write it.
	setting := home.EnvStateDir + "=" + escapeForSystemd(string(root))
	mentions := []string{"<string>" + html.EscapeString(string(root)) + "</string>",
		setting + `"`, setting + "\n", setting + " "}
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		content, _ := os.ReadFile(path)
		text := string(content)
		namesRoot := slices.ContainsFunc(mentions, func(mention string) bool { return strings.Contains(text, mention) })
		if namesRoot && strings.Contains(text, "gateway") {
			return path
		}
	}
	return ""
}
