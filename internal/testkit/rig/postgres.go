package rig

import (
	"fmt"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/testkit/ledgertest"
)

// onPostgres makes each new installation the one node of a fleet.
var onPostgres bool

// MainOnBoth is Main, and runs the tests a second time with their ledgers on PostgreSQL.
func MainOnBoth(m *testing.M) int {
	return withBinaries(func() int {
		code := m.Run()
		onPostgres = true
		return max(code, m.Run())
	})
}

func (r *Rig) chooseEngine() {
	if onPostgres {
		r.T.Log("the ledger is on PostgreSQL")
		r.Database = ledgertest.EmptyPostgres(r.T)
	}
}

// withDatabase adds the installation's database to a config.
func (r *Rig) withDatabase(config string) string {
	const section = "[gateway]\n"
	if r.Database == "" {
		return config
	}
	if !strings.Contains(config, section) {
		config += section
	}
	return strings.Replace(config, section, fmt.Sprintf("%sdatabase = %q\n", section, r.Database), 1)
}
