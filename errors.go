package custody

import "github.com/custody/custody/internal/fault"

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
type Error = fault.Error

// Code is a string such as "not_found". Each Err variable is a Code, so err.Code == ErrNotFound can be tested too.
type Code = fault.Code

// Errors to test for with errors.Is. Every one but ErrOutcomeUnknown means that nothing was committed.
var (
	// ErrNotFound means that there is no such record, letter or row.
	ErrNotFound error = fault.NotFound
	// ErrExists means that the ID is taken, or that a unique constraint was violated.
	ErrExists error = fault.Exists
	// ErrConflict means that the write was based on an old version. Read again.
	ErrConflict error = fault.Conflict
	// ErrHeld means that a live server holds the record. Error.Holder names it.
	ErrHeld error = fault.Held
	// ErrBusy means that a transaction has the session or the record.
	ErrBusy error = fault.Busy
	// ErrHasMail means that the record cannot be deleted until its letters are taken.
	ErrHasMail error = fault.HasMail
	// ErrKeyReused means that a key of Once was first used with another request.
	ErrKeyReused error = fault.KeyReused
	// ErrReleased means that the session was released or deleted, or that its store was closed. Nothing was lost.
	ErrReleased error = fault.Released
	// ErrHandedOff means that the session was saved and released for a claimant. Nothing was lost.
	ErrHandedOff error = fault.HandedOff
	// ErrLost means that the claim is no longer current. The session's unsaved updates are gone.
	ErrLost error = fault.Lost
	// ErrInvalid means that an argument or a value is malformed, is past a limit, or failed Validate.
	ErrInvalid error = fault.Invalid
	// ErrSchema means that stored data cannot be read without loss by this version of the game, or of Custody.
	ErrSchema error = fault.Schema
	// ErrTxScope means that a call was made inside a Tx that works only outside one, or the reverse,
	// or that a Tx's context was used after it finished or from two goroutines.
	ErrTxScope error = fault.TxScope
	// ErrUnavailable means that the database could not be reached or was too contended, or that the store is closed.
	ErrUnavailable error = fault.Unavailable
	// ErrOutcomeUnknown means that a commit was sent, and ctx ended or Options.MaxWait passed before its outcome was known.
	ErrOutcomeUnknown error = fault.OutcomeUnknown

	// ErrForeignKey means that the game's SQL violated a foreign key.
	ErrForeignKey error = fault.ForeignKey
	// ErrNotNull means that the game's SQL violated a NOT NULL constraint.
	ErrNotNull error = fault.NotNull
	// ErrCheck means that the game's SQL violated a CHECK constraint.
	ErrCheck error = fault.Check
	// ErrTimeout means that ctx's deadline passed, or that the database stopped a statement or transaction for its length.
	ErrTimeout error = fault.Timeout
	// ErrCanceled means that ctx was canceled.
	ErrCanceled error = fault.Canceled
	// ErrConfig means that the database's address, credentials, rights or settings are wrong.
	ErrConfig error = fault.Config
	// ErrDatabase is any other error of the database's.
	ErrDatabase error = fault.Database
)
