package postgres

import (
	"context"
	"time"

	"github.com/custody/custody/internal/engine"
)

const microsecond = "interval '1 microsecond'"

// The row is locked by a statement of its own, so that the clock is read after any wait.
const (
	pulseSQL = `SELECT coalesce((SELECT expired FROM custody_holders WHERE id = $1::int8 FOR UPDATE), true),
		(extract(epoch FROM pg_postmaster_start_time()) * 1e6)::int8`
	renewSQL = `INSERT INTO custody_holders AS h (id, name, lease, started, run, beat)
		SELECT $1::int8, $2::text, $3::int8, t, t, t FROM clock_timestamp() t
		ON CONFLICT (id) DO UPDATE SET name = excluded.name, lease = excluded.lease, beat = excluded.beat, expired = false,
			run = CASE WHEN $4::int8 > 0 AND h.beat >= pg_postmaster_start_time()
				AND excluded.beat - h.beat BETWEEN interval '0' AND $4 * ` + microsecond + ` THEN h.run ELSE excluded.beat END`
	expireSQL = `UPDATE custody_holders SET expired = true WHERE id = ANY (ARRAY(
		SELECT o.id FROM custody_holders o, custody_holders me
		WHERE me.id = $1::int8 AND o.id <> me.id AND NOT o.expired
			AND me.beat - greatest(o.beat, me.run) >= o.lease / 1000 * ` + microsecond + `
		FOR UPDATE OF o SKIP LOCKED))`
)

func (s *store) Beat(ctx context.Context, b engine.Beat) (engine.Pulse, error) {
	var p engine.Pulse
	id := [][]byte{int8Arg(b.Holder)}
	err := s.beats.write(ctx,
		statement{sql: pulseSQL, args: id, each: func(r row) { p = engine.Pulse{Lapsed: r.bool(0), Epoch: r.int8(1)} }},
		statement{sql: renewSQL, args: [][]byte{id[0], textArg(b.Name), int8Arg(int64(b.Lease)), int8Arg(b.Gap.Microseconds())}},
		statement{sql: expireSQL, args: id})
	if err != nil {
		return engine.Pulse{}, err
	}
	return p, nil
}

func (s *store) Holders(ctx context.Context, ids ...int64) ([]engine.Holder, error) {
	var holders []engine.Holder
	query := statement{
		sql: `SELECT id, name, lease, (extract(epoch FROM started) * 1e6)::int8,
			(extract(epoch FROM clock_timestamp() - beat) * 1e6)::int8, expired FROM custody_holders`,
		each: func(r row) {
			holders = append(holders, engine.Holder{
				ID: r.int8(0), Name: string(r[1]), Lease: time.Duration(r.int8(2)), Started: time.UnixMicro(r.int8(3)),
				Age: time.Duration(max(r.int8(4), 0)) * time.Microsecond, Expired: r.bool(5),
			})
		},
	}
	if len(ids) > 0 {
		query.sql += " WHERE id = ANY ($1::int8[])"
		query.args = [][]byte{int8sArg(ids)}
	}
	query.sql += " ORDER BY id"
	if err := s.signals.read(ctx, query); err != nil {
		return nil, err
	}
	return holders, nil
}

func (s *store) Retire(ctx context.Context, holder int64) error {
	id := [][]byte{int8Arg(holder)}
	return s.signals.write(ctx,
		statement{sql: "DELETE FROM custody_lanes WHERE holder = $1::int8", args: id},
		statement{sql: "DELETE FROM custody_signals WHERE holder = $1::int8", args: id},
		statement{sql: "DELETE FROM custody_holders WHERE id = $1::int8", args: id})
}

// Sweep leaves a locked row for the next time.
func (s *store) Sweep(ctx context.Context, age time.Duration) error {
	remove := func(table, condition string) string {
		return "DELETE FROM " + table + " WHERE ctid = ANY (ARRAY(SELECT ctid FROM " + table + " t WHERE " + condition +
			" FOR UPDATE SKIP LOCKED))"
	}
	const orphan = "t.holder NOT IN (SELECT id FROM custody_holders)"
	return s.signals.write(ctx,
		statement{
			sql:  remove("custody_holders", "expired AND clock_timestamp() - beat > $1::int8 * "+microsecond),
			args: [][]byte{int8Arg(age.Microseconds())},
		},
		statement{sql: remove("custody_lanes", orphan)},
		statement{sql: remove("custody_signals", orphan)})
}
