// Package fault makes and inspects the one error type that every layer returns.
package fault

import (
	"context"
	"errors"
	"fmt"

	"github.com/custody/custody/custodyerr"
)

// The types are public, since callers of package custody read them.
type (
	Error = custodyerr.Error
	Code  = custodyerr.Code
)

// The codes. Package custody documents each as an Err variable.
const (
	NotFound       Code = "not_found"
	Exists         Code = "exists"
	Conflict       Code = "conflict"
	Held           Code = "held"
	Busy           Code = "busy"
	HasMail        Code = "has_mail"
	KeyReused      Code = "key_reused"
	Released       Code = "released"
	HandedOff      Code = "handed_off"
	Lost           Code = "lost"
	Unbalanced     Code = "unbalanced"
	Invalid        Code = "invalid"
	Schema         Code = "schema"
	TxScope        Code = "tx_scope"
	Unavailable    Code = "unavailable"
	OutcomeUnknown Code = "outcome_unknown"
	ForeignKey     Code = "foreign_key"
	NotNull        Code = "not_null"
	Check          Code = "check"
	Timeout        Code = "timeout"
	Canceled       Code = "canceled"
	Config         Code = "configuration"
	Database       Code = "database"
)

// New returns an error with a formatted detail.
func New(code Code, format string, args ...any) *Error {
	return Wrap(code, nil, format, args...)
}

// Wrap returns an error with a cause and a formatted detail, which may be empty.
func Wrap(code Code, cause error, format string, args ...any) *Error {
	retryable := code == Unavailable || code == Busy || code == Held || code == Timeout
	return &Error{Code: code, Err: cause, Detail: fmt.Sprintf(format, args...), Retryable: retryable}
}

// Closed is the error of a call on a closed store.
func Closed() *Error { return &Error{Code: Unavailable, Detail: "the store is closed"} }

// Context returns the error of a call that stopped, without committing, because ctx ended.
func Context(ctx context.Context) *Error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return Wrap(Timeout, ctx.Err(), "")
	}
	return Wrap(Canceled, ctx.Err(), "")
}

// CodeOf returns the code of the outermost *Error in err, or "".
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}

// Transient reports whether the retry policy applies to err.
func Transient(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == Unavailable && e.Retryable
}

// During fills in the operation and the record where err lacks them. An error of the caller's own is returned as it is.
func During(err error, op, kind, id string) error {
	e, ok := err.(*Error) //nolint:errorlint // a wrapped error is the caller's and keeps its wrapping
	if !ok {
		return err
	}
	named := *e
	if named.Op == "" {
		named.Op = op
	}
	if named.Kind == "" {
		named.Kind, named.ID = kind, id
	}
	return &named
}
