package ledger

// Wake makes a topic's watchers look again, for news that is not in the ledger.
func (l *Ledger) Wake(topic Topic) { l.bells.ring(topic) }
