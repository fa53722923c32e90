package postgres

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

const headColumns = "h.version, h.token, h.holder, h.changed, h.schema, h.deleted, h.born, h.point, h.logged, h.save_id"

// head decodes headColumns, starting at column i.
func (r row) head(i int) record.Head {
	if r[i] == nil {
		return record.Head{}
	}
	return record.Head{
		Version: r.int8(i), Token: r.int8(i + 1), Holder: r.int8(i + 2), Changed: r.int8(i + 3),
		Schema: r.int4(i + 4), Deleted: r.bool(i + 5), Born: r.int8(i + 6), Point: r.int8(i + 7), Logged: r.bool(i + 8),
		SaveID: r.int8(i + 9),
	}
}

// loadSQL takes the condition on a bucket. OFFSET 0 keeps each subquery a lookup by key, whatever the planner believes
// about the size of the tables.
const loadSQL = `SELECT w.i, w.mail, p.name, p.data, w.version, w.token, w.holder, w.changed, w.schema, w.deleted, w.born,
	w.point, w.logged, w.save_id, w.standby
	FROM (SELECT w.*, ` + headColumns + `, ` + hasStandby + ` AS standby,
		w.mail_from <> '' AND (SELECT true FROM custody_heads m
			WHERE m.key >= w.mail_from AND m.key < w.mail_to AND m.%[1]s AND m.version >= coalesce(h.born, 0)
			LIMIT 1) AS mail
		FROM (SELECT unnest($1::int4[]) AS i, unnest($2::text[]) AS key, unnest($3::int2[]) AS bucket,
			unnest($4::bool[]) AS parts, unnest($5::text[]) AS mail_from, unnest($6::text[]) AS mail_to) w
		LEFT JOIN LATERAL (SELECT * FROM custody_heads WHERE key = w.key AND %[1]s OFFSET 0) h ON true OFFSET 0) w
	LEFT JOIN LATERAL (SELECT name, data FROM custody_parts WHERE w.parts AND key = w.key AND %[1]s OFFSET 0) p ON true`

// lookUpSQL yields the columns of loadSQL for the records that have entries, with their keys in place of the mail.
const lookUpSQL = `SELECT w.i, e.key, p.name, p.data, ` + headColumns + `, (SELECT ` + hasStandby + `)
	FROM (SELECT unnest($1::int4[]) AS i, unnest($2::int8[]) AS idx, unnest($3::bytea[]) AS value) w,
	LATERAL (SELECT key, bucket FROM custody_entries WHERE idx = w.idx AND value = w.value LIMIT 2) e,
	LATERAL (SELECT * FROM custody_heads WHERE key = e.key AND bucket = e.bucket OFFSET 0) h
	LEFT JOIN LATERAL (SELECT name, data FROM custody_parts WHERE key = h.key AND bucket = h.bucket OFFSET 0) p ON true`

// reader reads records through a pool or in a snapshot.
type reader struct {
	read    func(context.Context, ...statement) error
	shards  *shards
	standby func(bool) // if set, is told by each load whether the server has one
}

func (s *store) reader() reader {
	return reader{read: s.records.read, shards: s.layout.Load(), standby: s.noteStandby}
}

func (s *store) Load(ctx context.Context, queries []engine.Query) ([]record.Record, error) {
	if s.layout.sharded() && !s.traits.Sharded() {
		// The caller takes a load for one snapshot, which it no longer is. Saving still works, so nothing is lost.
		return nil, fault.New(fault.Config, "the store was distributed after this server opened it; close it and open it again")
	}
	return s.reader().load(ctx, queries)
}

func (s *store) Scan(ctx context.Context, r engine.Range) (engine.Page, error) {
	return s.reader().Scan(ctx, r)
}

func (rd reader) load(ctx context.Context, queries []engine.Query) ([]record.Record, error) {
	records := make([]record.Record, len(queries))
	if len(queries) == 0 {
		return records, nil
	}
	statements := loadStatements(queries, rd.shards, records)
	if each := statements[0].each; rd.standby != nil {
		statements[0].each = func(r row) {
			rd.standby(r.bool(len(r) - 1))
			each(r)
		}
	}
	if err := rd.read(ctx, statements...); err != nil {
		return nil, err
	}
	return records, nil
}

// loadStatements returns the statements that answer queries, into records.
func loadStatements(queries []engine.Query, shards *shards, records []record.Record) []statement {
	type list struct {
		target
		parts, mailFrom, mailTo array
	}
	lists := perShard[list]{shards: shards}
	var entries struct{ place, index, value array }
	for i, q := range queries {
		if q.Index != 0 {
			entries.place.int4(int32(i))
			entries.index.int8(q.Index)
			entries.value.bytea([]byte(q.Value))
			continue
		}
		records[i].Key = q.Key
		bucket := q.Key.Bucket()
		l := lists.of(bucket)
		l.add(i, q.Key, bucket)
		l.parts.bool(q.Parts)
		var mail record.Key
		if q.Mail {
			mail = q.Key.Mail()
		}
		l.mailFrom.text(string(mail))
		l.mailTo.text(string(mail.End()))
	}
	names := map[string]string{} // records of one kind share the names of their parts
	each := func(r row) {
		rec := &records[r.int4(0)]
		rec.HasMail, rec.Head = queries[r.int4(0)].Mail && r.bool(1), r.head(4)
		if admit := queries[r.int4(0)].Admit; r[2] == nil || admit != nil && !admit(len(r[3])) {
			return
		}
		name, ok := names[string(r[2])]
		if !ok {
			name = string(r[2])
			names[name] = name
		}
		rec.Parts = append(rec.Parts, record.Part{Name: name, Data: bytes.Clone(r[3])})
	}
	var out []statement
	for b, l := range lists.all() {
		out = append(out, b.statement(fmt.Sprintf(loadSQL, b.is()), args(&l.group, &l.key, &l.bucket, &l.parts, &l.mailFrom, &l.mailTo), each))
	}
	if entries.place.n > 0 {
		several := map[int32]bool{}
		out = append(out, statement{sql: lookUpSQL, args: args(&entries.place, &entries.index, &entries.value), each: func(r row) {
			i := r.int4(0)
			if rec := &records[i]; several[i] || rec.Key != "" && rec.Key != record.Key(r[1]) {
				*rec, several[i] = record.Record{}, true
			} else if each(r); rec.Key == "" {
				rec.Key = record.Key(r[1])
			}
		}})
	}
	return out
}

// Scan lists heads with the size of their records, and then loads as many as fit in a page.
func (rd reader) Scan(ctx context.Context, r engine.Range) (engine.Page, error) {
	for {
		page, err := rd.list(ctx, r)
		if err != nil || !r.Parts || len(page.Records) == 0 {
			return page, err
		}
		queries := make([]engine.Query, len(page.Records))
		for i, listed := range page.Records {
			queries[i] = engine.Query{Key: listed.Key, Parts: true}
		}
		loaded, err := rd.load(ctx, queries)
		if err != nil {
			return engine.Page{}, err
		}
		page.Records = slices.DeleteFunc(loaded, func(rec record.Record) bool { return !selects(r, rec.Head) })
		if len(page.Records) > 0 || !page.More {
			return page, nil
		}
		r.After = queries[len(queries)-1].Key // they all changed meanwhile
	}
}

func selects(r engine.Range, h record.Head) bool {
	return h.Version > 0 && (r.Tombstones || !h.Deleted || h.Frozen()) &&
		(r.Holder == 0 || h.Holder == r.Holder) && (r.Before == 0 || h.Changed < r.Before)
}

func (rd reader) list(ctx context.Context, r engine.Range) (engine.Page, error) {
	size, from, filter := "0::int8", "h.key >= $1::text", ""
	if r.Parts {
		size = `(SELECT coalesce(sum(octet_length(data)), 0) FROM custody_parts p WHERE p.key = h.key AND p.bucket = h.bucket)`
	}
	if r.After >= r.Prefix {
		from = "h.key > $1::text"
	}
	values := [][]byte{textArg(max(r.Prefix, r.After)), int8Arg(r.Holder), int8Arg(r.Before), int8Arg(int64(max(r.Limit, 0)))}
	if end := r.Prefix.End(); end != "" {
		filter += " AND h.key < $5::text"
		values = append(values, textArg(end))
	}
	holder := "$2::int8 = 0"
	if r.Holder != 0 {
		holder = "h.holder = $2::int8 AND h.holder <> 0" // the second condition admits the index of held records
	}
	if !r.Tombstones {
		filter += " AND (NOT h.deleted OR h.holder < 0)"
	}
	var (
		page  engine.Page
		total int64
		most  = int64(cmp.Or(r.Bytes, engine.PageBytes))
	)
	err := rd.read(ctx, statement{
		sql: "SELECT h.key, " + size + ", " + headColumns + " FROM custody_heads h WHERE " + from + filter + `
			AND ` + holder + ` AND ($3::int8 = 0 OR h.changed < $3) ORDER BY h.key LIMIT $4::int8`,
		args: values,
		each: func(r row) {
			if total <= most {
				total += r.int8(1)
				page.Records = append(page.Records, record.Record{Key: record.Key(r[0]), Head: r.head(2)})
			}
		},
	})
	if err != nil {
		return engine.Page{}, err
	}
	page.More = len(page.Records) == max(r.Limit, 1) || total > most
	return page, nil
}
