package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/puddle/v2"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

// The SQLSTATEs that more than one place looks for.
const (
	readOnlyTransaction = "25006"
	failedTransaction   = "25P02"
	deadlockDetected    = "40P01"
	lockNotAvailable    = "55P03"
	queryCanceled       = "57014"
	internalError       = "XX000"
)

func sqlState(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

func class(e *pgconn.PgError) string { return e.Code[:min(2, len(e.Code))] }

type stateFault struct {
	code   fault.Code
	detail string
}

const (
	swallowed = "an earlier statement of this transaction failed, and its error was ignored; " +
		"return that error, or run the statement in a nested Write"
	unprepared = "if a pooler such as PgBouncer is in use, set default_query_exec_mode=cache_describe on the pool"
)

// faultsByState is keyed by SQLSTATE or, less exactly, by its class.
var faultsByState = map[string]stateFault{
	"08":              {code: fault.Unavailable},
	"23001":           {code: fault.ForeignKey},
	"23502":           {code: fault.NotNull},
	"23503":           {code: fault.ForeignKey},
	"23505":           {code: fault.Exists},
	"23514":           {code: fault.Check},
	failedTransaction: {fault.Database, swallowed},
	"25P03":           {fault.Unavailable, "the transaction stood idle for longer than the lease"},
	"25P04":           {code: fault.Unavailable},
	"26000":           {fault.Config, unprepared},
	"28":              {code: fault.Config},
	"3D000":           {code: fault.Config},
	"3F000":           {code: fault.Config},
	"40001":           {code: fault.Unavailable},
	deadlockDetected:  {code: fault.Unavailable},
	"42501":           {code: fault.Config},
	"42P05":           {fault.Config, unprepared},
	"53":              {code: fault.Unavailable},
	lockNotAvailable:  {code: fault.Timeout},
	"57":              {code: fault.Unavailable},
	queryCanceled:     {code: fault.Timeout},
	"CU001":           {code: fault.Lost},
	"CU002":           {code: fault.NotFound},
	"CU003":           {code: fault.Invalid},
}

func (s *store) Classify(err error) error {
	if e := classify(err); e != nil {
		return e
	}
	return nil
}

func classify(err error) *fault.Error {
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return nil
	}
	m, ok := faultsByState[e.Code]
	if !ok {
		m, ok = faultsByState[class(e)]
	}
	if !ok {
		m.code = fault.Database
	}
	if lostWorker(e) || e.Code == internalError && e.Severity == "FATAL" { // a pooler ends a connection so
		m.code = fault.Unavailable
	}
	f := fault.Wrap(m.code, err, "%s", m.detail)
	f.Constraint = e.ConstraintName
	return f
}

// lostWorker recognizes Citus losing a connection, for which it often has no SQLSTATE of its own.
func lostWorker(e *pgconn.PgError) bool {
	return e.Code == internalError &&
		(strings.HasPrefix(e.File, "remote_") || strings.Contains(e.File, "connection") || e.File == "adaptive_executor.c")
}

// failure returns the fault for an error of one of Custody's own calls.
func failure(ctx context.Context, err error) error {
	if _, ok := errors.AsType[*fault.Error](err); ok || err == nil || errors.Is(err, engine.ErrFenced) {
		return err
	}
	if doubt, ok := errors.AsType[inDoubt](err); ok {
		return fault.Wrap(fault.OutcomeUnknown, doubt.error, "")
	}
	if ctx.Err() != nil {
		return fault.Context(ctx)
	}
	if errors.Is(err, puddle.ErrClosedPool) {
		return fault.Closed()
	}
	if e, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return unreachable(e)
	}
	f := classify(err)
	switch state := sqlState(err); {
	case f == nil, f.Code == fault.Timeout, state == readOnlyTransaction:
		return fault.Wrap(fault.Unavailable, err, "")
	case strings.HasPrefix(state, "22"), strings.HasPrefix(state, "54"):
		return fault.Wrap(fault.Invalid, err, "")
	}
	return f
}

// unreachable returns the fault for a failed login. It leaves e out of the chain, because e holds the password.
func unreachable(e *pgconn.ConnectError) error {
	code, cause := fault.Unavailable, e.Unwrap()
	if pg, ok := errors.AsType[*pgconn.PgError](e); ok {
		if lasting(pg) {
			code, cause = fault.Config, pg // the other tries, such as one with TLS, only hide it
		}
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](e); ok {
		code = fault.Config
	}
	if errors.Is(e, pgconn.ErrReadOnlyConnection) {
		return fault.Wrap(code, e.Unwrap(), "no host accepts writes; a standby cannot hold a store")
	}
	return fault.Wrap(code, cause, "cannot connect to database %q as %q", e.Config.Database, e.Config.User)
}

// lasting reports whether a refused login will go on being refused until someone changes a setting.
func lasting(e *pgconn.PgError) bool {
	switch class(e) {
	case "0A", "22", "28", "3D", "3F", "42", "F0":
		return true
	case "08", "XX": // poolers give their lasting refusals the same SQLSTATE as their passing ones
		return slices.ContainsFunc([]string{
			"authentication failed", "no such user", "no such database", "does not exist", "user not found", "unsupported startup parameter",
		}, func(words string) bool { return strings.Contains(e.Message, words) })
	}
	return e.Code == "55P02" // a parameter that cannot be set at login
}

// unparsable returns the fault for a bad connection string, without the string: where it is malformed,
// nobody can tell which piece is the password.
func unparsable(err error) error {
	reason := "it is malformed"
	if e, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		bare := *e
		bare.ConnString = ""
		reason = strings.TrimPrefix(bare.Error(), "cannot parse ``: ")
		if strings.HasPrefix(reason, "failed to parse as") || strings.HasPrefix(reason, "invalid port") {
			reason, _, _ = strings.Cut(reason, " (")
			reason += "; in a URL, percent-encode any punctuation in the password"
		}
	}
	return fault.New(fault.Config, "cannot use the PostgreSQL connection string: %s", reason)
}
