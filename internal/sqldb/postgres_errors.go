package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// Explain says what an error from the database means for the user.
func (p *Postgres) Explain(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		class := e.Code[:2] // The codes are in the appendix "PostgreSQL Error Codes" of its manual.
		switch {
		case class == "28":
			return fmt.Errorf("the database %s refused the login: %s; correct the user and the password in its URL",
				p.Name, e.Message)
		case class == "3D":
			return fmt.Errorf("the database %s does not exist; make it with createdb, or correct its URL", p.Name)
		case class == "3F", e.Code == "42501":
			return fmt.Errorf("the database %s refused: %s; its user must own a schema, as the database's owner does",
				p.Name, e.Message)
		case e.Code == "53100":
			return Errorf(ErrDiskFull,
				"the disk of the database %s is full; free some space and try again; running work goes on", p.Name)
		// The connection failed, the server is short of resources or stopping, it ended an idle
		// transaction, or it is a standby.
		case class == "08", class == "53", class == "57", e.Code == "25P03", e.Code == "25006":
			return p.unreachable(e.Message)
		}
	}
	if e, ok := errors.AsType[*net.OpError](err); ok {
		return p.unreachable(e.Err.Error())
	}
	if e, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return p.unreachable(strings.Join(strings.Fields(e.Unwrap().Error()), " "))
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return p.unreachable("it does not answer")
	}
	if pgconn.SafeToRetry(err) || errors.Is(err, driver.ErrBadConn) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, io.EOF) || errors.Is(err, sql.ErrTxDone) || errors.Is(err, sql.ErrConnDone) {
		return p.unreachable("the connection was lost")
	}
	return fmt.Errorf("the ledger %s: %w", p.Name, err)
}

func (p *Postgres) unreachable(cause string) error {
	return Errorf(ErrUnreachable,
		"the database %s cannot be reached (%s); check the server and the URL. Work that is running goes on, "+
			"and is recorded when the database is back",
		p.Name, cause)
}
