// Package fault defines the one error type that every layer returns.
package fault

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Code classifies an [Error]. A Code is itself an error, so that it can be the target of errors.Is.
type Code string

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

func (c Code) Error() string { return "custody: " + c.words() }

func (c Code) words() string { return strings.ReplaceAll(string(c), "_", " ") }

// Error says what failed and why. Errors are shared between callers, so treat one as read-only.
type Error struct {
	Code       Code
	Op         string // the call that failed
	Kind, ID   string // the record, if there is one
	Holder     string // the server that holds the record, for Held
	Constraint string // the violated constraint, where the database names it
	Attempts   int    // how often the call was tried, if the retry policy ran out
	Retryable  bool   // whether making the same call again can succeed, and is safe
	Detail     string
	Err        error // the cause
}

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

func (e *Error) Error() string {
	var b strings.Builder
	b.WriteString("custody:")
	if e.Op != "" {
		b.WriteString(" " + e.Op)
	}
	if e.Kind != "" {
		b.WriteString(" " + e.Kind)
	}
	if e.ID != "" {
		fmt.Fprintf(&b, " %.256q", e.ID)
	}
	if e.Op != "" || e.Kind != "" {
		b.WriteString(":")
	}
	b.WriteString(" " + e.Code.words())
	if e.Holder != "" {
		fmt.Fprintf(&b, " by %q", e.Holder)
	}
	if e.Attempts > 1 {
		fmt.Fprintf(&b, " after %d attempts", e.Attempts)
	}
	if e.Detail != "" {
		b.WriteString(": " + e.Detail)
	}
	if e.Err != nil {
		b.WriteString(": " + strings.TrimPrefix(e.Err.Error(), "custody: "))
	}
	return b.String()
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Is matches the error's code.
func (e *Error) Is(target error) bool { return target == e.Code }
