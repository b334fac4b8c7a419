package api

// Reader announces, with a submission, that the caller will read all of the output of a command
// or a coding agent. The work then waits for the caller as it would for the reader of a pipe.
//
// The caller follows the log with LogQuery.AsReader, and sends a ReaderPosition as it goes.
// After 30 seconds without one, the work no longer waits.
type Reader struct {
	// SeparateStreams keeps standard output and error apart, at the price of their exact order.
	// All that a check prints then counts as standard error.
	SeparateStreams bool `json:"separateStreams,omitempty"`
}

// ReaderPosition says how far a task's Reader has got.
type ReaderPosition struct {
	// Cursor is that of the last chunk that the reader has, or empty if it has none.
	Cursor string `json:"cursor,omitempty"`
	// Gone lets the work go on without the reader, for good.
	Gone bool `json:"gone,omitempty"`
}
