package sandbox

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/errand-run/errand/internal/util/hosts"
)

// presets are the hosts from which each package manager downloads. No forge is among them,
// since a host that takes uploads is a way out.
var presets = map[string][]string{
	"cargo":    {"index.crates.io", "static.crates.io"},
	"composer": {"repo.packagist.org"},
	"conda":    {"conda.anaconda.org", "repo.anaconda.com"},
	"gem":      {"rubygems.org", "index.rubygems.org"},
	"go":       {goProxyHost, "sum.golang.org"},
	"maven":    {"repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "services.gradle.org"},
	"npm":      {"registry.npmjs.org", "registry.yarnpkg.com"},
	"nuget":    {"api.nuget.org"},
	"pip":      {"pypi.org", "files.pythonhosted.org"},
}

// Presets returns the names that stand for a package manager's hosts.
func Presets() []string { return slices.Sorted(maps.Keys(presets)) }

// ExpandHosts checks hosts as people write them, and replaces each preset by its hosts.
func ExpandHosts(written []string) ([]string, error) {
	var all []string
	for _, text := range written {
		text = strings.ToLower(strings.TrimSpace(text))
		if preset, ok := presets[text]; ok {
			all = append(all, preset...)
			continue
		}
		rule, err := hosts.ParseRule(text)
		switch {
		case err != nil:
			return nil, err
		case rule.IsLoopback() && rule.Port == 0:
			return nil, fmt.Errorf("%s would open every server on this machine; give a port, as in localhost:11434",
				text)
		case rule.Host != "" && rule.Port == 0 && !strings.ContainsAny(rule.Host, ".:"):
			return nil, fmt.Errorf("%.80q is no preset; those are %s. For a host of that name, add its port",
				text, strings.Join(Presets(), ", "))
		}
		all = append(all, text)
	}
	return all, nil
}

// ParseHosts reads hosts that ExpandHosts has returned.
func ParseHosts(expanded []string) []hosts.Rule {
	var rules []hosts.Rule
	for _, text := range expanded {
		if rule, err := hosts.ParseRule(text); err == nil {
			rules = append(rules, rule)
		}
	}
	return rules
}
