package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/errand-run/errand/internal/util/durable"
	"github.com/errand-run/errand/internal/util/jsonlines"
	"github.com/errand-run/errand/task"
)

// Journal is a directory with copies of the records that a restore must not take from an old backup,
// such as a pause. Only a restore reads it. The empty Journal keeps nothing.
type Journal string

// Copy is a record as it last was. Record is nil if it has been deleted.
type Copy[T any] struct {
	ID     string `json:"id"`
	Record *T     `json:"record"`
}

// Copies is a kind of record that changes seldom, and has a file each in the journal.
type Copies[T any] struct {
	Dir  string
	Find func(ctx context.Context, r Reader, id string) (record T, found bool, err error)
}

// Update copies a record to the journal once tx is committed.
func (c Copies[T]) Update(ctx context.Context, tx *Tx, id string) {
	if tx.opts.Journal == "" {
		return
	}
	// An id may hold any character.
	path := filepath.Join(string(tx.opts.Journal), c.Dir, fmt.Sprintf("%x.json", sha256.Sum256([]byte(id))))
	tx.OnCommit(func() {
		if err := c.write(context.WithoutCancel(ctx), tx.ledger.Reader, id, path); err != nil {
			_ = os.Remove(path) // An outdated copy would overrule a newer backup.
			tx.opts.Log.Warn("cannot keep a change for a later restore", "file", path, "error", err)
		}
	})
}

// write reads the record under a lock, so the last writer has the latest, in whatever order they come.
func (c Copies[T]) write(ctx context.Context, r Reader, id, path string) error {
	if err := durable.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	// A child that is being started shares the lock, which a close alone would then leave held.
	defer func() { _ = syscall.Flock(int(dir.Fd()), syscall.LOCK_UN) }()
	record, found, err := c.Find(ctx, r, id)
	if err != nil {
		return err
	}
	latest := Copy[T]{ID: id}
	if found {
		latest.Record = &record
	}
	data, err := json.Marshal(latest)
	if err != nil {
		return err
	}
	return durable.WriteFile(path, data)
}

// Read returns all the copies. It fails for one that is damaged, which might be that of a pause.
func (c Copies[T]) Read(journal Journal) ([]Copy[T], error) {
	var copies []Copy[T]
	err := journal.readEach(c.Dir, ".json", func(data []byte) error {
		copies = append(copies, Copy[T]{})
		return json.Unmarshal(data, &copies[len(copies)-1])
	})
	return copies, err
}

// Entries is a kind of record that comes often and never changes. The journal has a file of them for
// each day, which is not synced.
type Entries[T any] struct {
	Dir  string
	Keep time.Duration
}

// Add adds a record to the journal once tx is committed.
func (e Entries[T]) Add(tx *Tx, record T) {
	if tx.opts.Journal == "" {
		return
	}
	dir := filepath.Join(string(tx.opts.Journal), e.Dir)
	tx.OnCommit(func() {
		if err := e.write(dir, tx.Now, record); err != nil {
			tx.opts.Log.Warn("cannot keep a change for a later restore", "directory", dir, "error", err)
		}
	})
}

func (e Entries[T]) write(dir string, now task.Time, record T) error {
	nameAt := func(at task.Time) string { return at.Time().UTC().Format(time.DateOnly) + ".jsonl" }
	path := filepath.Join(dir, nameAt(now))
	if _, err := os.Stat(path); err != nil {
		if err := durable.MkdirAll(dir); err != nil {
			return err
		}
		days, _ := os.ReadDir(dir) // What cannot be deleted today is tried again tomorrow.
		for _, day := range days {
			if day.Name() < nameAt(now.Add(-e.Keep)) {
				_ = os.Remove(filepath.Join(dir, day.Name()))
			}
		}
	}
	return jsonlines.Append(path, record)
}

// Read returns the records, oldest first, without any that a power cut has torn.
func (e Entries[T]) Read(journal Journal) ([]T, error) {
	var records []T
	err := journal.readEach(e.Dir, ".jsonl", func(data []byte) error {
		records = append(records, jsonlines.Decode[T](data)...)
		return nil
	})
	return records, err
}

func (j Journal) readEach(dir, extension string, use func(data []byte) error) error {
	files, err := os.ReadDir(filepath.Join(string(j), dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, file := range files {
		if filepath.Ext(file.Name()) != extension {
			continue
		}
		path := filepath.Join(string(j), dir, file.Name())
		data, err := os.ReadFile(path)
		if err == nil {
			err = use(data)
		}
		if err != nil {
			return fmt.Errorf("read %s: %w; mend that file or move it away, and try again", path, err)
		}
	}
	return err
}
