package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/custody/custody/internal/engine"
)

const (
	// batchWait bounds the one wait that a batch cannot skip: for a key that another transaction is creating.
	batchWait = 100 * time.Millisecond
	// groupWait is how long a batch with Wait set waits for each lock.
	groupWait = 500 * time.Millisecond
)

// outcome is what the statements of a batch report.
type outcome struct {
	verdicts []engine.Verdict
	fenced   bool
}

// clean reports whether every group applied.
func (o *outcome) clean() bool {
	return !o.fenced && !slices.ContainsFunc(o.verdicts, func(v engine.Verdict) bool { return v != engine.Applied })
}

// refuse gives a group the worse of its verdict and v.
func (o *outcome) refuse(group int, v engine.Verdict) { o.verdicts[group] = max(o.verdicts[group], v) }

// statements lays b out in c, and appends the statements that apply it and fill in o.
func (c *change) statements(out []statement, b engine.Batch, o *outcome) []statement {
	for g := range b.Groups {
		for i := range b.Groups[g].Ops {
			if op := &b.Groups[g].Ops[i]; isCreate(op) {
				c.addCreate(g, op)
			} else {
				c.addOp(g, op)
			}
		}
		c.addLog(g, &b.Groups[g])
		for _, a := range b.Groups[g].Alerts {
			c.addAlert(g, a)
		}
	}
	if b.Wait {
		c.needs |= waits
	}
	o.verdicts = make([]engine.Verdict, len(b.Groups))
	apply := statement{sql: c.needs.sql(), args: c.args(&b), each: func(r row) {
		o.fenced = r[0] == nil
		for _, g := range r.int4s(0) {
			o.refuse(g, engine.Locked)
		}
		for _, g := range r.int4s(1) {
			o.refuse(g, engine.Stale)
		}
	}}
	if c.unused.key.n == 0 {
		out = append(out, apply)
	} else {
		unused := args(&c.unused.key, &c.unused.bucket)
		out = append(out, statement{sql: reserveSQL, args: unused}, apply, everyBucket.unreserve(&c.unused))
	}
	if born := &c.creates; born.key.n > 0 {
		lane := [][]byte{int8Arg(b.Lane.ID), int2Arg(b.Lane.Bucket)}
		out = append(out, statement{sql: undoCreateSQL, args: append(args(&born.group, &born.key, &born.bucket), lane...)})
	}
	return c.entries.afterApply(out, b.Lane)
}

func (s *store) Apply(ctx context.Context, b engine.Batch) ([]engine.Verdict, error) {
	var (
		first []statement
		o     outcome
	)
	records := s.records
	if b.Wait {
		first, records = append(first, s.records.waiting(groupWait)), records.apart()
	}
	err := records.with(ctx, func(conn connection) error {
		if s.layout.sharded() {
			return s.applyByBucket(ctx, conn, s.records.opening(conn, first), b, &o)
		}
		c := newChange()
		defer c.release()
		return conn.commit(ctx, s.records.transaction(conn, c.statements(first, b, &o))...)
	})
	switch {
	case blocked(err):
		return slices.Repeat([]engine.Verdict{engine.Locked}, len(b.Groups)), nil
	case err != nil:
		return nil, err
	case o.fenced:
		return nil, s.whyFenced(ctx, &b)
	}
	return o.verdicts, nil
}

// blocked reports whether a transaction gave up waiting for a lock.
func blocked(err error) bool {
	state := sqlState(err)
	return state == lockNotAvailable || state == deadlockDetected
}

func (s *store) OpenLane(ctx context.Context, lane engine.Lane, holder int64) error {
	// The update makes a repeated call wait until the row is durable, which the first may not have seen through.
	err := s.records.write(ctx, s.records.waiting(0), statement{
		sql: `INSERT INTO custody_lanes AS l (id, bucket, holder, format) VALUES ($1::int8, $2::int2, $3::int8, ` + engine.FormatSQL + `)
			ON CONFLICT (id, bucket) DO UPDATE SET seq = l.seq`,
		args: [][]byte{int8Arg(lane.ID), int2Arg(lane.Bucket), int8Arg(holder)},
	})
	if err != nil {
		return err
	}
	return s.requireStored(ctx, lane)
}

// Resolve always writes the row. That waits for an attempt that is still running, and makes one that committed
// as durable as an acknowledged commit, even if its own wait for a standby was cut short.
func (s *store) Resolve(ctx context.Context, lane engine.Lane, seq int64) (committed bool, refused []int, err error) {
	fenced := true
	err = s.records.outwait(ctx, (*pool).write, statement{
		sql: `UPDATE custody_lanes SET seq = greatest(seq, $3::int8), refused = CASE WHEN seq >= $3 THEN refused END
			WHERE id = $1::int8 AND bucket = $2::int2 RETURNING seq, refused`,
		args: [][]byte{int8Arg(lane.ID), int2Arg(lane.Bucket), int8Arg(seq)},
		each: func(r row) { fenced, committed, refused = r.int8(0) != seq, r[1] != nil, r.int4s(1) },
	})
	if err == nil {
		err = s.awaitBuckets(ctx, lane)
	}
	switch {
	case err != nil:
		return false, nil, err
	case fenced:
		return false, nil, engine.ErrFenced
	}
	return committed, slices.Compact(refused), nil // a group is listed once for each head that failed
}
