package postgres

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"strconv"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// readHistory runs queries, which find nothing in a store of format 1. One that names its keys has only the primary key to
// go by, so its plan can be kept. Any other is unnamed, because its plan would outlive the size that it was made for.
func (s *store) readHistory(ctx context.Context, queries ...statement) error {
	if s.format1 {
		return nil
	}
	return s.records.read(ctx, queries...)
}

// isNote compares the name with "<", which keeps the planner from taking the index of times.
const isNote = "name < '" + engine.WholeRow + "'"

// rangeList is ranges of the notes of single keys.
type rangeList struct {
	target
	from, to, limit array
}

func direction(descending bool) string {
	if descending {
		return " DESC"
	}
	return ""
}

func (s *store) Notes(ctx context.Context, ranges []engine.NoteRange) ([][]engine.Note, error) {
	notes := make([][]engine.Note, len(ranges))
	collect := func(r row) {
		i := r.int4(0)
		notes[i] = append(notes[i], engine.Note{Key: record.Key(r[1]), At: r.int8(2), Data: bytes.Clone(r[3])})
	}
	var queries []statement
	for _, descending := range []bool{false, true} {
		lists, way := perShard[rangeList]{shards: s.layout.Load()}, direction(descending)
		for i, r := range ranges {
			switch {
			case r.Descending != descending:
			case r.Key == "":
				queries = append(queries, statement{
					sql: "SELECT " + strconv.Itoa(i) + ", key, at, data FROM custody_history WHERE key > $1::text AND key < $2::text" +
						" AND at BETWEEN $3::int8 AND $4::int8 AND " + isNote + " ORDER BY key" + way + ", at" + way + " LIMIT $5::int8",
					args:    [][]byte{textArg(r.After), textArg(r.Before), int8Arg(r.From), int8Arg(r.To), int8Arg(int64(r.Limit))},
					unnamed: true, each: collect,
				})
			default:
				l := lists.of(r.Key.Bucket())
				l.add(i, r.Key, r.Key.Bucket())
				l.from.int8(r.From)
				l.to.int8(r.To)
				l.limit.int8(int64(r.Limit))
			}
		}
		for b, l := range lists.all() {
			queries = append(queries, b.statement("SELECT w.g, w.key, n.at, n.data FROM "+unnested([]string{"since int8", "until int8", "most int8"})+
				", LATERAL (SELECT at, data FROM custody_history WHERE key = w.key AND "+b.is()+" AND at BETWEEN w.since AND w.until AND "+isNote+
				" ORDER BY at"+way+" LIMIT w.most) n ORDER BY n.at"+way, args(&l.group, &l.key, &l.bucket, &l.from, &l.to, &l.limit), collect))
		}
	}
	return notes, s.readHistory(ctx, queries...)
}

// Logs asks every shard, since an entry lies in the bucket of a member.
func (s *store) Logs(ctx context.Context, keys []record.Key) ([]engine.Note, error) {
	var wanted array
	for _, key := range keys {
		wanted.text(string(key))
	}
	found := map[record.Key]engine.Note{}
	err := s.readHistory(ctx, statement{
		sql: "SELECT key, at, data FROM custody_history WHERE key = ANY ($1::text[])", args: args(&wanted), unnamed: s.layout.sharded(),
		each: func(r row) {
			key := record.Key(r[0])
			found[key] = engine.Note{Key: key, At: r.int8(1), Data: bytes.Clone(r[2])}
		},
	})
	notes := make([]engine.Note, len(keys))
	for i, key := range keys {
		notes[i] = found[key]
	}
	return notes, err
}

// These take the list of moments, and the condition on the rows of one record.
const (
	fromFirstRows = ` FROM %[1]s, LATERAL (
	WITH first AS MATERIALIZED (SELECT name, min(at) AS at FROM custody_history WHERE %[2]s AND at >= w.since GROUP BY name) `
	fromFirstRow = ` FROM custody_history h WHERE %[2]s AND h.at = first.at AND h.name = first.name`

	sizesSQL = `SELECT w.g, r.size::int8` + fromFirstRows + `
	SELECT coalesce(sum((SELECT octet_length(data)` + fromFirstRow + `)), 0) AS size FROM first
	UNION ALL SELECT coalesce(sum(octet_length(data)), 0) FROM custody_parts WHERE %[2]s) r`
)

var pastSQL = `SELECT w.g, r.name, r.at, r.data` + fromFirstRows + `
	SELECT name, at, (SELECT data` + fromFirstRow + `) AS data FROM first
	UNION ALL SELECT ` + partRowName + `, ` + strconv.FormatInt(math.MaxInt64, 10) + `, data FROM custody_parts p WHERE %[2]s
	AND ` + partRowName + ` <> ALL (ARRAY(SELECT name FROM first))) r`

// readMoments runs pastSQL or sizesSQL. Each row starts with the number of its moment.
func (s *store) readMoments(ctx context.Context, sql string, moments []engine.Moment, each func(row)) error {
	type list struct {
		target
		at array
	}
	lists := perShard[list]{shards: s.layout.Load()}
	for i, m := range moments {
		l := lists.of(m.Key.Bucket())
		l.add(i, m.Key, m.Key.Bucket())
		l.at.int8(m.At)
	}
	var queries []statement
	for b, l := range lists.all() {
		query := fmt.Sprintf(sql, unnested([]string{"since int8"}), "key = w.key AND "+b.is())
		queries = append(queries, b.statement(query, args(&l.group, &l.key, &l.bucket, &l.at), each))
	}
	return s.readHistory(ctx, queries...)
}

func (s *store) Past(ctx context.Context, moments []engine.Moment) ([][]engine.PastRow, error) {
	rows := make([][]engine.PastRow, len(moments))
	return rows, s.readMoments(ctx, pastSQL, moments, func(r row) {
		i := r.int4(0)
		rows[i] = append(rows[i], engine.PastRow{Name: string(r[1]), At: r.int8(2), Data: bytes.Clone(r[3])})
	})
}

func (s *store) Sizes(ctx context.Context, moments []engine.Moment) ([]int64, error) {
	sizes := make([]int64, len(moments))
	return sizes, s.readMoments(ctx, sizesSQL, moments, func(r row) { sizes[r.int4(0)] += r.int8(1) })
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
