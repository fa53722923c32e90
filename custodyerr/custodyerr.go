// Package custodyerr declares the types that package custody offers as custody.Error and custody.Code.
// They stand apart so that every layer of Custody can return them. A game has no need to import this package.
package custodyerr

import (
	"fmt"
	"strings"
)

// Code classifies an [Error]. A Code is itself an error, so that it can be the target of errors.Is.
type Code string

func (c Code) Error() string { return "custody: " + c.words() }

func (c Code) words() string { return strings.ReplaceAll(string(c), "_", " ") }

// Error says what failed and why. Errors are shared between callers, so treat one as read-only.
type Error struct {
	Code       Code   // which of the Err variables of package custody it matches
	Op         string // the call that failed
	Kind, ID   string // the record, if there is one
	Holder     string // the server that holds the record, for custody.ErrHeld
	Constraint string // the violated constraint, where the database names it
	Attempts   int    // how often the call was tried, if the retry policy ran out
	Retryable  bool   // whether making the same call again can succeed, and is safe
	Detail     string
	Err        error // the cause, which errors.Is and errors.As reach
}

// Error names the call, the record and the cause.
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
