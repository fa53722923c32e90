package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/custody/custody/internal/fault"
)

const (
	connectTimeout = 5 * time.Second // for each host, so that a dead one does not hide the next
	idleTimeout    = 6 * time.Second // longer than the default time between autosaves
	idleCheck      = 2 * time.Second
	// suspectAfter is how long a call must have waited in vain before the rest of its pool is presumed dead too.
	suspectAfter = time.Second
)

// connInfo is what Custody knows of a connection.
type connInfo struct {
	pooled      bool           // a pooler stands in between, so nothing outlives a transaction
	level       string         // its synchronous_commit
	notice      *pgconn.Notice // the last warning
	corrections corrections
	listening   bool
}

// notDurable reports whether the connection's commits are not durable unless it is told otherwise.
func (s *connInfo) notDurable() bool { return s.level != "on" && s.level != "remote_apply" }

const tooManyConnections = "53300"

const connInfoKey = "github.com/custody/custody/postgres"

var errStandby = errors.New("the server is a standby or read-only; " +
	"list the primary in the URL, with target_session_attrs=read-write")

// connInfoOf asks the server about a connection the first time that it sees it.
func connInfoOf(ctx context.Context, c *pgconn.PgConn) (*connInfo, error) {
	if s, ok := c.CustomData()[connInfoKey].(*connInfo); ok {
		return s, nil
	}
	results, err := c.Exec(ctx, `SELECT pg_backend_pid(), pg_is_in_recovery(),
		current_setting('synchronous_commit')`+unfitColumns).ReadAll()
	if err != nil {
		return nil, err
	}
	r := results[0].Rows[0]
	if string(r[1]) == "t" {
		return nil, errStandby
	}
	// A pooler makes up the process ID that it reports at login.
	s := &connInfo{pooled: string(r[0]) != fmt.Sprint(c.PID()), level: string(r[2])}
	s.corrections = correct(r[3:], s.pooled)
	c.CustomData()[connInfoKey] = s
	return s, nil
}

// adaptConfig makes a connection find the primary, and speak UTF-8 as Go does.
func adaptConfig(c *pgx.ConnConfig) {
	if c.ValidateConnect == nil {
		c.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	if c.ConnectTimeout == 0 {
		c.ConnectTimeout = connectTimeout
	}
	c.RuntimeParams["client_encoding"] = "UTF8"
	if c.RuntimeParams["application_name"] == "" {
		c.RuntimeParams["application_name"] = "custody"
	}
}

// pool holds connections that only Custody uses.
type pool struct {
	*pgxpool.Pool
	// settings is sent with each transaction that passes a pooler. A direct connection has them for good.
	settings statement
	lockWait time.Duration
	layout   *layout
	format1  bool
	line     *line         // if set, is tried first, and again if the database is full
	lineLast bool          // it is not tried first
	patience time.Duration // as in line.take
	lendsTo  *line         // if set, may borrow the pool's connections
}

// newPool returns a pool that connects as base does. A lock wait of zero has no limit.
func (s *store) newPool(base *pgxpool.Config, size int32, lockWait time.Duration, more []setting) (*pool, error) {
	settings := append([]setting{
		durable, warnings, utf8, lockTimeout(lockWait), {"idle_in_transaction_session_timeout", milliseconds(s.lease)},
	}, more...)
	forSession := set(false, append([]setting{
		{"default_transaction_isolation", "'read committed'"},
		// No timeout covers a request that arrives in part, so the server must notice a client that has vanished.
		{"tcp_keepalives_idle", "'5'"},
		{"tcp_keepalives_interval", "'2'"},
		{"tcp_keepalives_count", "'5'"},
	}, settings...)...)
	p, err := derivePool(base, size, s.line, func(ctx context.Context, c *pgx.Conn) error {
		if base.AfterConnect != nil {
			if err := contain("AfterConnect", func() error { return base.AfterConnect(ctx, c) }); err != nil {
				return err
			}
		}
		ctx, cancel := context.WithTimeout(ctx, 6*connectTimeout)
		defer cancel()
		s, err := connInfoOf(ctx, c.PgConn())
		switch {
		case err != nil, s.pooled && s.corrections.outside == "":
			return err
		case s.pooled:
			return c.PgConn().Exec(ctx, s.corrections.outside).Close()
		}
		return c.PgConn().Exec(ctx, forSession).Close()
	})
	if err != nil {
		return nil, fault.Wrap(fault.Config, err, "")
	}
	return &pool{Pool: p, settings: statement{sql: set(true, settings...)}, lockWait: lockWait, layout: &s.layout, format1: s.format1}, nil
}

// derivePool copies base's way of connecting, and none of its way of pooling or tracing. pgx has two kinds of configuration.
func derivePool(base *pgxpool.Config, size int32, l *line, setUp func(context.Context, *pgx.Conn) error) (*pgxpool.Pool, error) {
	never := func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	if base.New2Options != nil {
		c := base.New2Options.Connection.Copy()
		c.OnNotice, c.OnNotification, c.DefaultQueryExecMode = noteWarning, l.notified, new(pgx.QueryExecModeExec)
		c.Tracer, c.ConnectionTracer, c.OnPgError = nil, nil, containOnPgError(c.OnPgError)
		c.AfterConnect, c.BuildContextWatcherHandler = containHook("AfterConnect", c.AfterConnect), l.canceler
		return pgxpool.New2(context.Background(), base.ConnString(), pgxpool.Options{
			Connection: c, MaxConns: size, MinConns: new(int32), MinIdleConns: new(int32), MaxConnIdleTime: new(idleTimeout),
			AfterConnect: setUp, BeforeClose: containBeforeClose(base.BeforeClose), ShouldPing: never, HealthCheckPeriod: idleCheck,
			MaxConnLifetime: new(base.MaxConnLifetime),
		})
	}
	config := base.Copy()
	config.MaxConns, config.MinConns, config.MinIdleConns, config.MaxConnIdleTime = size, 0, 0, idleTimeout
	config.PrepareConn, config.BeforeAcquire, config.AfterRelease = nil, nil, nil //nolint:staticcheck // the caller may have set it
	config.AfterConnect, config.ShouldPing, config.HealthCheckPeriod = setUp, never, idleCheck
	config.BeforeConnect, config.BeforeClose = containHook("BeforeConnect", base.BeforeConnect), containBeforeClose(base.BeforeClose)
	c := config.ConnConfig
	c.Tracer, c.OnPgError, c.BuildContextWatcherHandler = nil, containOnPgError(c.OnPgError), l.canceler
	adaptConfig(c)
	c.OnNotice, c.OnNotification, c.DefaultQueryExecMode = noteWarning, l.notified, pgx.QueryExecModeExec
	return pgxpool.NewWithConfig(context.Background(), config)
}

// apart returns the pool for work that may wait long, which takes the line only if the database is full.
func (p *pool) apart() *pool {
	own := *p
	own.lineLast = true
	return &own
}

// with lends fn a connection, and turns its error into a fault.
func (p *pool) with(ctx context.Context, fn func(connection) error) error {
	l := p.line
	if l != nil && !p.lineLast && l.take(ctx, p) {
		switch err := l.lend(ctx, cmp.Or(connectShare*p.patience, l.setUp), fn); {
		case errors.Is(err, errNoLine):
		case blocked(err) && p.lockWait != l.pool.lockWait:
			// The line waits for a lock only as long as a batch does. Whoever would wait longer starts again.
		default:
			return err
		}
	}
	err := p.withOwn(ctx, fn)
	if l != nil && sqlState(err) == tooManyConnections && l.insist(ctx, p) {
		return l.lend(ctx, 0, fn)
	}
	return err
}

// withOwn is with on one of the pool's own connections.
func (p *pool) withOwn(ctx context.Context, fn func(connection) error) error {
	l := p.lendsTo
	c, err := p.Acquire(ctx)
	for err == nil && l != nil && p.patience == 0 && l.offer(p, c) { // a heartbeat keeps what it has
		c, err = p.Acquire(ctx)
	}
	switch {
	case err != nil:
		return failure(ctx, err)
	case l == nil:
		return p.use(ctx, c, fn)
	}
	canceled := false
	err = p.use(ctx, c, func(conn connection) (err error) {
		canceled = l.aside.during(conn.PgConn(), func() { err = fn(conn) })
		return err
	})
	if canceled {
		return explainCancel(err)
	}
	return err
}

// use runs fn on a connection that has been acquired, and releases it.
func (p *pool) use(ctx context.Context, c *pgxpool.Conn, fn func(connection) error) error {
	defer c.Release()
	start, sharded := time.Now(), p.layout.sharded()
	conn, err := newConnection(ctx, c.Conn())
	if conn.format1 = p.format1; err == nil {
		err = fn(conn)
	}
	if !conn.IsClosed() && conn.PgConn().TxStatus() != 'I' {
		_ = conn.undo("ROLLBACK") // a failure closes the connection
	}
	if err == nil {
		return nil
	}
	if !conn.IsClosed() && unsupported(err) {
		// A commit on shards can be in doubt for such an error. One that was written for a single node was refused whole.
		_, doubt := errors.AsType[inDoubt](err)
		if p.layout.reread(ctx, conn) && (!doubt || !sharded) {
			return fault.Wrap(fault.Unavailable, err, "the store's shards have just changed")
		}
	}
	if conn.IsClosed() || sqlState(err) == readOnlyTransaction {
		if ctx.Err() == nil || errors.Is(ctx.Err(), context.DeadlineExceeded) && time.Since(start) > suspectAfter {
			p.Reset()
		}
	}
	if conn.IsClosed() {
		// pgx takes up to 15 s to part from an unreachable server. That must not cost the pool a place.
		_ = c.Hijack().PgConn().Conn().Close()
	}
	return failure(ctx, err)
}

// restore gives a connection that the line has borrowed the pool's lock wait again, or else closes it.
func (p *pool) restore(conn connection) {
	sql := set(false, lockTimeout(p.lockWait))
	if conn.PgConn().TxStatus() != 'I' {
		sql = "ROLLBACK; " + sql
	}
	_ = conn.undo(sql) // a failure closes the connection
}

// outwait runs s by read or write, and waits for its locks without limit. If the database is full, s takes the line,
// where everything else would wait with it. There it gives up as soon as a batch does, and the caller tries again.
func (p *pool) outwait(ctx context.Context, run func(*pool, context.Context, ...statement) error, s statement) error {
	own := *p
	own.line = nil
	if err := run(&own, ctx, p.waiting(0), s); sqlState(err) != tooManyConnections {
		return err
	}
	return run(p.apart(), ctx, s)
}

// read runs statements that change nothing.
func (p *pool) read(ctx context.Context, statements ...statement) error {
	return p.readPrimary(ctx, statements, p.transaction)
}

// bareRead runs a statement without the settings that a pooler or Citus needs in each transaction, which cost the database
// more than a small statement does. The statement must name its tables' schema, and wait for no lock on a row.
func (p *pool) bareRead(ctx context.Context, s statement) error {
	return p.readPrimary(ctx, []statement{s}, func(_ connection, all []statement) []statement { return all })
}

// readPrimary sends what frame makes of statements, and refuses the answer of a standby.
func (p *pool) readPrimary(ctx context.Context, statements []statement, frame func(connection, []statement) []statement) error {
	return p.with(ctx, func(conn connection) error {
		var standby bool
		if conn.pooled { // the server behind a pooler can change while the connection stays
			statements = append(statements, statement{sql: "SELECT pg_is_in_recovery()", each: func(r row) { standby = r.bool(0) }})
		}
		err := conn.send(ctx, frame(conn, statements)...)
		if err == nil && standby {
			return errStandby
		}
		return err
	})
}

// bareWrite is pool.bareRead for a write that may be repeated, and need not be durable.
func (conn connection) bareWrite(ctx context.Context, s statement) error {
	if conn.pooled { // its default isolation is the game's
		return conn.send(ctx, begin, s, commit)
	}
	return conn.send(ctx, s)
}

// write runs statements as one transaction, for a caller that may safely repeat it.
func (p *pool) write(ctx context.Context, statements ...statement) error {
	return p.with(ctx, func(conn connection) error { return p.writeOn(ctx, conn, statements...) })
}

// writeOn is write for a caller who has a connection.
func (p *pool) writeOn(ctx context.Context, conn connection, statements ...statement) error {
	err := conn.commit(ctx, p.transaction(conn, statements)...)
	if doubt, ok := errors.AsType[inDoubt](err); ok {
		return doubt.error
	}
	return err
}

var (
	begin  = statement{sql: "BEGIN ISOLATION LEVEL READ COMMITTED"}
	commit = statement{sql: "COMMIT", unnamed: true}
)

// waiting returns a statement that sets how long the rest of a transaction waits for a lock.
func (p *pool) waiting(d time.Duration) statement {
	if p.layout.sharded() {
		return lockTimeout(d).everywhere()
	}
	return lockTimeout(d).local()
}

// transaction makes statements one transaction with the pool's settings.
func (p *pool) transaction(conn connection, statements []statement) []statement {
	if !conn.pooled && !p.layout.sharded() {
		return statements
	}
	return append(p.opening(conn, statements), commit)
}

// opening puts statements at the start of a transaction that stays open.
func (p *pool) opening(conn connection, statements []statement) []statement {
	out := []statement{begin}
	if conn.pooled {
		out = append(out, p.settings)
	}
	if p.layout.sharded() {
		out = append(append(out, onWorkers(conn)...), lockTimeout(p.lockWait).everywhere())
	}
	return append(out, statements...)
}
