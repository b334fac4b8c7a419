package rig

import (
	"fmt"
	"os"
	"path/filepath"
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

// Stored returns all that the ledger holds, on either engine, with its bytes as text.
func (r *Rig) Stored() (all string) {
	r.T.Helper()
	var err error
	if r.Database != "" {
		err = ledgertest.Dial(r.T, r.Database).QueryRowContext(r.T.Context(), `SELECT
			string_agg(query_to_xml(format('SELECT * FROM %I', table_name), false, false, '')::text, '')
			|| (SELECT COALESCE(string_agg(encode(data, 'escape'), '' ORDER BY task_id, end_offset), '')
			FROM log_copies)
			|| (SELECT COALESCE(string_agg(encode(sealed, 'escape'), ''), '') FROM parcels)
			FROM information_schema.tables WHERE table_schema = current_schema()`).Scan(&all)
	} else {
		path := filepath.Join(r.Root, "state", "errand.sqlite")
		wal, _ := os.ReadFile(path + "-wal") // It is gone after a clean stop.
		var file []byte
		file, err = os.ReadFile(path)
		all = string(wal) + string(file)
	}
	if err != nil {
		r.T.Fatal(err)
	}
	return all
}
