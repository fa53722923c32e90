package sqlite

import (
	"context"
	"errors"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

func (s *store) Classify(err error) error {
	if e := classify(err); e != nil {
		return e
	}
	return nil
}

func classify(err error) *fault.Error {
	code, ok := errors.AsType[sqlite3.ExtendedErrorCode](err)
	if !ok {
		return nil
	}
	switch code {
	case sqlite3.CONSTRAINT_UNIQUE, sqlite3.CONSTRAINT_PRIMARYKEY, sqlite3.CONSTRAINT_ROWID:
		return violation(fault.Exists, err)
	case sqlite3.CONSTRAINT_FOREIGNKEY:
		return violation(fault.ForeignKey, err)
	case sqlite3.CONSTRAINT_NOTNULL:
		return violation(fault.NotNull, err)
	case sqlite3.CONSTRAINT_CHECK:
		return violation(fault.Check, err)
	case sqlite3.CONSTRAINT_TRIGGER:
		// SQLite runs ON DELETE RESTRICT as a trigger.
		if strings.Contains(err.Error(), "FOREIGN KEY constraint failed") {
			return violation(fault.ForeignKey, err)
		}
	}
	switch code.Code() {
	case sqlite3.BUSY, sqlite3.PROTOCOL:
		return fault.Wrap(fault.Unavailable, err, "another process holds the lock on the SQLite file")
	case sqlite3.FULL:
		return fault.Wrap(fault.Unavailable, err, "the disk is full; free some space")
	case sqlite3.INTERRUPT:
		if errors.Is(err, context.DeadlineExceeded) {
			return fault.Wrap(fault.Timeout, err, "")
		}
		return fault.Wrap(fault.Canceled, err, "")
	}
	return fault.Wrap(fault.Database, err, "")
}

// violation takes the constraint from the end of SQLite's message: the name of a check or of an index on
// expressions, or else the columns.
func violation(code fault.Code, err error) *fault.Error {
	e := fault.Wrap(code, err, "")
	if cause, ok := errors.AsType[*sqlite3.Error](err); ok {
		message := strings.TrimPrefix(cause.Error(), cause.Code().Error())
		_, e.Constraint, _ = strings.Cut(message, " constraint failed: ")
		if index, ok := strings.CutPrefix(e.Constraint, "index '"); ok {
			e.Constraint = strings.TrimSuffix(index, "'")
		}
	}
	return e
}

// failure translates the error of one of Custody's own statements, which did not commit.
func failure(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*fault.Error](err); ok {
		return e
	}
	switch {
	case errors.Is(err, engine.ErrFenced):
		return engine.ErrFenced
	case ctx.Err() != nil:
		return fault.Context(ctx)
	case errors.Is(err, sqlite3.IOERR), errors.Is(err, sqlite3.CANTOPEN):
		return fault.Wrap(fault.Unavailable, err, "cannot read or write the SQLite file")
	}
	if e := classify(err); e != nil {
		return e
	}
	return fault.Wrap(fault.Database, err, "")
}
