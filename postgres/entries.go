package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
)

type entryList struct {
	target
	index, value array
}

func (l *entryList) columns() []*array {
	return []*array{&l.group, &l.key, &l.bucket, &l.index, &l.value}
}

var entryColumns = []string{"idx int8", "value bytea"}

const insertEntries = "INSERT INTO custody_entries (idx, value, key, bucket) "

// deleteEntries takes the list, named w.
func (b bucketScope) deleteEntries(list string) string {
	return "DELETE FROM custody_entries e USING " + list + " WHERE e.idx = w.idx AND e.value = w.value AND e" + ofKey + " AND e." + b.is()
}

// deleteLateSQL follows the statement that applies a batch, so that its snapshot is newer than the locks.
var deleteLateSQL = everyBucket.deleteEntries(unnested(entryColumns)) + ` AND w.g <> ALL ((SELECT refused FROM custody_lanes
	WHERE id = $6::int8 AND bucket = $7::int2 AND xmin = pg_current_xact_id()::xid)::int4[])`

// entryChanges is what a batch does to indexes.
type entryChanges struct{ added, removed, late entryList }

func (c *change) addEntries(group int, op *engine.Op, bucket int16) {
	for _, e := range op.Entries {
		put := func(l *entryList) {
			l.add(group, op.Key, bucket)
			l.index.int8(e.Index)
			l.value.bytea([]byte(e.Value))
		}
		if e.Remove && !e.Late {
			c.needs |= removesEntries
			put(&c.entries.removed)
			continue
		}
		// A late entry is added before it is removed. That fails a serializable transaction whose snapshot lacks it.
		c.needs |= addsEntries
		if put(&c.entries.added); e.Remove {
			put(&c.entries.late)
		}
	}
}

// entryClauses returns the part of a batch's statement that changes entries.
func (s clauses) entryClauses(l *lists) (sql string) {
	if s&addsEntries != 0 {
		sql += fmt.Sprintf(", entered AS (%s SELECT idx, value, key, bucket FROM %s WHERE %s ON CONFLICT DO NOTHING)",
			insertEntries, l.next(entryColumns), accepted)
	}
	if s&removesEntries != 0 {
		sql += fmt.Sprintf(", withdrawn AS (%s AND %s)", everyBucket.deleteEntries(l.next(entryColumns)), accepted)
	}
	return sql
}

func (e *entryChanges) afterApply(out []statement, lane engine.Lane) []statement {
	if e.late.key.n == 0 {
		return out
	}
	return append(out, statement{sql: deleteLateSQL, args: append(args(e.late.columns()...), int8Arg(lane.ID), int2Arg(lane.Bucket))})
}

// inBucket appends the statements that change the entries of one shard's locked records.
func (e *entryChanges) inBucket(out []statement, bucket bucketScope) []statement {
	out = insert(out, insertEntries, " ON CONFLICT DO NOTHING",
		[]string{"int8", "bytea", "text", "int2"}, &e.added.index, &e.added.value, &e.added.key, &e.added.bucket)
	for _, l := range []*entryList{&e.removed, &e.late} {
		if l.key.n > 0 {
			out = append(out, bucket.statement(bucket.deleteEntries(unnested(entryColumns)), args(l.columns()...), nil))
		}
	}
	return out
}

// whyFenced returns the error of a batch whose receipt was not written.
func (s *store) whyFenced(ctx context.Context, b *engine.Batch) error {
	why := engine.ErrFenced
	_ = s.records.read(ctx, statement{ // either answer means that nothing was written
		sql:  "SELECT true FROM custody_lanes WHERE id = $1::int8 AND bucket = $2::int2 AND seq < $3::int8 AND definitions > $4::int8",
		args: [][]byte{int8Arg(b.Lane.ID), int2Arg(b.Lane.Bucket), int8Arg(b.Seq), int8Arg(b.Definitions())},
		each: func(row) { why = engine.ErrOutdated },
	})
	return why
}

// requireStored completes a new lane. Either Require has seen its row, or this sees the version that Require was given.
func (s *store) requireStored(ctx context.Context, lane engine.Lane) error {
	var version int64
	err := s.records.read(ctx, statement{sql: "SELECT definitions FROM custody_required", each: func(r row) { version = r.int8(0) }})
	if err != nil || version == 0 {
		return err
	}
	return s.requireOf(ctx, lane, version)
}

func (s *store) requireOf(ctx context.Context, lane engine.Lane, version int64) error {
	return s.records.write(ctx, s.records.waiting(0), statement{
		sql:  "UPDATE custody_lanes SET definitions = $3::int8 WHERE id = $1::int8 AND bucket = $2::int2 AND definitions < $3",
		args: [][]byte{int8Arg(lane.ID), int2Arg(lane.Bucket), int8Arg(version)},
	})
}

// Require never waits for one lane while it has another locked, so that it holds up no commit for long.
func (s *store) Require(ctx context.Context, version int64) error {
	behind := func() (lanes []engine.Lane, err error) {
		err = s.records.read(ctx, statement{
			sql: "SELECT id, bucket FROM custody_lanes WHERE definitions < $1::int8", args: [][]byte{int8Arg(version)},
			each: func(r row) { lanes = append(lanes, engine.Lane{ID: r.int8(0), Bucket: r.int2(1)}) },
		})
		return lanes, err
	}
	err := s.records.write(ctx, s.records.waiting(0), statement{
		sql: "UPDATE custody_required SET definitions = greatest(definitions, $1::int8)", args: [][]byte{int8Arg(version)},
	})
	if err != nil {
		return err
	}
	lanes, err := behind()
	if err != nil {
		return err
	}
	var done [record.Buckets]bool
	for _, lane := range lanes {
		if done[lane.Bucket] {
			continue
		}
		done[lane.Bucket] = true
		bucket := oneBucket(lane.Bucket)
		err := s.records.write(ctx, bucket.statement(`UPDATE custody_lanes SET definitions = $1::int8 WHERE `+bucket.is()+` AND id = ANY (ARRAY(
			SELECT id FROM custody_lanes WHERE `+bucket.is()+` AND definitions < $1 FOR NO KEY UPDATE SKIP LOCKED))`, [][]byte{int8Arg(version)}, nil))
		if err != nil {
			return err
		}
	}
	if lanes, err = behind(); err != nil {
		return err
	}
	for _, busy := range lanes {
		if err := s.requireOf(ctx, busy, version); err != nil {
			return err
		}
	}
	return s.awaitPrepared(ctx)
}

// awaitPrepared waits for the commits that Citus has begun to finish, whose receipts can show before their other writes.
func (s *store) awaitPrepared(ctx context.Context) error {
	if !s.layout.sharded() {
		return nil
	}
	since, pause := time.Now(), retry.NewPause(5*time.Millisecond, time.Second)
	return s.admin.with(ctx, func(conn connection) error {
		if spread, err := distributed(ctx, conn); err != nil || !spread {
			return err
		}
		for settled := false; ; {
			err := conn.send(ctx, statement{
				sql: fmt.Sprintf(`SELECT coalesce(bool_and(success AND result = '0'), true) FROM run_command_on_workers($$
					SELECT count(*) FROM pg_prepared_xacts WHERE database = current_database() AND gid LIKE 'citus%%'
					AND prepared < clock_timestamp() - %d * %s $$)`, time.Since(since).Microseconds(), microsecond),
				unnamed: true, each: func(r row) { settled = r.bool(0) },
			})
			if err != nil || settled {
				return err
			}
			if !pause.Sleep(ctx) {
				return ctx.Err()
			}
		}
	})
}

func (s *store) RemoveEntries(ctx context.Context, index int64) (more bool, err error) {
	// Citus takes no LIMIT in a DELETE, so the end of the run is looked up first.
	end := []byte{0xff}
	err = s.records.read(ctx, statement{
		sql: "SELECT value FROM custody_entries WHERE idx = $1::int8 ORDER BY value OFFSET 5000 LIMIT 1", args: [][]byte{int8Arg(index)},
		each: func(r row) { more, end = true, textArg(string(r[0])) },
	})
	if err != nil {
		return false, err
	}
	remove := statement{sql: "DELETE FROM custody_entries WHERE idx = $1::int8 AND value <= $2::bytea", args: [][]byte{int8Arg(index), end}}
	if !s.layout.sharded() {
		return more, s.records.write(ctx, s.records.waiting(0), remove)
	}
	for bucket := range s.layout.Load().all() { // a DELETE across shards would make every save wait
		if err := s.records.write(ctx, s.records.waiting(0), bucket.statement(remove.sql+" AND "+bucket.is(), remove.args, nil)); err != nil {
			return false, err
		}
	}
	return more, nil
}
