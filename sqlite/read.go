package sqlite

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/ncruces/go-sqlite3"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

const (
	selectHeads = `SELECT version, token, holder, changed, schema, deleted, born, point, logged, save_id, key FROM custody_heads `
	// pastText sorts after every character, since UTF-8 has no such byte.
	pastText = "\xff"
)

func (s *store) Load(ctx context.Context, queries []engine.Query) ([]record.Record, error) {
	records := make([]record.Record, len(queries))
	err := s.records.view(ctx, func(c *conn) (err error) {
		for i, q := range queries {
			if records[i], err = c.load(q); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return records, nil
}

func (c *conn) load(q engine.Query) (r record.Record, err error) {
	if q.Index != 0 {
		var keys []record.Key
		err = c.query(`SELECT key FROM custody_entries WHERE idx = ? AND value = ? LIMIT 2`).int(q.Index).blob([]byte(q.Value)).
			each(func(s *sqlite3.Stmt) bool {
				keys = append(keys, record.Key(s.ColumnText(0)))
				return true
			})
		if err != nil || len(keys) != 1 {
			return r, err
		}
		q.Key, q.Parts = keys[0], true
	}
	r.Key = q.Key
	r.Head, err = c.head(q.Key)
	if err == nil && q.Parts && r.Exists() {
		r.Parts, err = c.parts(q.Key)
		if q.Admit != nil && slices.ContainsFunc(r.Parts, func(p record.Part) bool { return !q.Admit(len(p.Data)) }) {
			r.Parts = nil
		}
	}
	if err == nil && q.Mail {
		mail := string(q.Key.Mail())
		r.HasMail, err = c.query(`SELECT 1 FROM custody_heads WHERE key >= ? AND key < ? AND version >= ?`).
			text(mail).text(mail + pastText).int(r.Born).row(nil)
	}
	return r, err
}

func (c *conn) head(k record.Key) (h record.Head, err error) {
	_, err = c.query(selectHeads + `WHERE key = ? AND bucket = ?`).key(k).row(func(s *sqlite3.Stmt) { h = scanHead(s) })
	return h, err
}

func scanHead(s *sqlite3.Stmt) record.Head {
	return record.Head{
		Version: s.ColumnInt64(0),
		Token:   s.ColumnInt64(1),
		Holder:  s.ColumnInt64(2),
		Changed: s.ColumnInt64(3),
		Schema:  int32(s.ColumnInt64(4)),
		Deleted: s.ColumnInt64(5) != 0,
		Born:    s.ColumnInt64(6),
		Point:   s.ColumnInt64(7),
		Logged:  s.ColumnInt64(8) != 0,
		SaveID:  s.ColumnInt64(9),
	}
}

func (c *conn) parts(k record.Key) (parts []record.Part, err error) {
	err = c.query(`SELECT name, data FROM custody_parts WHERE key = ?`).text(string(k)).each(func(s *sqlite3.Stmt) bool {
		parts = append(parts, record.Part{Name: s.ColumnText(0), Data: s.ColumnBlob(1, []byte{})})
		return true
	})
	return parts, err
}

func (s *store) Scan(ctx context.Context, r engine.Range) (page engine.Page, err error) {
	err = s.records.view(ctx, func(c *conn) (err error) {
		page, err = c.scan(r)
		return err
	})
	return page, err
}

func (c *conn) scan(r engine.Range) (engine.Page, error) {
	const where = `key >= ? AND key < ? AND changed <= ? AND (deleted <= ? OR holder < 0) ORDER BY key`
	if r.Limit <= 0 {
		return engine.Page{}, nil
	}
	from, latest := r.Prefix, int64(math.MaxInt64)
	if r.After != "" {
		from = max(from, r.After+"\x00")
	}
	if r.Before != 0 {
		latest = r.Before - 1
	}
	q := c.query(selectHeads + `WHERE ` + where)
	if r.Holder != 0 {
		q = c.query(selectHeads + `INDEXED BY custody_heads_held WHERE holder <> 0 AND holder = ? AND ` + where).int(r.Holder)
	}

	var (
		page     engine.Page
		size     int
		partsErr error
	)
	err := q.text(string(from)).text(string(r.Prefix)+pastText).int(latest, bit(r.Tombstones)).each(func(s *sqlite3.Stmt) bool {
		rec := record.Record{Key: record.Key(s.ColumnText(10)), Head: scanHead(s)}
		if r.Parts {
			rec.Parts, partsErr = c.parts(rec.Key)
			size += record.Size(rec.Parts)
		}
		page.Records = append(page.Records, rec)
		page.More = len(page.Records) == r.Limit || size > cmp.Or(r.Bytes, engine.PageBytes)
		return partsErr == nil && !page.More
	})
	if err == nil {
		err = partsErr
	}
	if err != nil {
		return engine.Page{}, err
	}
	return page, nil
}
