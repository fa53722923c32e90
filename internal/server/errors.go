package server

import (
	"errors"
	"fmt"
	"strings"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectproto"

	"github.com/custody/custody/internal/fault"
	pb "github.com/custody/custody/proto/custody/v1"
)

// overloaded is the code of a call that was turned away for now.
const overloaded = "overloaded"

var statuses = map[fault.Code]connect.Code{
	overloaded:           connect.CodeResourceExhausted,
	fault.NotFound:       connect.CodeNotFound,
	fault.Exists:         connect.CodeAlreadyExists,
	fault.Conflict:       connect.CodeAborted,
	fault.Busy:           connect.CodeAborted,
	fault.Held:           connect.CodeFailedPrecondition,
	fault.HasMail:        connect.CodeFailedPrecondition,
	fault.Lost:           connect.CodeFailedPrecondition,
	fault.Schema:         connect.CodeFailedPrecondition,
	fault.KeyReused:      connect.CodeInvalidArgument,
	fault.Unbalanced:     connect.CodeFailedPrecondition,
	fault.Invalid:        connect.CodeInvalidArgument,
	fault.Unavailable:    connect.CodeUnavailable,
	fault.OutcomeUnknown: connect.CodeUnavailable,
	fault.Timeout:        connect.CodeDeadlineExceeded,
	fault.Canceled:       connect.CodeCanceled,
}

// undecided reports whether err leaves a request without an outcome, so that the client must send it again.
func undecided(err error) bool {
	switch fault.CodeOf(err) {
	case fault.Unavailable, fault.OutcomeUnknown, fault.Timeout, fault.Canceled:
		return true
	}
	return false
}

// settled is an error in the form in which it was first reported.
type settled struct{ detail *pb.Error }

func (s settled) Error() string { return s.detail.GetMessage() }

// notNow returns an error that the client sees as overloaded. It is undecided, and this process does not retry it.
func notNow(reason string) error {
	err := fault.Wrap(fault.Unavailable, settled{&pb.Error{Code: overloaded, Message: "custody: " + reason, Repeat: true}}, "")
	err.Retryable = false
	return err
}

// describe returns the wire form of err.
func describe(err error) *pb.Error {
	if s, ok := errors.AsType[settled](err); ok {
		return s.detail
	}
	f, ok := errors.AsType[*fault.Error](err)
	if !ok {
		f = fault.Wrap(fault.Database, err, "")
	}
	return &pb.Error{
		Code: string(f.Code), Message: strings.ToValidUTF8(f.Error(), "\uFFFD"),
		Kind: f.Kind, Id: f.ID, Holder: f.Holder, Constraint: f.Constraint, Repeat: undecided(err),
	}
}

// failure returns the error that fails a whole call.
func failure(err error) *connect.Error {
	// Connect wraps a codec's refusal in an error of its own.
	if ready, ok := errors.AsType[*connect.Error](err); ok && fault.CodeOf(err) == "" {
		if len(ready.Details()) == 0 && ready.Code() == connect.CodeInvalidArgument {
			return refusal(ready.Code(), string(fault.Invalid), "%s", strings.ToValidUTF8(ready.Message(), "\uFFFD"))
		}
		return ready
	}
	detail := describe(err)
	status, known := statuses[fault.Code(detail.Code)]
	if !known {
		status = connect.CodeInternal
	}
	return withDetail(status, detail)
}

// refusal returns the error of a call that is turned away before it reaches the store.
func refusal(status connect.Code, code, format string, args ...any) *connect.Error {
	repeat := status == connect.CodeUnavailable || status == connect.CodeResourceExhausted || status == connect.CodeDeadlineExceeded
	return withDetail(status, &pb.Error{Code: code, Message: "custody: " + fmt.Sprintf(format, args...), Repeat: repeat})
}

func withDetail(status connect.Code, e *pb.Error) *connect.Error {
	detail, _ := connectproto.NewErrorDetail(e) // only invalid UTF-8 could fail, and WithDetail ignores nil
	return connect.NewError(status, e.Message).WithDetail(detail)
}

// checkRange refuses a number outside 0 to most.
func checkRange(what string, n, most int) error {
	if n < 0 || n > most {
		return fault.New(fault.Invalid, "%s is %d; it must be from 0 to %d", what, n, most)
	}
	return nil
}
