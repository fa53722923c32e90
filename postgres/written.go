package postgres

import "context"

// A write on one of Citus's workers gets its transaction ID there, so with Citus none can be ruled out.
const writtenSQL = `SELECT pg_current_xact_id_if_assigned() IS NOT NULL OR to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL`

func (t *tx) MayHaveWritten(ctx context.Context) bool {
	written := true
	_ = t.use(func(*gameConn) error { // after a failure the commit fails too, and says why
		if t.conn.PgConn().IsBusy() {
			return nil
		}
		return t.conn.send(ctx, statement{sql: writtenSQL, each: func(r row) { written = r.bool(0) }})
	})
	return written
}
