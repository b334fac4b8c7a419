package config

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

const (
	maxLabel  = 63
	maxLabels = 32
)

// Label returns a node's name or label in its one spelling.
func Label(text string) (string, error) {
	label := strings.ToLower(strings.TrimSpace(text))
	if label == "" || len(label) > maxLabel || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_.=") != "" {
		return "", fmt.Errorf(
			"%.80q is not a name or a label of a node; use up to %d letters, digits and the signs - _ . =", text,
			maxLabel)
	}
	return label, nil
}

// DatabaseURL returns that of the fleet's ledger, or "" where the ledger is in SQLite.
func (c *Config) DatabaseURL() string {
	if c.Gateway.DatabaseEnv != "" {
		return strings.TrimSpace(c.Getenv(c.Gateway.DatabaseEnv))
	}
	return strings.TrimSpace(c.Gateway.Database)
}

// HasPassword reports whether the file itself holds the database's password.
func (c *Config) HasPassword() bool { return c.Gateway.Database != "" && c.databasePassword() != "" }

func (c *Config) databasePassword() string {
	u, err := url.Parse(c.DatabaseURL())
	if err != nil {
		return ""
	}
	password, set := u.User.Password()
	if set {
		return password
	}
	return u.Query().Get("password")
}

func (c *Config) completeFleet() (err error) {
	g := &c.Gateway
	address := c.DatabaseURL()
	switch {
	case g.Database != "" && g.DatabaseEnv != "":
		return errors.New("gateway.database and gateway.database_env are both set; keep one")
	case g.DatabaseEnv != "" && address == "":
		// To go on with SQLite would keep the work in the wrong place.
		return fmt.Errorf("gateway.database_env names %s, which is not set; set it in errand.env", g.DatabaseEnv)
	case address != "" && !strings.HasPrefix(address, "postgres://") && !strings.HasPrefix(address, "postgresql://"):
		return errors.New("gateway.database is not a PostgreSQL URL; write it as " +
			"postgres://USER:PASSWORD@HOST:5432/NAME, or leave it out for SQLite")
	case len(g.Labels) > maxLabels:
		return fmt.Errorf("gateway.labels has %d labels; use up to %d", len(g.Labels), maxLabels)
	}
	if g.Node != "" {
		if g.Node, err = Label(g.Node); err != nil {
			return fmt.Errorf("gateway.node: %w", err)
		}
	}
	for i, label := range g.Labels {
		if g.Labels[i], err = Label(label); err != nil {
			return fmt.Errorf("gateway.labels: %w", err)
		}
	}
	g.Labels = slices.Compact(slices.Sorted(slices.Values(g.Labels)))
	return nil
}
