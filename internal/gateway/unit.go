package gateway

import (
	"fmt"
	"html"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Manager is a system's service manager.
type Manager string

// The managers.
const (
	Systemd Manager = "systemd"
	Launchd Manager = "launchd"
)

const maxUnitName = 64

// Unit describes the gateway as one user's service.
type Unit struct {
	Manager Manager
	Name    string
	// Program is the absolute path of errand.
	Program string
	Env     []Variable
}

// Variable is a part of a service's environment.
type Variable struct{ Name, Value string }

// Path returns where the manager looks for the unit's file.
func (u Unit) Path() (string, error) {
	config := os.Getenv("XDG_CONFIG_HOME")
	if u.Manager == Systemd && filepath.IsAbs(config) {
		return filepath.Join(config, "systemd/user", u.Name+".service"), nil
	}
	dir, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("find the directory for services: %w; set it, or use --print", err)
	}
	if u.Manager == Launchd {
		return filepath.Join(dir, "Library/LaunchAgents", u.Name+".plist"), nil
	}
	return filepath.Join(dir, ".config/systemd/user", u.Name+".service"), nil
}

// Enable returns the commands that put the unit's file to work.
func (u Unit) Enable(path string) [][]string {
	if u.Manager == Launchd {
		return [][]string{{"launchctl", "bootstrap", "gui/" + strconv.Itoa(os.Getuid()), path}}
	}
	return [][]string{
		{"systemctl", "--user", "daemon-reload"},
		{"systemctl", "--user", "enable", "--now", u.Name + ".service"},
		{"loginctl", "enable-linger"}, // Or logging out would end the gateway and its work.
	}
}

// Text returns the content of the unit's file.
func (u Unit) Text() (string, error) {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if len(u.Name) > maxUnitName || strings.IndexAny(u.Name, letters) != 0 ||
		strings.Trim(u.Name, letters+".-_") != "" {
		return "", fmt.Errorf(
			"%q cannot name a service; use up to %d letters, digits, dots and dashes, as in errand-work", u.Name,
			maxUnitName)
	}
	for _, v := range append([]Variable{{"errand's path", u.Program}}, u.Env...) {
		if !utf8.ValidString(v.Value) || strings.ContainsFunc(v.Value, unicode.IsControl) {
			return "", fmt.Errorf(
				"%s is %q, which a service's file cannot hold; use a value without control characters", v.Name, v.Value)
		}
	}
	if u.Manager == Launchd {
		return u.launchd(), nil
	}
	if strings.ContainsAny(u.Program, `"'\`) {
		return "", fmt.Errorf(
			"systemd runs no program with a quote or a backslash in its path, as %s has; move errand, or link to it",
			u.Program)
	}
	return u.systemd(), nil
}

// escapeForSystemd leaves a dollar sign, which is plain text in both places where a value goes.
func escapeForSystemd(value string) string {
	return strings.NewReplacer(`\`, `\\`, `"`, `\"`, `%`, `%%`).Replace(value)
}

func (u Unit) systemd() string {
	var env strings.Builder
	for _, v := range u.Env {
		fmt.Fprintf(&env, "Environment=\"%s=%s\"\n", v.Name, escapeForSystemd(v.Value))
	}
	return `[Unit]
Description=errand gateway

[Service]
ExecStart="` + escapeForSystemd(u.Program) + `" gateway run --replace
` + env.String() + `Restart=on-failure
RestartSec=2
# Running work outlives the gateway, and the next one adopts it.
KillMode=process
# One task that runs out of memory must not stop the gateway.
OOMPolicy=continue

[Install]
WantedBy=default.target
`
}

func (u Unit) launchd() string {
	var env strings.Builder
	for _, v := range u.Env {
		fmt.Fprintf(&env, "\t\t<key>%s</key>\n\t\t<string>%s</string>\n", v.Name, html.EscapeString(v.Value))
	}
	return `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
	<key>Label</key>
	<string>` + u.Name + `</string>
	<key>ProgramArguments</key>
	<array>
		<string>` + html.EscapeString(u.Program) + `</string>
		<string>gateway</string>
		<string>run</string>
		<string>--replace</string>
	</array>
	<key>EnvironmentVariables</key>
	<dict>
` + env.String() + `	</dict>
	<key>RunAtLoad</key>
	<true/>
	<key>KeepAlive</key>
	<dict>
		<key>SuccessfulExit</key>
		<false/>
	</dict>
	<!-- Running work outlives the gateway, and the next one adopts it. -->
	<key>AbandonProcessGroup</key>
	<true/>
	<!-- Under any other type, launchd throttles the processor and disk use of every task. -->
	<key>ProcessType</key>
	<string>Interactive</string>
</dict>
</plist>
`
}
