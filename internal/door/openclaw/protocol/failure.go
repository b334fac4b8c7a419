package protocol

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/errand-run/errand/client/api"
)

const (
	codeInvalid     = "INVALID_REQUEST"
	codeForbidden   = "FORBIDDEN"
	codeUnavailable = "UNAVAILABLE"

	protocolMismatch = "PROTOCOL_MISMATCH"
)

// failure is the protocol's error.
type failure struct {
	Code      string  `json:"code"`
	Message   string  `json:"message"`
	Details   details `json:"details,omitzero"`
	Retryable bool    `json:"retryable,omitempty"`
	// payload goes beside the error in its response.
	payload any
}

type details struct {
	Code             string  `json:"code"`
	ExpectedProtocol int     `json:"expectedProtocol,omitempty"`
	MissingScope     scope   `json:"missingScope,omitempty"`
	RequiredScopes   []scope `json:"requiredScopes,omitempty"`
	JobID            string  `json:"jobId,omitempty"`
	ExpectedRevision string  `json:"expectedConfigRevision,omitempty"`
	ActualRevision   string  `json:"actualConfigRevision,omitempty"`
}

func (f *failure) Error() string { return f.Message }

func (f *failure) with(d details) *failure {
	f.Details = d
	return f
}

func refusal(format string, args ...any) *failure {
	return &failure{Code: codeInvalid, Message: fmt.Sprintf(format, args...)}
}

// badParams is an error like the service's own for bad input, so it is worded as those are.
func badParams(format string, args ...any) error {
	return &api.Error{Status: http.StatusBadRequest, Code: api.CodeInvalid, Message: fmt.Sprintf(format, args...)}
}

func failureOf(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	f := &failure{Code: codeUnavailable, Message: err.Error()}
	e, ok := errors.AsType[*api.Error](err)
	switch {
	case !ok:
	case e.Code == api.CodeForbidden:
		f.Code = codeForbidden
	case e.Status < http.StatusInternalServerError:
		f.Code = codeInvalid
	}
	return f
}

func isFailure(err error) bool { return errors.As(err, new(*failure)) }
