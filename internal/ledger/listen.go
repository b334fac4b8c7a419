package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/errand-run/errand/internal/util/pace"
)

const (
	// maxNews leaves room, below PostgreSQL's 8,000 bytes, for JSON's escapes.
	maxNews = 1200
	// quietCheck is how long a listener hears nothing before it tests its connection.
	quietCheck = 10 * time.Second
	relisten   = 250 * time.Millisecond
)

// news is what one process tells the others of a commit.
type news struct {
	From   string  `json:"from"`
	Topics []Topic `json:"topics"`
}

// ownNews returns the topics that a commit wakes in this process. Where offers are
// dispatched, new work waits for that, or each node would keep all that it was given.
func (l *Ledger) ownNews(done effects) []Topic {
	if l.opts.Offer == nil {
		for _, o := range done.offers {
			done.changed = append(done.changed, TopicQueue(o.Lane))
		}
	}
	return done.changed
}

// withoutQueues leaves out the topics that only concern this node. Others hear of new
// work through an offer, one node at a time, and a free slot here is nothing to them.
func withoutQueues(topics []Topic) []Topic {
	return slices.DeleteFunc(slices.Clone(topics), func(t Topic) bool {
		return strings.HasPrefix(string(t), string(TopicQueue("")))
	})
}

// notify has the other processes woken when s commits.
func (l *Ledger) notify(ctx context.Context, s *statements, topics []Topic) error {
	var payloads []string
	for rest := slices.Compact(slices.Sorted(slices.Values(topics))); len(rest) > 0; {
		n, size := 1, len(rest[0])
		for ; n < len(rest) && size+len(rest[n]) < maxNews; n++ {
			size += len(rest[n])
		}
		payload, _ := json.Marshal(news{l.process, rest[:n]}) // It is all text.
		payloads, rest = append(payloads, string(payload)), rest[n:]
	}
	if payloads == nil {
		return nil
	}
	return s.send(ctx, `SELECT pg_notify($1, payload) FROM unnest($2::text[]) payload`, l.channel, payloads)
}

// Announce is Wake for the watchers of every process.
func (l *Ledger) Announce(ctx context.Context, topic Topic) error {
	l.Wake(topic)
	if l.server == nil {
		return nil
	}
	return l.notify(ctx, l.statements, []Topic{topic})
}

// Listen wakes this process's watchers for the commits of all others, until ctx ends.
// The ledger must be on PostgreSQL.
func (l *Ledger) Listen(ctx context.Context) {
	for ctx.Err() == nil {
		l.listenOnce(ctx)
		// What ended this connection has most likely ended the idle ones too.
		l.server.SetMaxIdleConns(0)
		l.server.SetMaxIdleConns(poolSize)
		pace.Sleep(ctx, relisten)
	}
}

// listenOnce returns when its connection fails. Others report that the database is away.
func (l *Ledger) listenOnce(ctx context.Context) {
	conn, err := pgx.ConnectConfig(ctx, l.server.Config)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close(ctx) }()
	if _, err = conn.Exec(ctx, `LISTEN `+l.channel); err == nil {
		l.WakeAll() // For all that was committed while nothing listened.
	}
	for err == nil {
		if err = l.hearNews(ctx, conn); errors.Is(err, context.DeadlineExceeded) {
			check, cancel := context.WithTimeout(ctx, connectTime)
			err = conn.Ping(check)
			cancel()
		}
	}
}

func (l *Ledger) hearNews(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, quietCheck)
	defer cancel()
	heard, err := conn.WaitForNotification(ctx)
	var n news
	if err == nil && json.Unmarshal([]byte(heard.Payload), &n) == nil && n.From != l.process {
		l.bells.ring(n.Topics...)
	}
	return err
}
