package postgres

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/custody/custody/internal/engine"
)

const microsecond = "interval '1 microsecond'"

func hasSignals(qualifier string) string {
	return "EXISTS (SELECT FROM " + qualifier + "custody_signals WHERE holder = $1::int8)"
}

// routineSQL is a whole beat in the usual case: it continues a run, and nobody is overdue, so nobody can expire.
// Otherwise it changes nothing. It does not wait for the disk, because a crash that loses it loses everyone's later
// beats too, which is an outage like any other. The condition on ctid reads the table without an index.
func routineSQL(schema schemaName) string {
	holders := schema.identifier + ".custody_holders"
	return `UPDATE ` + holders + ` h SET beat = clock_timestamp()
	WHERE ctid = (SELECT ctid FROM ` + holders + ` WHERE id = $1::int8 FOR NO KEY UPDATE SKIP LOCKED)
		AND name = $2::text AND lease = $3::int8 AND NOT expired AND NOT ` + hasStandby + ` AND beat >= pg_postmaster_start_time()
		AND clock_timestamp() - beat BETWEEN interval '0' AND $4::int8 * ` + microsecond + `
		AND NOT EXISTS (SELECT FROM ` + holders + ` o WHERE o.ctid >= '(0,0)' AND NOT o.expired AND o.id <> $1
			AND date_part('epoch', clock_timestamp() - o.beat) * 3e9::float8 > o.lease)
	RETURNING (extract(epoch FROM pg_postmaster_start_time()) * 1e6)::int8, ` + hasSignals(schema.identifier+".") + `,
		set_config('synchronous_commit', 'off', true)`
}

// The row is locked by a statement of its own, so that the clock is read after any wait.
var pulseSQL = `SELECT coalesce((SELECT expired FROM custody_holders WHERE id = $1::int8 FOR UPDATE), true),
		(extract(epoch FROM pg_postmaster_start_time()) * 1e6)::int8, ` + hasStandby + ", " + hasSignals("")

const (
	renewSQL = `INSERT INTO custody_holders AS h (id, name, lease, started, run, beat, format)
		SELECT $1::int8, $2::text, $3::int8, t, t, t, ` + engine.FormatSQL + ` FROM clock_timestamp() t
		ON CONFLICT (id) DO UPDATE SET name = excluded.name, lease = excluded.lease, beat = excluded.beat, expired = false,
			run = CASE WHEN $4::int8 > 0 AND h.beat >= pg_postmaster_start_time()
				AND excluded.beat - h.beat BETWEEN interval '0' AND $4 * ` + microsecond + ` THEN h.run ELSE excluded.beat END`
	expireSQL = `UPDATE custody_holders SET expired = true WHERE id = ANY (ARRAY(
		SELECT o.id FROM custody_holders o, custody_holders me
		WHERE me.id = $1::int8 AND o.id <> me.id AND NOT o.expired
			AND me.beat - greatest(o.beat, me.run) >= (o.lease / 1000 + $2::int8) * ` + microsecond + `
		FOR UPDATE OF o SKIP LOCKED))`
	// watchSQL runs before renewSQL, while the row still has the previous beat.
	watchSQL = `UPDATE custody_holders SET expired = true WHERE id = ANY (ARRAY(
		SELECT o.id FROM custody_holders o, custody_holders me, clock_timestamp() t
		WHERE me.id = $1::int8 AND o.id <> me.id AND NOT o.expired AND o.lease = $2::int8
			AND me.beat >= pg_postmaster_start_time() AND t - me.beat BETWEEN interval '0' AND $3::int8 * ` + microsecond + `
			AND t - greatest(o.beat, me.run) >= o.lease / 1000 * ` + microsecond + `
		FOR UPDATE OF o SKIP LOCKED))`
	overdueSQL = `SELECT DISTINCT o.lease FROM custody_holders o, custody_holders me
		WHERE me.id = $1::int8 AND NOT o.expired AND me.beat - o.beat > o.lease / 3000 * ` + microsecond
)

// Beat takes one turn, even if it tries the routine statement in vain. In a full database each can cost half the lease.
func (s *store) Beat(ctx context.Context, b engine.Beat) (p engine.Pulse, err error) {
	beats := *s.beats
	beats.patience = min(beatPatience, b.Lease/leaseShare)
	for _, w := range b.Watches {
		beats.patience = min(beats.patience, w.Lease/leaseShare)
	}
	err = beats.with(ctx, func(conn connection) (err error) {
		p, err = s.beat(ctx, conn, b)
		return err
	})
	return p, err
}

func (s *store) beat(ctx context.Context, conn connection, b engine.Beat) (engine.Pulse, error) {
	var p engine.Pulse
	id := [][]byte{int8Arg(b.Holder)}
	renewal := [][]byte{id[0], textArg(b.Name), int8Arg(int64(b.Lease)), int8Arg(b.Gap.Microseconds())}
	if b.Gap > 0 && len(b.Watches) == 0 && !s.unquiet.Load() && !s.standby.Load() {
		renewed := false
		err := conn.bareWrite(ctx, statement{sql: s.routineSQL, args: renewal, each: func(r row) {
			renewed, p = true, engine.Pulse{Epoch: r.int8(0), Signalled: r.bool(1)}
		}})
		if renewed || err != nil {
			return p, err
		}
	}
	statements := []statement{{sql: pulseSQL, args: id, each: func(r row) {
		p = engine.Pulse{Lapsed: r.bool(0), Epoch: r.int8(1), Signalled: r.bool(3)}
		s.noteStandby(r.bool(2))
	}}}
	for _, w := range b.Watches {
		if gap := min(w.Gap, b.Gap); gap > 0 {
			statements = append(statements, statement{sql: watchSQL, args: [][]byte{id[0], int8Arg(int64(w.Lease)), int8Arg(gap.Microseconds())}})
		}
	}
	err := s.beats.writeOn(ctx, conn, append(statements,
		statement{sql: renewSQL, args: renewal},
		statement{sql: expireSQL, args: [][]byte{id[0], int8Arg(b.Slack.Microseconds())}},
		statement{sql: overdueSQL, args: id, each: func(r row) { p.Overdue = append(p.Overdue, time.Duration(r.int8(0))) }})...)
	if err != nil {
		return engine.Pulse{}, err
	}
	s.unquiet.Store(len(p.Overdue) > 0)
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
	return s.signals.write(ctx, append(removeHolderRows(holder),
		statement{sql: "DELETE FROM custody_holders WHERE id = $1::int8", args: [][]byte{int8Arg(holder)}})...)
}

// Sweep reads the owners of lanes before it reads the holders. Shards share no snapshot, and the other order could
// take a new holder's lane for an orphan.
func (s *store) Sweep(ctx context.Context, leases int64) error {
	orphans := map[int64]bool{}
	owner := func(r row) { orphans[r.int8(0)] = true }
	err := s.signals.write(ctx,
		statement{
			sql: `DELETE FROM custody_holders WHERE id = ANY (ARRAY(SELECT id FROM custody_holders
				WHERE expired AND clock_timestamp() - beat > lease / 1000 * $1::int8 * ` + microsecond + ` FOR UPDATE SKIP LOCKED))`,
			args: [][]byte{int8Arg(leases)},
		},
		statement{sql: "SELECT DISTINCT holder FROM custody_lanes", each: owner},
		statement{sql: "SELECT DISTINCT holder FROM custody_signals", each: owner},
		statement{sql: "SELECT id FROM custody_holders", each: func(r row) { delete(orphans, r.int8(0)) }})
	if err != nil || len(orphans) == 0 {
		return err
	}
	return s.signals.write(ctx, removeHolderRows(slices.Collect(maps.Keys(orphans))...)...)
}

// removeHolderRows removes the lanes and signals of holders.
func removeHolderRows(holders ...int64) []statement {
	ids := [][]byte{int8sArg(holders)}
	return []statement{
		{sql: "DELETE FROM custody_lanes WHERE holder = ANY ($1::int8[])", args: ids},
		{sql: "DELETE FROM custody_signals WHERE holder = ANY ($1::int8[])", args: ids},
	}
}
