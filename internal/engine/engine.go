// Package engine is the contract between Custody's rules and a database.
//
// Every method is safe for concurrent use. Errors are *fault.Error, or ErrFenced where a method says so.
// A transient fault is fault.Unavailable, and an ended ctx is fault.Context.
package engine

import (
	"context"
	"database/sql"
	"time"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Database is a place that can hold a store. It is the same type as custody.Database, which names nothing internal.
type Database = interface{ Driver() string }

// Opener is a Database that Custody can open.
type Opener interface {
	// Open creates or migrates Custody's tables. Many processes may call it at once.
	Open(ctx context.Context, c Config) (Engine, error)
}

// Open opens a database, if it is one of Custody's.
func Open(ctx context.Context, db Database, c Config) (Engine, error) {
	opener, ok := db.(Opener)
	if !ok {
		return nil, fault.New(fault.Invalid, "the database is %T; use sqlite.File or postgres.URL", db)
	}
	return opener.Open(ctx, c)
}

// Config is what an engine needs to know of the store's options.
type Config struct {
	// Lease bounds how long a stalled transaction may keep others waiting.
	Lease time.Duration
	// Stall, if set, bounds each statement of a transaction that has locked a head, even if this process has died.
	Stall time.Duration
	// Existing makes Open create and migrate nothing, and fail unless it finds a store that it can use as it is.
	Existing bool
	// ReadOnly promises that the caller only reads. With Existing, it may then read a store of an older format.
	ReadOnly bool
}

// Engine is an open database.
type Engine interface {
	Records
	Leases
	SQL
	Inspector
	Indexes
	History
	Traits() Traits
	Close() error
}

// Traits tell the layers above how to use an engine well.
type Traits struct {
	Dialect Dialect
	Lanes   int // how many batches are worth having in flight
	// Shard is nil unless the engine is Sharded. It returns the first bucket of those that share a bucket's shard, which can change.
	Shard func(bucket int16) int16
	Poll  time.Duration // how often to look for signals while notifications are not heard
	// SoleWriter, if set, is for how long a transaction may keep every other write waiting.
	SoleWriter time.Duration
	// Replicated, if set, reports whether commits wait for a standby. It is up to date after each Load and Beat.
	Replicated func() bool
	// Hearing, if set, returns 0 unless Listen hears every notification. The number changes whenever it may have missed one.
	Hearing func() int64
}

// Sharded reports whether a batch costs more for each shard in it, and no snapshot spans buckets.
func (t Traits) Sharded() bool { return t.Shard != nil }

// Dialect names the SQL that an engine speaks.
type Dialect string

// The dialects.
const (
	PostgreSQL Dialect = "postgres"
	SQLite     Dialect = "sqlite"
)

// Records reads and changes records. The game's SQL cannot exhaust the connections that it uses.
type Records interface {
	Scanner
	// Load returns one record for each query, in order, without waiting for locks. A key may repeat.
	Load(ctx context.Context, queries []Query) ([]record.Record, error)
	// Apply commits a batch with its receipt, and returns a verdict for each group.
	// The commit may have happened if the error is fault.OutcomeUnknown; after any other error it has not.
	Apply(ctx context.Context, b Batch) ([]Verdict, error)
	// OpenLane durably creates a lane's row, at sequence number 0, unless it exists.
	OpenLane(ctx context.Context, lane Lane, holder int64) error
	// Resolve settles a batch whose outcome is unknown. If it committed, Resolve returns the indexes of the groups that
	// did not apply. If it did not, it never will. Resolve may be repeated.
	Resolve(ctx context.Context, lane Lane, seq int64) (committed bool, refused []int, err error)
}

// Scanner lists records.
type Scanner interface {
	// Scan returns one page of a range.
	Scan(ctx context.Context, r Range) (Page, error)
	// Seek answers each seek from a moment no earlier than that of the one before it.
	Seek(ctx context.Context, seeks ...Seek) ([]Found, error)
}

// Leases tracks holders and carries signals between them. Nothing else can starve it of connections.
type Leases interface {
	// Beat creates or renews a holder's row and clears its expiry. It also expires each other holder that has been
	// silent for its lease and b.Slack during this holder's unbroken run, so time in which nobody could beat does not count.
	Beat(ctx context.Context, b Beat) (Pulse, error)
	// Holders returns the rows of the given holders, or of all if none is given.
	Holders(ctx context.Context, ids ...int64) ([]Holder, error)
	// Retire removes a holder's row, lanes and signals.
	Retire(ctx context.Context, holder int64) error
	// Sweep removes expired holders that have been silent for over this many of their own leases,
	// and lanes and signals whose holder has no row.
	Sweep(ctx context.Context, leases int64) error

	// Post stores a signal, unless it is there, and notifies the topic s.Holder. It need not be durable.
	Post(ctx context.Context, s Signal) error
	// Signals returns up to limit of a holder's signals.
	Signals(ctx context.Context, holder int64, limit int) ([]Signal, error)
	// Dismiss removes signals, matched by Holder, ID and Key. It need not be durable.
	Dismiss(ctx context.Context, signals []Signal) error
	// Notify wakes the listeners of each topic, as a hint that may never arrive.
	Notify(ctx context.Context, topics []int64) error
	// Listen calls wake for each topic that anyone notifies, until ctx ends or the connection fails.
	Listen(ctx context.Context, wake func(topic int64)) error
}

// SQL runs the game's own statements, in which $1 is the first argument wherever it stands.
type SQL interface {
	// Begin starts a transaction, which is rolled back if ctx ends before Commit is called.
	Begin(ctx context.Context, o TxOptions) (Tx, error)
	// Classify returns the *fault.Error for the database's error in err, with err as its cause, or nil if err holds none.
	// It does not claim an I/O error, which may be the game's own; Tx.Rollback tells whether the connection broke.
	Classify(err error) error
	// Pool describes the connections that Begin draws on.
	Pool() PoolStats
}

// TxOptions choose the kind of a Tx.
type TxOptions struct {
	ReadOnly      bool // takes no write lock, refuses writes and ends with Rollback
	ReadCommitted bool // otherwise serializable
	Autocommit    bool // no transaction at all: each statement commits durably by itself; ends with Rollback
}

// Querier is the part of database/sql that runs statements.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

// Lock is how firmly Tx.Lock holds a head.
type Lock uint8

const (
	// Pin keeps the token and the holder from changing. The holder's saves go on, and do not disturb it.
	Pin Lock = iota
	// Exclusive keeps every other transaction away.
	Exclusive
)

// Tx is a database transaction, for one goroutine. Nothing run through its Querier can outlive a rollback.
type Tx interface {
	Statements
	// Commit applies a batch of one group, which may be empty, waiting for locks. It commits if the verdict is Applied
	// and otherwise rolls back. Its errors are those of Apply.
	Commit(ctx context.Context, b Batch) (Verdict, error)
}

// Statements is everything that a Tx can do but commit.
type Statements interface {
	Querier
	// Raw calls fn with the driver's connection, as sql.Conn.Raw does.
	Raw(fn func(driverConn any) error) error
	// Lock waits for the heads of keys, which are sorted and distinct, and returns them as they are once locked.
	// A Pin need give only Token, Holder, Deleted and Version, of which the last may be out of date.
	Lock(ctx context.Context, keys []record.Key, l Lock) ([]record.Head, error)
	// MayHaveWritten reports false only if it is certain that no statement of the transaction has changed a row.
	MayHaveWritten(ctx context.Context) bool
	// Rollback ends the transaction; after Commit or Rollback it does nothing. It returns an error only to say that
	// the transaction had already been lost: to a broken connection, or to the limit on how long it may run.
	Rollback() error
}

// PoolStats describes a pool of connections.
type PoolStats struct {
	Size, Open, InUse int
	Waits             int64         // how often a caller had to wait for a connection
	Waited            time.Duration // and for how long in all
}

// Inspector reads a whole store, for operators.
type Inspector interface {
	// Snapshot calls fn with a view in which every scan sees the same moment, or refuses if it cannot give one.
	Snapshot(ctx context.Context, fn func(Scanner) error) error
	// Census counts heads.
	Census(ctx context.Context) (Census, error)
	// Verify returns a sentence, up to limit of them, for each fault in the tables: parts without a live head,
	// a held tombstone, a version below 1, a row in the wrong bucket, damage that the database can find.
	Verify(ctx context.Context, limit int) ([]string, error)
}

// Census is a count of what a store holds.
type Census struct {
	Kinds                   map[string]KindCount // reserved kinds included
	Held                    map[int64]int64      // records by holder
	Holders, Lanes, Signals int64
}

// KindCount counts the heads of one kind.
type KindCount struct{ Records, Held, Tombstones int64 }
