package service

import "github.com/errand-run/errand/internal/admission/input"

// The limits on what a caller sends. docs/limits.md lists them.
const (
	maxName   = input.MaxName
	maxLabel  = input.MaxLabel
	maxURL    = input.MaxURL
	maxText   = input.MaxText
	maxResult = input.MaxResult
	maxPrompt = input.MaxPrompt
)

// sized is a value with its limit.
type sized struct {
	what  string
	size  int
	limit int
}

func checkSizes(values ...sized) error {
	for _, v := range values {
		if err := input.CheckSize(v.what, v.size, v.limit); err != nil {
			return err
		}
	}
	return nil
}
