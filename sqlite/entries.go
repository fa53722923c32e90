package sqlite

import (
	"context"

	"github.com/ncruces/go-sqlite3"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// storedDefinitions is the version that a new lane requires.
const storedDefinitions = `coalesce((SELECT version FROM custody_heads WHERE key = '` + string(record.IndexesKey) + `'), 0)`

func (c *conn) changeEntries(op *engine.Op) error {
	for _, e := range op.Entries {
		sql := `INSERT OR IGNORE INTO custody_entries (idx, value, key) VALUES (?, ?, ?)`
		if e.Remove {
			sql = `DELETE FROM custody_entries WHERE idx = ? AND value = ? AND key = ?`
		}
		if err := c.query(sql).int(e.Index).blob([]byte(e.Value)).text(string(op.Key)).exec(); err != nil {
			return err
		}
	}
	return nil
}

// whyFenced returns the error of a batch whose receipt was not written.
func (c *conn) whyFenced(b *engine.Batch) error {
	outdated, err := c.query(`SELECT 1 FROM custody_lanes WHERE id = ? AND bucket = ? AND seq < ? AND definitions > ?`).
		lane(b.Lane).int(b.Seq, b.Definitions()).row(nil)
	switch {
	case err != nil:
		return err
	case outdated:
		return engine.ErrOutdated
	}
	return engine.ErrFenced
}

func (s *store) Require(ctx context.Context, version int64) error {
	return s.writer.repeatable(ctx, inOrder, durable, func(c *conn) error {
		return c.query(`UPDATE custody_lanes SET definitions = ?1 WHERE definitions < ?1`).int(version).exec()
	})
}

func (s *store) RemoveEntries(ctx context.Context, index int64) (more bool, err error) {
	err = s.writer.repeatable(ctx, inOrder, durable, func(c *conn) (err error) {
		more, err = c.query(`DELETE FROM custody_entries WHERE (idx, value, key) IN
			(SELECT idx, value, key FROM custody_entries WHERE idx = ? LIMIT 5000)`).int(index).change()
		return err
	})
	return more, err
}

func (s *store) Seek(ctx context.Context, seeks ...engine.Seek) (found []engine.Found, err error) {
	err = s.records.view(ctx, func(c *conn) (err error) {
		found, err = c.seekAll(seeks)
		return err
	})
	return found, err
}

func (s *snapshot) Seek(ctx context.Context, seeks ...engine.Seek) ([]engine.Found, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn == nil || s.conn.GetAutocommit() {
		return nil, fault.New(fault.TxScope, "the snapshot has ended")
	}
	s.conn.SetInterrupt(ctx)
	found, err := s.conn.seekAll(seeks)
	return found, failure(ctx, err)
}

func (c *conn) seekAll(seeks []engine.Seek) ([]engine.Found, error) {
	found := make([]engine.Found, len(seeks))
	for i, s := range seeks {
		if err := c.seek(s, &found[i]); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (c *conn) seek(s engine.Seek, found *engine.Found) error {
	// The bounds are positions before every entry of their value, since no key is empty.
	low, high, direction := engine.Position{Value: s.From}, engine.Position{Value: s.To}, ""
	switch after := s.After; {
	case after.Key != "" && s.Descending && after.Value < s.To:
		high = after
	case after.Key != "" && !s.Descending && after.Value >= s.From:
		low = after
	}
	if s.Descending {
		direction = " DESC"
	}
	between := func(columns, order string) query {
		return c.query(`SELECT ` + columns + ` FROM custody_entries WHERE idx = ? AND (value, key) > (?, ?) AND (value, key) < (?, ?)` + order).
			int(s.Index).blob([]byte(low.Value)).text(string(low.Key)).blob([]byte(high.Value)).text(string(high.Key))
	}
	order := ` ORDER BY value` + direction + `, key` + direction
	switch s.Want {
	case engine.Count:
		_, err := between(`count(*)`, ``).row(func(row *sqlite3.Stmt) { found.Count = row.ColumnInt64(0) })
		return err
	case engine.Ladder:
		var (
			value []byte
			rank  int64
		)
		return between(`value`, order).each(func(row *sqlite3.Stmt) bool {
			found.Count++
			if next := row.ColumnRawBlob(0); string(next) != string(value) {
				value, rank = append(value[:0], next...), found.Count
			}
			if found.Count%int64(s.Limit) == 0 {
				found.Hits = append(found.Hits, engine.Hit{Position: engine.Position{Value: string(value)}, Rank: rank})
			}
			return true
		})
	}
	var (
		size    int
		loadErr error
	)
	err := between(`value, key`, order).each(func(row *sqlite3.Stmt) bool {
		hit := engine.Hit{Position: engine.Position{Value: string(row.ColumnRawBlob(0)), Key: record.Key(row.ColumnText(1))}}
		if s.Want == engine.Whole {
			hit.Record, loadErr = c.load(engine.Query{Key: hit.Key, Parts: true})
			size += record.Size(hit.Record.Parts)
		}
		found.Hits = append(found.Hits, hit)
		found.More = len(found.Hits) == s.Limit || size > engine.PageBytes
		return loadErr == nil && !found.More
	})
	if err == nil {
		err = loadErr
	}
	return err
}
