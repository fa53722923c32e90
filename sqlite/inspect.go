package sqlite

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ncruces/go-sqlite3"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// inspect runs a long read on a connection of its own, so that it keeps none from the pools.
func (s *store) inspect(ctx context.Context, fn func(*conn) error) error {
	if s.life.Err() != nil {
		return fault.Closed()
	}
	if err := s.writer.openFiles.check(); err != nil {
		return err
	}
	c, err := dial(ctx, s.at, readOnly)
	if err != nil {
		return failure(ctx, err)
	}
	defer c.close()
	return c.view(ctx, fn)
}

func (s *store) Snapshot(ctx context.Context, fn func(engine.Scanner) error) error {
	var result error // fn's own, which is not translated
	err := s.inspect(ctx, func(c *conn) error {
		if _, err := c.format(); err != nil { // the first read fixes the moment
			return err
		}
		view := &snapshot{conn: c}
		defer view.end()
		result = fn(view)
		return nil
	})
	if result != nil {
		return result
	}
	return err
}

type snapshot struct {
	mu   sync.Mutex
	conn *conn // nil once the snapshot has ended
}

func (s *snapshot) Scan(ctx context.Context, r engine.Range) (engine.Page, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn == nil || s.conn.GetAutocommit() {
		return engine.Page{}, fault.New(fault.TxScope, "the snapshot has ended")
	}
	s.conn.SetInterrupt(ctx)
	page, err := s.conn.scan(r)
	return page, failure(ctx, err)
}

func (s *snapshot) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conn = nil
}

func (s *store) Census(ctx context.Context) (engine.Census, error) {
	census := engine.Census{Kinds: map[string]engine.KindCount{}, Held: map[int64]int64{}}
	err := s.inspect(ctx, func(c *conn) error {
		err := c.query(`SELECT key, holder, deleted FROM custody_heads`).each(func(s *sqlite3.Stmt) bool {
			kind, _ := record.Key(s.ColumnText(0)).Split()
			count := census.Kinds[kind]
			if s.ColumnBool(2) {
				count.Tombstones++
			} else {
				count.Records++
			}
			if holder := s.ColumnInt64(1); holder != 0 {
				count.Held++
				census.Held[holder]++
			}
			census.Kinds[kind] = count
			return true
		})
		if err != nil {
			return err
		}
		_, err = c.query(`SELECT (SELECT count(*) FROM custody_holders), (SELECT count(*) FROM custody_lanes),
			(SELECT count(*) FROM custody_signals)`).row(func(s *sqlite3.Stmt) {
			census.Holders, census.Lanes, census.Signals = s.ColumnInt64(0), s.ColumnInt64(1), s.ColumnInt64(2)
		})
		return err
	})
	return census, err
}

// checks pair a query for faults with the sentence that describes each row that it finds.
var checks = []struct{ sql, sentence string }{
	{`SELECT * FROM pragma_integrity_check WHERE integrity_check <> 'ok'`, "SQLite finds damage in the file: %q"},
	{`SELECT DISTINCT key FROM custody_parts p WHERE NOT EXISTS
		(SELECT 1 FROM custody_heads h WHERE h.key = p.key AND NOT deleted)`, "%q has parts but no live head"},
	{`SELECT key FROM custody_heads WHERE deleted AND holder > 0`, "%q is deleted but held"},
	{`SELECT key FROM custody_heads WHERE version < 1`, "%q has a version below 1"},
	{`SELECT key FROM custody_heads WHERE bucket <> bucket_of(key)`, "the head of %q is in the wrong bucket"},
	{`SELECT DISTINCT key FROM custody_parts WHERE bucket <> bucket_of(key)`, "a part of %q is in the wrong bucket"},
	{`SELECT key FROM custody_signals WHERE bucket <> bucket_of(key)`, "a signal about %q is in the wrong bucket"},
}

func (s *store) Verify(ctx context.Context, limit int) (faults []string, err error) {
	err = s.inspect(ctx, func(c *conn) error {
		err := c.CreateFunction("bucket_of", 1, sqlite3.DETERMINISTIC, func(result sqlite3.Context, arg ...sqlite3.Value) {
			result.ResultInt(int(record.Key(arg[0].Text()).Bucket()))
		})
		for _, check := range checks {
			if err != nil || len(faults) >= limit {
				break
			}
			err = c.query(check.sql).each(func(s *sqlite3.Stmt) bool {
				faults = append(faults, fmt.Sprintf(check.sentence, s.ColumnText(0)))
				return len(faults) < limit
			})
		}
		if errors.Is(err, sqlite3.CORRUPT) {
			faults = append(faults, fmt.Sprintf(checks[0].sentence, err))
			return nil
		}
		return err
	})
	return faults, err
}
