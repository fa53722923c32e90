package postgres

import (
	"bytes"
	"context"
	"fmt"
	"math"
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

// readHistory runs a query, which finds nothing in a store of format 1. One for a single key has only the primary key to
// go by, so its plan can be kept. Any other is unnamed, because its plan would outlive the size that it was made for.
func (s *store) readHistory(ctx context.Context, query statement) error {
	if s.format1 {
		return nil
	}
	return s.records.read(ctx, query)
}

func (s *store) Notes(ctx context.Context, r engine.NoteRange) (notes []engine.Note, err error) {
	query := statement{
		args: [][]byte{int8Arg(r.From), int8Arg(r.To), int8Arg(int64(r.Limit))},
		each: func(r row) {
			notes = append(notes, engine.Note{Key: record.Key(r[0]), At: r.int8(1), Data: bytes.Clone(r[2])})
		},
	}
	keys, order := "key > $4::text AND key < $5::text", "key, at"
	if r.Key != "" {
		keys, query.args = "key = $4::text AND bucket = $5::int2", append(query.args, textArg(r.Key), int2Arg(r.Key.Bucket()))
	} else {
		query.unnamed, query.args = true, append(query.args, textArg(r.After), textArg(r.Before))
	}
	if r.Descending {
		order = "key DESC, at DESC"
	}
	// Comparing the name with "<" keeps the planner from taking the index of times.
	query.sql = "SELECT key, at, data FROM custody_history WHERE " + keys + " AND at BETWEEN $1::int8 AND $2::int8 AND name < '" +
		engine.WholeRow + "' ORDER BY " + order + " LIMIT $3::int8"
	err = s.readHistory(ctx, query)
	return notes, err
}

func (s *store) Past(ctx context.Context, key record.Key, at int64) (rows []engine.PastRow, err error) {
	const ofRecord = " WHERE key = $1::text AND bucket = $4::int2"
	err = s.readHistory(ctx, statement{
		sql: `WITH first AS MATERIALIZED (SELECT name, min(at) AS at FROM custody_history` + ofRecord + ` AND at >= $2::int8 GROUP BY name)
			SELECT name, at, (SELECT data FROM custody_history h` + ofRecord + ` AND h.at = first.at AND h.name = first.name) FROM first
			UNION ALL SELECT ` + partRowName + `, $3::int8, data FROM custody_parts p` + ofRecord + `
			AND ` + partRowName + ` NOT IN (SELECT name FROM first)`,
		args: [][]byte{textArg(key), int8Arg(at), int8Arg(math.MaxInt64), int2Arg(key.Bucket())},
		each: func(r row) {
			rows = append(rows, engine.PastRow{Name: string(r[0]), At: r.int8(1), Data: bytes.Clone(r[2])})
		},
	})
	return rows, err
}

func (s *store) OldestNotes(ctx context.Context, before int64, limit int) (notes []engine.Note, err error) {
	err = s.readHistory(ctx, statement{
		sql:  "SELECT key, at, bucket FROM custody_history WHERE name = '' AND at < $1::int8 ORDER BY at LIMIT $2::int8",
		args: [][]byte{int8Arg(before), int8Arg(int64(limit))}, unnamed: true,
		each: func(r row) {
			notes = append(notes, engine.Note{Key: record.Key(r[0]), At: r.int8(1), Bucket: r.int2(2)})
		},
	})
	return notes, err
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
