package sqlite

import (
	"context"
	"slices"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// Beat's Epoch is always 0: a file neither restarts nor fails over.
func (s *store) Beat(ctx context.Context, b engine.Beat) (engine.Pulse, error) {
	pulse := engine.Pulse{Lapsed: true}
	err := s.writer.repeatable(ctx, beatFirst, durable, func(c *conn) error {
		now := time.Now().UnixMicro()
		run, gap := now, int64(0)
		_, err := c.query(`SELECT run, beat, expired FROM custody_holders WHERE id = ?`).int(b.Holder).row(func(s *sqlite3.Stmt) {
			if gap = now - s.ColumnInt64(1); b.Gap > 0 && gap >= 0 && gap <= b.Gap.Microseconds() {
				run = s.ColumnInt64(0)
			}
			pulse.Lapsed = s.ColumnBool(2)
		})
		if err != nil {
			return err
		}
		err = c.query(`INSERT INTO custody_holders (id, name, lease, run, beat, started, expired, format)
			VALUES (?1, ?2, ?3, ?4, ?5, ?5, 0, `+engine.FormatSQL+`)
			ON CONFLICT DO UPDATE SET name = ?2, lease = ?3, run = ?4, beat = ?5, expired = 0`).
			int(b.Holder).text(b.Name).int(b.Lease.Microseconds(), run, now).exec()
		if err != nil {
			return err
		}
		const expire = `UPDATE custody_holders SET expired = 1 WHERE NOT expired AND id <> ? AND max(beat, ?) + lease <= ?`
		err = c.query(expire).int(b.Holder, run, now-b.Slack.Microseconds()).exec()
		for _, w := range b.Watches {
			if err == nil && gap <= w.Gap.Microseconds() {
				err = c.query(expire+` AND lease = ?`).int(b.Holder, run, now, w.Lease.Microseconds()).exec()
			}
		}
		if err != nil {
			return err
		}
		return c.query(`SELECT DISTINCT lease FROM custody_holders WHERE NOT expired AND beat + lease / 3 < ?`).int(now).
			each(func(s *sqlite3.Stmt) bool {
				pulse.Overdue = append(pulse.Overdue, time.Duration(s.ColumnInt64(0))*time.Microsecond)
				return true
			})
	})
	if err != nil {
		return engine.Pulse{}, err
	}
	return pulse, nil
}

func (s *store) Holders(ctx context.Context, ids ...int64) (holders []engine.Holder, err error) {
	const selectHolders = `SELECT id, name, lease, started, beat, expired FROM custody_holders `
	add := func(s *sqlite3.Stmt) bool {
		holders = append(holders, engine.Holder{
			ID:      s.ColumnInt64(0),
			Name:    s.ColumnText(1),
			Lease:   time.Duration(s.ColumnInt64(2)) * time.Microsecond,
			Started: time.UnixMicro(s.ColumnInt64(3)),
			Age:     max(0, time.Since(time.UnixMicro(s.ColumnInt64(4)))),
			Expired: s.ColumnBool(5),
		})
		return true
	}
	err = s.leases.view(ctx, func(c *conn) error {
		if len(ids) == 0 {
			return c.query(selectHolders).each(add)
		}
		for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
			if err := c.query(selectHolders + `WHERE id = ?`).int(id).each(add); err != nil {
				return err
			}
		}
		return nil
	})
	return holders, err
}

func (s *store) Retire(ctx context.Context, holder int64) error {
	return s.writer.repeatable(ctx, leaseFirst, durable, func(c *conn) error {
		return execAll(
			c.query(`DELETE FROM custody_holders WHERE id = ?`).int(holder),
			c.query(`DELETE FROM custody_lanes WHERE holder = ?`).int(holder),
			c.query(`DELETE FROM custody_signals WHERE holder = ?`).int(holder))
	})
}

func (s *store) Sweep(ctx context.Context, leases int64) error {
	return s.writer.repeatable(ctx, leaseFirst, durable, func(c *conn) error {
		return execAll(
			c.query(`DELETE FROM custody_holders WHERE expired AND beat + lease * ? < ?`).int(leases, time.Now().UnixMicro()),
			c.query(`DELETE FROM custody_lanes WHERE holder NOT IN (SELECT id FROM custody_holders)`),
			c.query(`DELETE FROM custody_signals WHERE holder NOT IN (SELECT id FROM custody_holders)`))
	})
}

func execAll(queries ...query) error {
	for _, q := range queries {
		if err := q.exec(); err != nil {
			return err
		}
	}
	return nil
}

func (s *store) Post(ctx context.Context, signal engine.Signal) error {
	return s.writer.repeatable(ctx, leaseFirst, volatile, func(c *conn) error {
		return c.query(`INSERT OR IGNORE INTO custody_signals (holder, id, key, bucket, token, reason, format)
			VALUES (?, ?, ?, ?, ?, ?, `+engine.FormatSQL+`)`).
			int(signal.Holder, signal.ID).key(signal.Key).int(signal.Token, int64(signal.Reason)).exec()
	})
}

func (s *store) Signals(ctx context.Context, holder int64, limit int) (signals []engine.Signal, err error) {
	err = s.leases.view(ctx, func(c *conn) error {
		return c.query(`SELECT id, key, token, reason FROM custody_signals WHERE holder = ?`).int(holder).each(func(s *sqlite3.Stmt) bool {
			if len(signals) >= limit {
				return false
			}
			signals = append(signals, engine.Signal{
				ID:     s.ColumnInt64(0),
				Holder: holder,
				Key:    record.Key(s.ColumnText(1)),
				Token:  s.ColumnInt64(2),
				Reason: engine.Reason(s.ColumnInt64(3)),
			})
			return true
		})
	})
	return signals, err
}

func (s *store) Dismiss(ctx context.Context, signals []engine.Signal) error {
	if len(signals) == 0 {
		return nil
	}
	return s.writer.repeatable(ctx, leaseFirst, volatile, func(c *conn) error {
		for _, signal := range signals {
			err := c.query(`DELETE FROM custody_signals WHERE holder = ? AND id = ? AND key = ? AND bucket = ?`).
				int(signal.Holder, signal.ID).key(signal.Key).exec()
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Notify sends nothing: polling a local file is cheap enough.
func (s *store) Notify(context.Context, []int64) error { return nil }

func (s *store) Listen(ctx context.Context, _ func(topic int64)) error {
	select {
	case <-ctx.Done():
		return fault.Context(ctx)
	case <-s.life.Done():
		return fault.Closed()
	}
}
