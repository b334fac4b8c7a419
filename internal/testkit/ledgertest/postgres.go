package ledgertest

import (
	"context"
	"crypto/rand"
	"net/url"
	"strings"
	"testing"

	"github.com/errand-run/errand/internal/sqldb"
	"github.com/errand-run/errand/internal/testkit/need"
)

// EmptyPostgres returns the URL of a new schema, which is dropped when the test ends.
func EmptyPostgres(t testing.TB) string {
	t.Helper()
	server := need.Postgres(t)
	db, schema := Dial(t, server), "errand_test_"+strings.ToLower(rand.Text())
	db.SetMaxIdleConns(0)
	if _, err := db.ExecContext(t.Context(), `CREATE SCHEMA `+schema); err != nil {
		t.Fatal(err)
	}
	closeLater(t, func() error {
		_, err := db.ExecContext(context.Background(), `DROP SCHEMA `+schema+` CASCADE`)
		return err
	})
	u, err := url.Parse(server)
	if err != nil {
		t.Fatal(err)
	}
	query := u.Query()
	query.Set("search_path", schema)
	query.Set("synchronous_commit", "off") // No test crashes this server.
	u.RawQuery = query.Encode()
	return u.String()
}

// Dial returns connections to a database, which are closed when the test ends.
func Dial(t testing.TB, url string) *sqldb.Postgres {
	t.Helper()
	db, err := sqldb.Dial(url)
	if err != nil {
		t.Fatal(err)
	}
	closeLater(t, db.Close)
	return db
}
