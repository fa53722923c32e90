package postgres

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/custody/custody/internal/engine"
)

// ofKey joins a table's key to the list w. A plain "=" would offer the planner a scan of the whole index as the outer
// side, which it takes while the table is nearly empty, and keeps when it is not.
const ofKey = ".key = ANY (ARRAY[w.key])"

// An uncommitted head of version 0 reserves a key that must be unused. It turns "no head" into a condition that can
// be locked like any other, and no other transaction ever sees it.
const reserveSQL = `INSERT INTO custody_heads (key, bucket)
	SELECT key, bucket FROM (SELECT unnest($1::text[]) COLLATE "C" AS key, unnest($2::int2[]) AS bucket) w
	WHERE (SELECT true FROM custody_heads h WHERE h.key = w.key AND h.bucket = w.bucket) IS NULL
	ORDER BY key ON CONFLICT DO NOTHING`

// unreserve removes the reservations that no op has turned into a head.
func (b bucketScope) unreserve(keys *target) statement {
	return b.statement(`DELETE FROM custody_heads h USING (SELECT unnest($1::text[]) AS key, unnest($2::int2[]) AS bucket) w
		WHERE h`+ofKey+` AND h.`+b.is()+` AND h.version = 0`, args(&keys.key, &keys.bucket), nil)
}

// undoCreateSQL removes the heads that this transaction inserted for groups that were then refused, or for all of them if
// it wrote no receipt.
var undoCreateSQL = `DELETE FROM custody_heads h USING ` + unnested(nil) + `
	WHERE (w.g <> ALL ((SELECT refused FROM custody_lanes
		WHERE id = $4::int8 AND bucket = $5::int2 AND xmin = pg_current_xact_id()::xid)::int4[])) IS NOT TRUE
	AND h` + ofKey + ` AND h.bucket = w.bucket AND h.xmin = pg_current_xact_id()::xid`

const (
	insertParts  = "INSERT INTO custody_parts (key, name, bucket, data) "
	replaceParts = " ON CONFLICT (key, name, bucket) DO UPDATE SET data = excluded.data"
	samePart     = " WHERE p" + ofKey + " AND p.name = w.name AND p.%[3]s"
)

// A listStatement is an UPDATE or a DELETE that is driven by one of a change's lists.
type listStatement struct {
	needs clauses
	name  string
	// sql takes the list, named w, the condition that finds the head h of an op, and that on a bucket.
	// It ends in its WHERE clause.
	sql   string
	parts func(*change) *partList // nil if the ops drive it
}

var listStatements = []listStatement{
	{updates, "updated", fmt.Sprintf(`UPDATE custody_heads h SET version = w.version, token = w.token, holder = w.holder,
		changed = w.changed, schema = w.schema, deleted = w.deleted, born = w.born, point = w.point, logged = w.logged,
		save_id = w.save_id FROM %%[1]s WHERE %%[2]s AND w.mode IN (%d, %d)`,
		engine.Save, engine.Write), nil},
	{purges, "purged", fmt.Sprintf("DELETE FROM custody_heads h USING %%[1]s WHERE %%[2]s AND w.mode = %d", engine.Purge), nil},
	{clears, "wiped", fmt.Sprintf(`DELETE FROM custody_parts p USING %%[1]s WHERE p`+ofKey+` AND p.%%[3]s
		AND (w.mode = %d OR w.deleted AND w.mode <> %d)`, engine.Purge, engine.Check), nil},
	{rewrites, "rewritten", "UPDATE custody_parts p SET data = w.data FROM %[1]s" + samePart,
		func(c *change) *partList { return &c.rewrites }},
	{removes, "cut", "DELETE FROM custody_parts p USING %[1]s" + samePart, func(c *change) *partList { return &c.removes }},
}

// accepted filters every change. It passes nothing unless the receipt was written.
const accepted = `w.g <> ALL ((SELECT refused FROM receipt)::int4[])`

// lists numbers the arguments of a statement as it unnests them.
type lists struct{ used int }

// next returns a subquery, named w, over the next list.
func (l *lists) next(columns []string) string {
	var items []string
	for _, column := range slices.Concat(targetColumns, columns) {
		name, typ, _ := strings.Cut(column, " ")
		l.used++
		items = append(items, fmt.Sprintf("unnest($%d::%s[]) AS %s", l.used, typ, name))
	}
	return "(SELECT " + strings.Join(items, ", ") + ") w"
}

// unnested returns a subquery, named w, over a statement's only list.
func unnested(columns []string) string { return new(lists).next(columns) }

var applyStatements sync.Map // clauses to string

func (s clauses) sql() string {
	text, ok := applyStatements.Load(s)
	if !ok {
		text, _ = applyStatements.LoadOrStore(s, s.compose())
	}
	return text.(string)
}

// locks returns an expression that locks the head of op w and yields its ctid, or NULL if the op must be refused,
// and one that tells whether a refused op is stale.
//
// A head matches only if it does so both in the statement's snapshot and once locked. So it has not changed in
// between, and its ctid and its parts in that snapshot are current.
func (s clauses) locks(b bucketScope) (place, stale string) {
	expected := "FROM custody_heads h WHERE h.key = w.key AND h." + b.is() + " AND h.version = w.old_version AND h.token = w.old_token"
	// Without a wait, a head that matches and was not locked is another transaction's. After one, it has changed.
	skip, stale := " SKIP LOCKED", "(SELECT true "+expected+") IS NULL"
	if s&waits != 0 {
		skip, stale = "", "true"
	}
	place = "CASE"
	if s&checks != 0 {
		place += fmt.Sprintf(" WHEN mode = %d THEN (SELECT ctid %s FOR SHARE%s)", engine.Check, expected, skip)
	}
	if s&saves != 0 {
		place += fmt.Sprintf(" WHEN mode = %d THEN (SELECT ctid %s FOR NO KEY UPDATE%s)", engine.Save, expected, skip)
	}
	if s&writes != 0 || s&(checks|saves) == 0 {
		place += fmt.Sprintf(" WHEN mode >= %d THEN (SELECT ctid %s FOR UPDATE%s)", engine.Write, expected, skip)
	}
	return place + " END", stale
}

// compose returns the statement that locks, judges and applies a batch. It yields the refused groups, or NULL if the
// lane is fenced, and those of them that are stale.
func (s clauses) compose() string {
	var b strings.Builder
	l := lists{used: 4}
	place, stale := s.locks(everyBucket)
	fmt.Fprintf(&b, "WITH op AS MATERIALIZED (SELECT w.*, %s AS place FROM %s)", place, l.next(opColumns))
	taken := "" // starts a list of refused groups with those whose new key was in use
	if s&creates != 0 {
		taken = "ARRAY(SELECT g FROM birth WHERE key NOT IN (SELECT key FROM created)) || "
		fmt.Fprintf(&b, `, birth AS MATERIALIZED (SELECT * FROM %s),
			created AS (INSERT INTO custody_heads (key, bucket, version, token, holder, changed, schema, deleted, born, point, logged, save_id)
				SELECT key, bucket, version, token, holder, changed, schema, deleted, born, point, logged, save_id FROM birth
				ORDER BY key COLLATE "C" ON CONFLICT DO NOTHING RETURNING key)`, l.next(opColumns))
	}
	fmt.Fprintf(&b, `, receipt AS (UPDATE custody_lanes SET seq = $3::int8, refused = %sARRAY(SELECT g FROM op WHERE place IS NULL)
		WHERE id = $1::int8 AND bucket = $2::int2 AND seq < $3 AND definitions <= $4::int8 RETURNING refused)`, taken)
	for _, e := range listStatements {
		if s&e.needs == 0 {
			continue
		}
		list := "op w"
		if e.parts != nil {
			list = l.next(partColumns)
		}
		fmt.Fprintf(&b, ", %s AS (%s AND %s)", e.name, fmt.Sprintf(e.sql, list, "h.ctid = w.place", everyBucket.is()), accepted)
	}
	if s&puts != 0 {
		fmt.Fprintf(&b, ", put AS (%s SELECT key, name, bucket, data FROM %s WHERE %s %s)",
			insertParts, l.next(partColumns), accepted, replaceParts)
	}
	if s&adds != 0 {
		fmt.Fprintf(&b, ", added AS (%s SELECT key, name, bucket, data FROM %s WHERE %s)", insertParts, l.next(partColumns), accepted)
	}
	if s&alerts != 0 {
		fmt.Fprintf(&b, `, alerted AS (INSERT INTO custody_signals (holder, id, token, bucket, reason, key, format)
			SELECT h.holder, w.id, h.token, w.bucket, w.reason, w.key, %d FROM %s,
				LATERAL (SELECT holder, token FROM custody_heads WHERE key = w.key AND bucket = w.bucket OFFSET 0) h
			WHERE h.holder <> 0 AND %s ON CONFLICT DO NOTHING)`, engine.Format, l.next(alertColumns), accepted)
	}
	b.WriteString(s.entryClauses(&l))
	s.composeHistory(&b, &l)
	fmt.Fprintf(&b, " SELECT (SELECT refused FROM receipt), %sARRAY(SELECT g FROM op w WHERE place IS NULL AND %s)", taken, stale)
	return b.String()
}

// args returns the arguments of c.needs.sql().
func (c *change) args(b *engine.Batch) [][]byte {
	out := append(make([][]byte, 0, 35), int8Arg(b.Lane.ID), int2Arg(b.Lane.Bucket), int8Arg(b.Seq), int8Arg(b.Definitions()))
	for i, list := range [...][]*array{
		c.ops.columns(), c.creates.columns(), c.rewrites.columns(), c.removes.columns(), c.puts.columns(), c.adds.columns(),
		c.alerts.columns(), c.entries.added.columns(), c.entries.removed.columns(),
		c.history.forgotten.columns(), c.history.rows.columns(), c.history.wholes.columns(),
	} {
		if i == 0 || list[0].n > 0 {
			for _, a := range list {
				out = append(out, a.arg())
			}
		}
	}
	return out
}
