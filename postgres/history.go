package postgres

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

const (
	insertHistory = "INSERT INTO custody_history (key, bucket, at, name, data) "
	keepFirst     = " ON CONFLICT DO NOTHING"
	partRowName   = "'" + engine.PartRow + "' || p.name"
)

// historyList is rows of history. Where it stands for something else, that is in name and data.
type historyList struct {
	target
	at, name, data array
}

var historyColumns = []string{"at int8", "name text", "data bytea"}

func (l *historyList) columns() []*array {
	return []*array{&l.group, &l.key, &l.bucket, &l.at, &l.name, &l.data}
}

func (l *historyList) addRow(group int, key record.Key, bucket int16, at int64, name string, data []byte) {
	l.add(group, key, bucket)
	l.at.int8(at)
	l.name.text(name)
	l.data.bytea(data)
}

// historyChange is what a batch does to history.
type historyChange struct {
	forgotten historyList // ranges of keys, from key up to name
	rows      historyList // a part's row gets the part's data, if there is such a part
	wholes    historyList // records whose parts are all copied

	earlier map[partName][]byte // on a sharded store, the data for the rows of parts
}

type partName struct {
	key  record.Key
	name string
}

// readEarlier returns a statement that reads the listed parts of one shard. Citus plans an INSERT ... SELECT once for
// each shard, so it is quicker to send their data back as values.
func readEarlier(b bucketScope, l *partList, into map[partName][]byte) statement {
	return b.statement("SELECT key, name, (SELECT data FROM custody_parts p WHERE p.key = w.key AND p.name = w.name AND p."+b.is()+
		") FROM "+unnested(partColumns), args(l.columns()...), func(r row) {
		into[partName{record.Key(r[0]), string(r[1])}] = bytes.Clone(r[2])
	})
}

func (h *historyChange) columns() []*array {
	return slices.Concat(h.forgotten.columns(), h.rows.columns(), h.wholes.columns())
}

func (c *change) addKeep(group int, op *engine.Op) {
	k, h := op.Keep, &c.history
	if k == nil {
		return
	}
	bucket := op.Key.Bucket()
	if mail := op.Key.Mail(); k.Forget {
		c.needs |= forgets
		h.forgotten.addRow(group, op.Key, bucket, 0, string(op.Key)+"\x01", nil) // no key holds a NUL
		h.forgotten.addRow(group, mail, bucket, 0, string(mail.End()), nil)
	}
	// A new point is later than any row of a game's record. A reserved key can have rows from before it was purged.
	if k.Note == nil && !k.Forget || op.Key.Reserved() {
		c.needs |= keepsAgain
	}
	if k.Note != nil {
		h.rows.addRow(group, op.Key, bucket, k.At, "", k.Note)
	}
	if k.Whole {
		c.needs |= keepsWhole
		h.wholes.addRow(group, op.Key, bucket, k.At, "", nil)
		h.rows.addRow(group, op.Key, bucket, k.At, engine.WholeRow, nil)
	}
	for _, name := range k.Parts {
		h.rows.addRow(group, op.Key, bucket, k.At, engine.PartRow+name, h.earlier[partName{op.Key, name}])
	}
	if h.rows.key.n > 0 {
		c.needs |= keeps
	}
}

// addLog puts a group's entry in the bucket of its first key, so that it involves no further worker.
func (c *change) addLog(group int, g *engine.Group) {
	if g.Log != nil {
		c.needs |= keeps
		c.history.rows.addRow(group, g.Log.Key, g.Ops[0].Key.Bucket(), g.Log.At, "", g.Log.Data)
	}
}

// composeHistory adds the clauses that write history. Like all others, they see the parts as they were before the statement.
func (s clauses) composeHistory(b *strings.Builder, l *lists) {
	if s&forgets != 0 {
		fmt.Fprintf(b, `, forgotten AS (DELETE FROM custody_history WHERE ctid = ANY (ARRAY(SELECT h.ctid FROM %s,
			LATERAL (SELECT ctid FROM custody_history WHERE key >= w.key AND key < w.name OFFSET 0) h WHERE %s)))`,
			l.next(historyColumns), accepted)
	}
	onConflict := ""
	if s&keepsAgain != 0 {
		onConflict = keepFirst
	}
	if s&keeps != 0 {
		fmt.Fprintf(b, `, kept AS (%s SELECT key, bucket, at, name, CASE WHEN NOT starts_with(name, '%s') THEN data
			ELSE coalesce((SELECT p.data FROM custody_parts p WHERE p.key = w.key AND p.name = substr(w.name, 2) AND p.bucket = w.bucket), data)
			END FROM %s WHERE %s %s)`, insertHistory, engine.PartRow, l.next(historyColumns), accepted, onConflict)
	}
	if s&keepsWhole != 0 {
		fmt.Fprintf(b, `, kept_whole AS (%s SELECT w.key, w.bucket, w.at, %s, p.data FROM %s,
			LATERAL (SELECT name, data FROM custody_parts WHERE key = w.key AND bucket = w.bucket OFFSET 0) p WHERE %s %s)`,
			insertHistory, partRowName, l.next(historyColumns), accepted, onConflict)
	}
}

// keepByBucket appends the statements that forget an op's history, or copy its whole record aside, on a sharded store.
// They come before those of its other rows.
func keepByBucket(out []statement, op *engine.Op) []statement {
	k, bucket := op.Keep, oneBucket(op.Key.Bucket())
	if k == nil {
		return out
	}
	if mail := op.Key.Mail(); k.Forget {
		out = append(out, bucket.statement("DELETE FROM custody_history WHERE "+bucket.is()+
			" AND (key = $1::text OR key >= $2::text AND key < $3::text)", [][]byte{textArg(op.Key), textArg(mail), textArg(mail.End())}, nil))
	}
	if k.Whole {
		out = append(out, bucket.statement(insertHistory+"SELECT key, bucket, $2::int8, "+partRowName+
			", data FROM custody_parts p WHERE key = $1::text AND "+bucket.is()+keepFirst, [][]byte{textArg(op.Key), int8Arg(k.At)}, nil))
	}
	return out
}

// insertRows appends the statements that store the rows of one shard of a sharded store.
func (h *historyChange) insertRows(out []statement) []statement {
	r := &h.rows
	return insert(out, insertHistory, keepFirst, []string{"text", "int2", "int8", "text", "bytea"}, &r.key, &r.bucket, &r.at, &r.name, &r.data)
}

func (s *store) PruneNotes(ctx context.Context, notes []engine.Note) error {
	expired := perShard[historyList]{shards: s.layout.Load()}
	for _, n := range notes {
		expired.of(n.Bucket).addRow(0, n.Key, n.Bucket, n.At, "", nil)
	}
	for bucket, l := range expired.all() {
		err := s.records.write(ctx, s.records.waiting(groupWait), bucket.statement("DELETE FROM custody_history h USING "+unnested(historyColumns)+
			" WHERE h"+ofKey+" AND h.at <= w.at AND h."+bucket.is(), args(l.columns()...), nil))
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *store) HistoryBytes(ctx context.Context) (size int64, err error) {
	if s.format1 {
		return 0, nil
	}
	err = s.admin.with(ctx, func(conn connection) error {
		spread, err := distributed(ctx, conn)
		if err != nil {
			return err
		}
		measure := "pg_total_relation_size"
		if spread {
			measure = "citus_total_relation_size"
		}
		return conn.send(ctx, s.admin.transaction(conn, []statement{{
			sql: "SELECT " + measure + "('custody_history')", unnamed: true, each: func(r row) { size = r.int8(0) },
		}})...)
	})
	return size, err
}
