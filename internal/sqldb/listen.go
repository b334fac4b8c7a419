package sqldb

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/errand-run/errand/internal/util/pace"
)

const (
	// maxTopicBytes bounds the topics of one notification. Escaped as JSON, they must still fit in
	// PostgreSQL's 8,000 bytes.
	maxTopicBytes = 1200
	// pingAfter is how long a listener receives nothing before it tests its connection.
	pingAfter      = 10 * time.Second
	reconnectDelay = 250 * time.Millisecond
)

// notification is what one process tells the others of a commit.
type notification struct {
	From   string  `json:"from"`
	Topics []Topic `json:"topics"`
}

// notify sends topics to the other processes. In a transaction, they go out with its commit.
func (db *DB) notify(ctx context.Context, s *statements, topics []Topic) error {
	if db.opts.IsLocal != nil {
		topics = slices.DeleteFunc(slices.Clone(topics), db.opts.IsLocal)
	}
	var payloads []string
	for rest := slices.Compact(slices.Sorted(slices.Values(topics))); len(rest) > 0; {
		n, size := 1, len(rest[0])
		for ; n < len(rest) && size+len(rest[n]) < maxTopicBytes; n++ {
			size += len(rest[n])
		}
		payload, _ := json.Marshal(notification{db.process, rest[:n]}) // It is all text.
		payloads, rest = append(payloads, string(payload)), rest[n:]
	}
	if payloads == nil {
		return nil
	}
	return s.send(ctx, `SELECT pg_notify($1, payload) FROM unnest($2::text[]) payload`, db.channel, payloads)
}

// Announce is Wake for the watchers of every process.
func (db *DB) Announce(ctx context.Context, topic Topic) error {
	db.Wake(topic)
	if db.server == nil {
		return nil
	}
	return db.notify(ctx, db.pool, []Topic{topic})
}

// Listen wakes this process's watchers for the commits of all others, until ctx ends.
// The database must be on PostgreSQL.
func (db *DB) Listen(ctx context.Context) {
	for ctx.Err() == nil {
		db.listenOnce(ctx)
		// What ended this connection has most likely ended the idle ones too.
		db.server.SetMaxIdleConns(0)
		db.server.SetMaxIdleConns(poolSize)
		pace.Sleep(ctx, reconnectDelay)
	}
}

// listenOnce returns when its connection fails. It reports no error, as the next query will.
func (db *DB) listenOnce(ctx context.Context) {
	conn, err := pgx.ConnectConfig(ctx, db.server.Config)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close(ctx) }()
	if _, err = conn.Exec(ctx, `LISTEN `+db.channel); err == nil {
		db.WakeAll() // For all that was committed while nothing listened.
	}
	for err == nil {
		if err = db.receive(ctx, conn); errors.Is(err, context.DeadlineExceeded) {
			check, cancel := context.WithTimeout(ctx, connectTimeout)
			err = conn.Ping(check)
			cancel()
		}
	}
}

func (db *DB) receive(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, pingAfter)
	defer cancel()
	received, err := conn.WaitForNotification(ctx)
	var n notification
	if err == nil && json.Unmarshal([]byte(received.Payload), &n) == nil && n.From != db.process {
		db.watchers.wake(n.Topics...)
	}
	return err
}
