package custody

import "github.com/custody/custody/custodyerr"

// Error is the type of every error that Custody returns. An error returned by the game's own function passes through
// as it is, or as the cause if it holds one of the database's. Use errors.As to read these fields:
//
//	Code       Code   // which Err variable it matches
//	Op         string // the call that failed
//	Kind, ID   string // the record, if there is one
//	Holder     string // the server that holds the record, for ErrHeld
//	Constraint string // the violated constraint, where the database names it
//	Attempts   int    // how often the call was tried, if the retry policy ran out
//	Retryable  bool   // whether making the same call again can succeed, and is safe
//	Detail     string
//	Err        error  // the cause, which errors.Is and errors.As reach
type Error = custodyerr.Error

// Code is a string such as "not_found". Each Err variable is a Code, so err.Code == ErrNotFound can be tested too.
type Code = custodyerr.Code

// Errors to test for with errors.Is. Every one but ErrOutcomeUnknown means that nothing was committed.
var (
	// ErrNotFound means that there is no such record, letter or row.
	ErrNotFound error = Code("not_found")
	// ErrExists means that the ID is taken, or that a unique constraint was violated.
	ErrExists error = Code("exists")
	// ErrConflict means that the write was based on an old version. Read again.
	ErrConflict error = Code("conflict")
	// ErrHeld means that a live server holds the record. Error.Holder names it,
	// and is "$rollback" while an operator is rolling the record back.
	ErrHeld error = Code("held")
	// ErrBusy means that a transaction has the session or the record.
	ErrBusy error = Code("busy")
	// ErrHasMail means that the record cannot be deleted until its letters are taken.
	ErrHasMail error = Code("has_mail")
	// ErrKeyReused means that a key of Once was first used with another request.
	ErrKeyReused error = Code("key_reused")
	// ErrReleased means that the session was released or deleted, or that its store was closed. Nothing was lost.
	ErrReleased error = Code("released")
	// ErrHandedOff means that the session was saved and released for a claimant. Nothing was lost.
	ErrHandedOff error = Code("handed_off")
	// ErrLost means that the claim is no longer current. The session's unsaved updates are gone.
	ErrLost error = Code("lost")
	// ErrInvalid means that an argument or a value is malformed, is past a limit, or failed Validate.
	ErrInvalid error = Code("invalid")
	// ErrUnbalanced means that a Tx would have made or destroyed an asset, or taken an amount below zero. See Holdings.
	ErrUnbalanced error = Code("unbalanced")
	// ErrSchema means that stored data cannot be read without loss by this version of the game, or of Custody.
	ErrSchema error = Code("schema")
	// ErrTxScope means that a call was made inside a Tx that works only outside one, or the reverse,
	// or that a Tx's context was used after it finished or from two goroutines.
	ErrTxScope error = Code("tx_scope")
	// ErrUnavailable means that the database could not be reached or was too contended, or that the store is closed.
	ErrUnavailable error = Code("unavailable")
	// ErrOutcomeUnknown means that a commit was sent, and ctx ended or Options.MaxWait passed before its outcome was known.
	ErrOutcomeUnknown error = Code("outcome_unknown")

	// ErrForeignKey means that the game's SQL violated a foreign key.
	ErrForeignKey error = Code("foreign_key")
	// ErrNotNull means that the game's SQL violated a NOT NULL constraint.
	ErrNotNull error = Code("not_null")
	// ErrCheck means that the game's SQL violated a CHECK constraint.
	ErrCheck error = Code("check")
	// ErrTimeout means that ctx's deadline passed, or that the database stopped a statement or transaction for its length.
	ErrTimeout error = Code("timeout")
	// ErrCanceled means that ctx was canceled.
	ErrCanceled error = Code("canceled")
	// ErrConfig means that the database's address, credentials, rights or settings are wrong.
	ErrConfig error = Code("configuration")
	// ErrDatabase is any other error of the database's.
	ErrDatabase error = Code("database")
)
