package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// The game's planner settings are put aside while heads are locked.
var forbidSeqScan = statement{sql: set(true,
	setting{"custody.seqscan", "current_setting('enable_seqscan')"}, setting{"enable_seqscan", "'off'"})}

// afterLocking undoes forbidSeqScan. It also limits later statements, unless the game does: PostgreSQL would let one that
// waits keep the locks of a client that has died or frozen.
func afterLocking(limit time.Duration) statement {
	return statement{sql: set(true, setting{"enable_seqscan", "current_setting('custody.seqscan')"},
		setting{"statement_timeout", "coalesce(nullif(current_setting('statement_timeout'), '0'), " + milliseconds(limit) + ")"})}
}

// lockRun is how many keys one statement locks. PostgreSQL searches the whole list for each head that changed while
// it waited, so a long one would take quadratic time.
const lockRun = 512

func (t *tx) Lock(ctx context.Context, keys []record.Key, lock engine.Lock) ([]record.Head, error) {
	if t.ctx.Err() != nil {
		return nil, fault.Context(t.ctx)
	}
	lists := perShard[[]record.Key]{shards: t.store.layout.Load()}
	for _, k := range keys {
		list := lists.of(k.Bucket())
		*list = append(*list, k)
	}
	heads := make([]record.Head, len(keys))
	at := -1
	found := func(r row) {
		at++ // rows come in key order, so a search is needed only after a gap
		ok := at < len(keys) && string(keys[at]) == string(r[0])
		if !ok {
			at, ok = slices.BinarySearch(keys, record.Key(r[0]))
		}
		switch {
		case ok && lock == engine.Pin:
			heads[at] = record.Head{Version: r.int8(1), Token: r.int8(2), Holder: r.int8(3), Deleted: r.bool(4)}
		case ok:
			heads[at] = r.head(1)
		}
	}
	statements := []statement{forbidSeqScan}
	for b, list := range lists.all() {
		if lists.shards != nil {
			statements = append(statements, b.enlist())
		}
		query := b.lockSQL(lock)
		for run := range slices.Chunk(*list, lockRun) {
			var wanted array
			for _, k := range run {
				wanted.text(string(k))
			}
			statements = append(statements, b.statement(query, args(&wanted), found))
		}
	}
	err := t.use(func(*gameConn) error {
		if t.conn.PgConn().IsBusy() {
			return fault.New(fault.Invalid, "close the rows of an earlier query first")
		}
		return t.conn.send(ctx, append(statements, t.store.afterLocking)...)
	})
	if err != nil {
		return nil, t.failure(ctx, err)
	}
	return heads, t.confirmMissing(ctx, keys, heads)
}

// lockSQL locks heads in key order, in one index scan, which is cheaper than a lookup for each.
func (b bucketScope) lockSQL(lock engine.Lock) string {
	// A Write locks FOR UPDATE, which conflicts with KEY SHARE. A Save locks FOR NO KEY UPDATE, which does not.
	strength, columns := "KEY SHARE", "h.version, h.token, h.holder, h.deleted"
	if lock == engine.Exclusive {
		strength, columns = "UPDATE", headColumns
	}
	confined := ""
	if b != everyBucket {
		confined = " AND " + b.is()
	}
	return "SELECT h.key, " + columns + " FROM custody_heads h WHERE key = ANY ($1::text[])" + confined + " ORDER BY key FOR " + strength
}

// staleSnapshot is the fault of a serializable transaction whose snapshot is too old to show a record as it is.
func staleSnapshot() error {
	return fault.New(fault.Unavailable, "a record changed after the transaction's first statement")
}

// confirmMissing fails if a key seems to have no head only because that is newer than the snapshot.
func (t *tx) confirmMissing(ctx context.Context, keys []record.Key, heads []record.Head) error {
	var queries []engine.Query
	for i, h := range heads {
		if h.Version == 0 && !t.options.ReadCommitted {
			queries = append(queries, engine.Query{Key: keys[i]})
		}
	}
	records, err := t.store.reader().load(ctx, queries)
	if slices.ContainsFunc(records, func(r record.Record) bool { return r.Version != 0 }) {
		return staleSnapshot()
	}
	return err
}
