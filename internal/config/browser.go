package config

import "github.com/errand-run/errand/internal/util/hosts"

// Browser is the [browser] section: the browser of the built-in agents.
type Browser struct {
	// AllowHosts lists what it may reach on this machine and on private networks. Each is a host such as
	// "wiki.lan", one port of a host such as "localhost:3000", or a range such as "10.1.0.0/16".
	AllowHosts []HostRule `toml:"allow_hosts"`
}

// HostRule is a hosts.Rule in the config.
type HostRule struct{ hosts.Rule }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *HostRule) UnmarshalText(text []byte) (err error) {
	r.Rule, err = hosts.ParseRule(string(text))
	if err != nil {
		return located(text, err)
	}
	return nil
}
