package sqlite

import (
	"context"
	"math"

	"github.com/ncruces/go-sqlite3"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

const insertHistory = `INSERT OR IGNORE INTO custody_history (key, at, name, data) `

// keep adds to a record's history. The record's parts are still as they were.
func (c *conn) keep(key record.Key, k *engine.Keep) (err error) {
	if k == nil {
		return nil
	}
	if mail := string(key.Mail()); k.Forget {
		err = c.query(`DELETE FROM custody_history WHERE key = ? OR key >= ? AND key < ?`).
			text(string(key)).text(mail).text(mail + pastText).exec()
	}
	if err == nil && k.Note != nil {
		err = c.note(&engine.Note{Key: key, At: k.At, Data: k.Note})
	}
	if err == nil && k.Whole {
		err = c.query(insertHistory + `SELECT ?1, ?2, '` + engine.WholeRow + `', x''
			UNION ALL SELECT key, ?2, '` + engine.PartRow + `' || name, data FROM custody_parts WHERE key = ?1`).
			text(string(key)).int(k.At).exec()
	}
	for i := 0; err == nil && i < len(k.Parts); i++ {
		err = c.query(insertHistory + `VALUES (?1, ?2, '` + engine.PartRow + `' || ?3,
			coalesce((SELECT data FROM custody_parts WHERE key = ?1 AND name = ?3), x''))`).
			text(string(key)).int(k.At).text(k.Parts[i]).exec()
	}
	return err
}

func (c *conn) note(n *engine.Note) error {
	if n == nil {
		return nil
	}
	return c.query(insertHistory + `VALUES (?, ?, '', ?)`).text(string(n.Key)).int(n.At).blob(n.Data).exec()
}

// withHistory adapts a read so that it finds nothing in a store of format 1.
func withHistory(read func(*conn) error) func(*conn) error {
	return func(c *conn) error {
		if format, err := c.format(); err != nil || format == 1 {
			return err
		}
		return read(c)
	}
}

func (q query) notes() (notes []engine.Note, err error) {
	err = q.each(func(s *sqlite3.Stmt) bool {
		notes = append(notes, engine.Note{Key: record.Key(s.ColumnText(0)), At: s.ColumnInt64(1), Data: s.ColumnBlob(2, nil)})
		return true
	})
	return notes, err
}

// readEach answers queries about history in one transaction.
func readEach[Q, A any](ctx context.Context, s *store, queries []Q, answer func(*conn, Q) (A, error)) ([]A, error) {
	answers := make([]A, len(queries))
	return answers, s.records.view(ctx, withHistory(func(c *conn) (err error) {
		for i := 0; err == nil && i < len(queries); i++ {
			answers[i], err = answer(c, queries[i])
		}
		return err
	}))
}

const selectNotes = `SELECT key, at, data FROM custody_history WHERE `

func (s *store) Notes(ctx context.Context, ranges []engine.NoteRange) ([][]engine.Note, error) {
	return readEach(ctx, s, ranges, func(c *conn, r engine.NoteRange) ([]engine.Note, error) {
		// The plus keeps SQLite from taking the index of times.
		rest := ` AND at BETWEEN ? AND ? AND +name = '' ORDER BY key, at LIMIT ?`
		if r.Descending {
			rest = ` AND at BETWEEN ? AND ? AND +name = '' ORDER BY key DESC, at DESC LIMIT ?`
		}
		var q query
		if r.Key != "" {
			q = c.query(selectNotes + `key = ?` + rest).text(string(r.Key))
		} else {
			q = c.query(selectNotes + `key > ? AND key < ?` + rest).text(string(r.After)).text(string(r.Before))
		}
		return q.int(r.From, r.To, int64(r.Limit)).notes()
	})
}

func (s *store) Logs(ctx context.Context, keys []record.Key) ([]engine.Note, error) {
	return readEach(ctx, s, keys, func(c *conn, key record.Key) (engine.Note, error) {
		notes, err := c.query(selectNotes + `key = ?`).text(string(key)).notes()
		if len(notes) == 0 {
			return engine.Note{}, err
		}
		return notes[0], err
	})
}

const (
	withFirstRows = `WITH first AS MATERIALIZED (SELECT name, min(at) AS at FROM custody_history WHERE key = ?1 AND at >= ?2 GROUP BY name) `
	fromFirstRow  = ` FROM custody_history h WHERE key = ?1 AND h.at = first.at AND h.name = first.name`
)

func (s *store) Past(ctx context.Context, moments []engine.Moment) ([][]engine.PastRow, error) {
	return readEach(ctx, s, moments, func(c *conn, m engine.Moment) (rows []engine.PastRow, err error) {
		err = c.query(withFirstRows+`SELECT name, at, (SELECT data`+fromFirstRow+`) FROM first
			UNION ALL SELECT '`+engine.PartRow+`' || name, ?3, data FROM custody_parts
			WHERE key = ?1 AND '`+engine.PartRow+`' || name NOT IN (SELECT name FROM first)`).
			text(string(m.Key)).int(m.At, math.MaxInt64).each(func(s *sqlite3.Stmt) bool {
			rows = append(rows, engine.PastRow{Name: s.ColumnText(0), At: s.ColumnInt64(1), Data: s.ColumnBlob(2, nil)})
			return true
		})
		return rows, err
	})
}

func (s *store) Sizes(ctx context.Context, moments []engine.Moment) ([]int64, error) {
	return readEach(ctx, s, moments, func(c *conn, m engine.Moment) (size int64, err error) {
		err = c.query(withFirstRows + `SELECT (SELECT octet_length(data)` + fromFirstRow + `) FROM first
			UNION ALL SELECT octet_length(data) FROM custody_parts WHERE key = ?1`).
			text(string(m.Key)).int(m.At).each(func(s *sqlite3.Stmt) bool {
			size += s.ColumnInt64(0)
			return true
		})
		return size, err
	})
}

func (s *store) OldestNotes(ctx context.Context, before int64, limit int) (notes []engine.Note, err error) {
	err = s.records.view(ctx, withHistory(func(c *conn) (err error) {
		notes, err = c.query(`SELECT key, at, NULL FROM custody_history WHERE name = '' AND at < ? ORDER BY at LIMIT ?`).
			int(before, int64(limit)).notes()
		return err
	}))
	return notes, err
}

func (s *store) PruneNotes(ctx context.Context, notes []engine.Note) error {
	return s.writer.repeatable(ctx, inOrder, durable, func(c *conn) error {
		for _, n := range notes {
			if err := c.query(`DELETE FROM custody_history WHERE key = ? AND at <= ?`).text(string(n.Key)).int(n.At).exec(); err != nil {
				return err
			}
		}
		return nil
	})
}

// HistoryBytes is an estimate, since SQLite counts pages only for the whole file.
func (s *store) HistoryBytes(ctx context.Context) (bytes int64, err error) {
	err = s.inspect(ctx, withHistory(func(c *conn) error {
		_, err := c.query(`SELECT sum(octet_length(data) + 2 * (octet_length(key) + octet_length(name)) + 48) FROM custody_history`).
			row(func(s *sqlite3.Stmt) { bytes = s.ColumnInt64(0) })
		return err
	}))
	return bytes, err
}
