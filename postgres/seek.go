package postgres

import (
	"bytes"
	"context"
	"fmt"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

func (s *store) Seek(ctx context.Context, seeks ...engine.Seek) ([]engine.Found, error) {
	return s.reader().Seek(ctx, seeks...)
}

func (rd reader) Seek(ctx context.Context, seeks ...engine.Seek) ([]engine.Found, error) {
	found, statements := make([]engine.Found, len(seeks)), make([]statement, len(seeks))
	for i, s := range seeks {
		if s.Want == engine.Whole && rd.shards != nil { // every shard would load a page of records
			s.Want = engine.Keys
		}
		statements[i] = seekStatement(s, &found[i])
	}
	if err := rd.read(ctx, statements...); err != nil {
		return nil, err
	}
	for i, s := range seeks {
		if s.Want != engine.Whole || rd.shards == nil {
			continue
		}
		hits := found[i].Hits
		queries := make([]engine.Query, len(hits))
		for h := range hits {
			queries[h] = engine.Query{Key: hits[h].Key, Parts: true}
		}
		records, err := rd.load(ctx, queries)
		if err != nil {
			return nil, err
		}
		for h := range hits {
			hits[h].Record = records[h]
		}
	}
	return found, nil
}

func seekStatement(s engine.Seek, found *engine.Found) statement {
	low, high, direction := "value >= $2::bytea", "value < $3::bytea", ""
	if s.Descending {
		direction = " DESC"
	}
	values := [][]byte{int8Arg(s.Index), textArg(s.From), textArg(s.To)}
	// The position replaces the bound on its side. With both, the scan might start at the bound.
	if after := s.After; after.Key != "" && s.Descending && after.Value < s.To {
		high, values = "(value, key) < ($3::bytea, $4::text)", append(values, textArg(after.Key))
		values[2] = textArg(after.Value)
	} else if after.Key != "" && !s.Descending && after.Value >= s.From {
		low, values = "(value, key) > ($2::bytea, $4::text)", append(values, textArg(after.Key))
		values[1] = textArg(after.Value)
	}
	from := " FROM custody_entries WHERE idx = $1::int8 AND " + low + " AND " + high
	if s.Want != engine.Count {
		values = append(values, int8Arg(int64(s.Limit)))
	}
	limit := fmt.Sprintf("$%d::int8", len(values))
	page := from + " ORDER BY value" + direction + ", key" + direction + " LIMIT " + limit
	add := func(r row) {
		found.Hits = append(found.Hits, engine.Hit{Position: engine.Position{Value: string(r[0]), Key: record.Key(r[1])}})
		found.More = len(found.Hits) == s.Limit
	}
	switch s.Want {
	case engine.Keys:
		return statement{sql: "SELECT value, key" + page, args: values, each: add}
	case engine.Count:
		return statement{sql: "SELECT count(*)" + from, args: values, each: func(r row) { found.Count = r.int8(0) }}
	case engine.Ladder:
		return statement{
			sql: `SELECT value, rank, n FROM (SELECT value, rank() OVER w, row_number() OVER w AS n, lead(false, 1, true) OVER w AS last` +
				from + ` WINDOW w AS (ORDER BY value` + direction + ` ROWS UNBOUNDED PRECEDING)) e WHERE n % ` + limit + ` = 0 OR last`,
			args: values,
			each: func(r row) {
				if found.Count = r.int8(2); found.Count%int64(s.Limit) == 0 {
					found.Hits = append(found.Hits, engine.Hit{Position: engine.Position{Value: string(r[0])}, Rank: r.int8(1)})
				}
			},
		}
	}
	size, names := 0, map[string]string{}
	// Lateral joins are nested loops, which keep the order of the entries.
	return statement{
		sql: `SELECT e.value, e.key, p.name, p.data, ` + headColumns + ` FROM (SELECT value, key, bucket` + page + `) e
			LEFT JOIN LATERAL (SELECT * FROM custody_heads WHERE key = e.key AND bucket = e.bucket OFFSET 0) h ON true
			LEFT JOIN LATERAL (SELECT name, data FROM custody_parts WHERE key = e.key AND bucket = e.bucket OFFSET 0) p ON true`,
		args: values,
		each: func(r row) {
			if n := len(found.Hits); n == 0 || found.Hits[n-1].Key != record.Key(r[1]) || found.Hits[n-1].Value != string(r[0]) {
				if size > engine.PageBytes {
					found.More = true
					return
				}
				add(r)
				found.Hits[n].Record = record.Record{Key: found.Hits[n].Key, Head: r.head(4)}
			}
			if r[2] == nil {
				return
			}
			name, known := names[string(r[2])]
			if !known {
				name = string(r[2])
				names[name] = name
			}
			rec := &found.Hits[len(found.Hits)-1].Record
			rec.Parts, size = append(rec.Parts, record.Part{Name: name, Data: bytes.Clone(r[3])}), size+len(r[3])
		},
	}
}
