package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// Citus locks rows only for a statement that is confined to one shard, and cannot route an INSERT inside a WITH clause.
// So on a sharded store a batch takes two round trips: one locks, shard by shard, and the other writes.

// enlist changes nothing, but counts as a write. Citus then keeps the shard from moving or splitting, and includes its worker in
// the two-phase commit. Otherwise row locks there could be lost without the transaction failing.
func (b bucketScope) enlist() statement {
	return b.statement("DELETE FROM custody_heads WHERE key = '' AND "+oneBucket(b.first()).is(), nil, nil)
}

// twoPhase inserts nothing, but makes Citus commit in two phases. Left to itself, it overlooks writes to the
// coordinator's own tables, and commits a lone worker before it knows that the coordinator can commit too.
var twoPhase = statement{
	sql: "INSERT INTO custody_lanes (id, holder, bucket) SELECT 0, 0, 0 FROM generate_series(1, 0)", unnamed: true,
}

// conditionColumns is how many of opColumns a lock needs. Each column is planned on the coordinator and on the worker.
const conditionColumns = 3

// lockedBatch is a batch whose heads are locked.
type lockedBatch struct {
	engine.Batch
	whole   perShard[change]    // every op, refused or not
	alerted []record.Record     // the head under each alert, in order
	earlier map[partName][]byte // the parts that history keeps, as they are before the batch
	others  []bucketScope       // the shards besides the lane's
}

func (s *store) applyByBucket(ctx context.Context, conn connection, first []statement, b engine.Batch, o *outcome) error {
	p, err := s.lockByBucket(ctx, conn, first, b, o)
	if err != nil || o.fenced {
		return err
	}
	return s.remember(p, conn.commit(ctx, append(p.writes(o), commit)...))
}

// lockByBucket runs first, which leaves a transaction open. It then writes the receipt, locks the heads and fills in o.
func (s *store) lockByBucket(ctx context.Context, conn connection, first []statement, b engine.Batch, o *outcome) (*lockedBatch, error) {
	*o = outcome{verdicts: make([]engine.Verdict, len(b.Groups)), fenced: true}
	shards := s.layout.Load()
	p := &lockedBatch{Batch: b, whole: perShard[change]{shards: shards}}
	var alerted []engine.Query
	kept := perShard[partList]{shards: shards}
	for g, group := range b.Groups {
		for _, op := range group.Ops {
			if op.Keep != nil {
				for _, name := range op.Keep.Parts {
					kept.of(op.Key.Bucket()).addPart(g, op.Key, op.Key.Bucket(), &record.Part{Name: name})
				}
			}
			op.Parts, op.Entries, op.Keep = nil, nil, nil
			p.whole.of(op.Key.Bucket()).addOp(g, &op)
		}
		for _, a := range group.Alerts {
			alerted = append(alerted, engine.Query{Key: a.Key})
		}
	}
	out := append(first, statement{
		sql: `UPDATE custody_lanes SET seq = $3::int8, refused = '{}'
			WHERE id = $1::int8 AND bucket = $2::int2 AND seq < $3 AND definitions <= $4::int8 RETURNING seq`,
		args: [][]byte{int8Arg(b.Lane.ID), int2Arg(b.Lane.Bucket), int8Arg(b.Seq), int8Arg(b.Definitions())},
		each: func(row) { o.fenced = false },
	})
	for bucket, c := range p.whole.all() {
		flag := ""
		if !bucket.has(b.Lane.Bucket) {
			p.others, out = append(p.others, bucket), append(out, bucket.enlist())
			flag = fmt.Sprintf(" AND (SELECT pg_advisory_xact_lock_shared(%d)::text) IS NOT NULL", b.Lane.ID) // see awaitBuckets
		}
		if b.Wait {
			c.needs |= waits
		}
		place, stale := c.needs.locks(bucket)
		out = insert(out, "INSERT INTO custody_heads (key, bucket) ", " ON CONFLICT DO NOTHING",
			[]string{"text", "int2"}, &c.unused.key, &c.unused.bucket)
		query := "SELECT g, " + stale + " FROM " + unnested(opColumns[:conditionColumns]) + " WHERE " + place + " IS NULL" + flag
		out = append(out, bucket.statement(query, args(c.ops.columns()[:len(targetColumns)+conditionColumns]...), func(r row) {
			o.refuse(int(r.int4(0)), engine.Locked)
			if r.bool(1) {
				o.refuse(int(r.int4(0)), engine.Stale)
			}
		}))
	}
	p.earlier = map[partName][]byte{}
	for bucket, l := range kept.all() {
		out = append(out, readEarlier(bucket, l, p.earlier))
	}
	p.alerted = make([]record.Record, len(alerted))
	return p, conn.send(ctx, append(out, loadStatements(alerted, shards, p.alerted)...)...)
}

// writes returns the statements that apply the groups which o has not refused.
func (p *lockedBatch) writes(o *outcome) []statement {
	var (
		out, copies []statement
		refused     array
	)
	kept, alerted := perShard[change]{shards: p.whole.shards}, p.alerted
	for g, group := range p.Groups {
		heads := alerted[:len(group.Alerts)]
		alerted = alerted[len(heads):]
		if o.verdicts[g] != engine.Applied {
			refused.int4(int32(g))
			continue
		}
		for i := range group.Ops {
			c := kept.of(group.Ops[i].Key.Bucket())
			c.history.earlier = p.earlier
			c.addOp(g, &group.Ops[i])
			copies = keepByBucket(copies, &group.Ops[i])
		}
		if group.Log != nil {
			kept.of(group.Ops[0].Key.Bucket()).addLog(g, &group)
		}
		for i, a := range group.Alerts {
			if h := heads[i]; h.Holder != 0 {
				out = append(out, post(engine.Signal{ID: a.ID, Holder: h.Holder, Key: a.Key, Token: h.Token, Reason: a.Reason}))
			}
		}
	}
	if len(out) > 0 { // signals live on the coordinator
		out = append(out, twoPhase)
	}
	if refused.n > 0 {
		out = append(out, statement{
			sql:  "UPDATE custody_lanes SET refused = $3::int4[] WHERE id = $1::int8 AND bucket = $2::int2",
			args: [][]byte{int8Arg(p.Lane.ID), int2Arg(p.Lane.Bucket), refused.arg()},
		})
	}
	out = append(out, copies...)
	for bucket, c := range kept.all() {
		out = c.history.insertRows(out)
		for _, e := range listStatements {
			if c.needs&e.needs == 0 {
				continue
			}
			list, columns := unnested(opColumns), c.ops.columns()
			if e.parts != nil {
				list, columns = unnested(partColumns), e.parts(c).columns()
			}
			out = append(out, bucket.statement(fmt.Sprintf(e.sql, list, "h"+ofKey+" AND h."+bucket.is(), bucket.is()), args(columns...), nil))
		}
		out = insert(out, insertParts, replaceParts,
			[]string{"text", "text", "int2", "bytea"}, &c.puts.key, &c.puts.name, &c.puts.bucket, &c.puts.data)
		out = c.entries.inBucket(out, bucket)
	}
	for bucket, c := range p.whole.all() {
		if c.unused.key.n > 0 {
			out = append(out, bucket.unreserve(&c.unused))
		}
	}
	return out
}

// insert appends statements that insert the rows of columns. Citus routes VALUES, but copies a SELECT in bulk.
func insert(out []statement, head, tail string, types []string, columns ...*array) []statement {
	const mostRows = 500
	elements := make([][][]byte, len(columns))
	for i, c := range columns {
		elements[i] = c.elements()
	}
	for from := 0; from < columns[0].n; from += mostRows {
		s := statement{unnamed: true}
		var rows []string
		for r := from; r < min(from+mostRows, columns[0].n); r++ {
			values := make([]string, len(columns))
			for i := range columns {
				s.args = append(s.args, elements[i][r])
				values[i] = fmt.Sprintf("$%d::%s", len(s.args), types[i])
			}
			rows = append(rows, "("+strings.Join(values, ", ")+")")
		}
		s.sql = head + "VALUES " + strings.Join(rows, ", ") + tail
		out = append(out, s)
	}
	return out
}

// remember passes on the error of p's commit, and keeps what Resolve will need if that is in doubt.
func (s *store) remember(p *lockedBatch, err error) error {
	if _, ok := errors.AsType[inDoubt](err); ok && len(p.others) > 0 {
		s.doubts.Store(p.Lane, p.others)
	}
	return err
}

// awaitBuckets waits until a lane's commit has ended on every worker. Its receipt can show before its other writes,
// which are then still prepared, and hold the advisory lock.
func (s *store) awaitBuckets(ctx context.Context, lane engine.Lane) error {
	others, ok := s.doubts.Load(lane)
	if !ok {
		return nil
	}
	for _, bucket := range others.([]bucketScope) {
		// The subquery sends the call to the bucket's worker.
		wait := bucket.statement("SELECT pg_advisory_xact_lock($1::int8)::text, (SELECT true FROM custody_heads WHERE key = '' AND "+
			oneBucket(bucket.first()).is()+")", [][]byte{int8Arg(lane.ID)}, nil)
		if err := s.records.outwait(ctx, (*pool).read, wait); err != nil {
			return err
		}
	}
	s.doubts.Delete(lane)
	return nil
}
