package gateway

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/errand-run/errand/internal/config"
	"github.com/errand-run/errand/internal/config/home"
	"github.com/errand-run/errand/internal/sqldb"
)

// databaseID is the same for two URLs that lead to one ledger with different passwords or options.
func databaseID(url string) string {
	if url == "" {
		return ""
	}
	db, err := sqldb.Dial(url)
	if err != nil {
		return "unusable"
	}
	defer db.Close()
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(db.Name+" "+db.Config.RuntimeParams["search_path"])))
}

// OnAnotherLedger reports whether a gateway runs on some other ledger than the settings now name.
func OnAnotherLedger(root home.Root, settings *config.Config) bool {
	g, _ := root.Gateway()
	return g != nil && g.URL != "" && g.Database != databaseID(settings.DatabaseURL())
}

// CheckDatabase logs in to the fleet's database, if the settings name one, and changes nothing.
func CheckDatabase(ctx context.Context, settings *config.Config) error {
	if settings.DatabaseURL() == "" {
		return nil
	}
	db, err := sqldb.Dial(settings.DatabaseURL())
	if err != nil {
		return err
	}
	defer db.Close()
	return db.Explain(db.PingContext(ctx))
}
