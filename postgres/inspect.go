package postgres

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// An export may pause between pages, and holds no lock that a writer needs.
var beginSnapshot = []statement{
	{sql: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", unnamed: true},
	{sql: set(true, setting{"idle_in_transaction_session_timeout", "'0'"}, setting{"statement_timeout", "'0'"}), unnamed: true},
}

func (s *store) Snapshot(ctx context.Context, fn func(engine.Scanner) error) error {
	var fnErr error
	err := s.admin.with(ctx, func(conn connection) error {
		holds, err := s.freeze(ctx, conn)
		if err != nil {
			return err
		}
		var mu sync.Mutex
		fnErr = fn(reader{shards: s.layout.Load(), read: func(ctx context.Context, statements ...statement) error {
			mu.Lock()
			defer mu.Unlock()
			if err := conn.send(ctx, statements...); err != nil {
				return failure(ctx, err)
			}
			return holds(ctx)
		}})
		return nil
	})
	if err != nil {
		return err
	}
	return fnErr
}

// freeze starts a snapshot on l. It returns a check that what has been read so far was part of that snapshot.
func (s *store) freeze(ctx context.Context, conn connection) (holds func(context.Context) error, err error) {
	start := slices.Concat(beginSnapshot, []statement{{sql: set(true, byIndex...)}})
	shards, err := readShards(ctx, conn)
	if err != nil {
		return nil, err
	}
	if shards != nil {
		s.layout.follow(shards)
		return s.freezeWorkers(ctx, conn, start)
	}
	return func(context.Context) error { return nil }, conn.send(ctx, start...)
}

// inspect runs statements that read whole tables.
func (s *store) inspect(ctx context.Context, statements ...statement) error {
	for i := range statements {
		statements[i].unnamed = true // a cached plan would outlive the size that it was made for
	}
	return s.admin.with(ctx, func(conn connection) error { return conn.send(ctx, slices.Concat(beginSnapshot, statements)...) })
}

func (s *store) Census(ctx context.Context) (engine.Census, error) {
	c := engine.Census{Kinds: map[string]engine.KindCount{}, Held: map[int64]int64{}}
	count := func(table string, n *int64) statement {
		return statement{sql: "SELECT count(*) FROM " + table, each: func(r row) { *n = r.int8(0) }}
	}
	err := s.inspect(ctx, statement{
		sql: "SELECT split_part(key, '/', 1), holder, deleted, count(*) FROM custody_heads GROUP BY 1, 2, 3",
		each: func(r row) {
			kind, holder, n := string(r[0]), r.int8(1), r.int8(3)
			k := c.Kinds[kind]
			switch {
			case r.bool(2):
				k.Tombstones += n
			case holder != 0:
				k.Held += n
				c.Held[holder] += n
				fallthrough
			default:
				k.Records += n
			}
			c.Kinds[kind] = k
		},
	}, count("custody_holders", &c.Holders), count("custody_lanes", &c.Lanes), count("custody_signals", &c.Signals))
	if err != nil {
		return engine.Census{}, err
	}
	return c, nil
}

func (s *store) Verify(ctx context.Context, limit int) ([]string, error) {
	var faults []string
	report := func(format string, args ...any) {
		if len(faults) < limit {
			faults = append(faults, fmt.Sprintf(format, args...))
		}
	}
	err := s.inspect(ctx, statement{
		sql: "SELECT h.key, h.bucket, " + headColumns + " FROM custody_heads h",
		each: func(r row) {
			key, h := record.Key(r[0]), r.head(2)
			if h.Version < 1 {
				report("%q has version %d", key, h.Version)
			}
			if h.Deleted && h.Holder > 0 {
				report("%q is deleted but still held", key)
			}
			if r.int2(1) != key.Bucket() {
				report("%q is in bucket %d and belongs in bucket %d", key, r.int2(1), key.Bucket())
			}
		},
	}, statement{
		sql: `SELECT p.key, p.name FROM custody_parts p WHERE NOT EXISTS (
			SELECT FROM custody_heads h WHERE h.key = p.key AND h.bucket = p.bucket AND NOT h.deleted) LIMIT $1::int8`,
		args: [][]byte{int8Arg(int64(max(limit, 0)))},
		each: func(r row) { report("part %q of %q has no live head in its bucket", r[1], r[0]) },
	}, statement{
		// Reading every byte makes the server check its pages and its compressed values.
		sql: "SELECT sum(bit_count(data)) FROM custody_parts",
	})
	if state := sqlState(err); state == "XX001" || state == "XX002" {
		report("the database is damaged: %v", err)
	} else if err != nil {
		return nil, err
	}
	return faults, nil
}
