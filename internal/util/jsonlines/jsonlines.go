// Package jsonlines keeps records in a file, each as one line of JSON. The file is not synced, so a
// power cut may leave its last line torn.
package jsonlines

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
)

// Append adds a record to a file, and makes the file if need be.
func Append[T any](path string, record T) error {
	line, err := json.Marshal(record)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	// The break comes first, or a torn line would take this record with it.
	_, err = f.Write(append([]byte("\n"), line...))
	return errors.Join(err, f.Close())
}

// Decode returns the records in a file's content, without those that are torn.
func Decode[T any](data []byte) (records []T) {
	for line := range bytes.Lines(data) {
		var record T
		if json.Unmarshal(line, &record) == nil {
			records = append(records, record)
		}
	}
	return records
}
