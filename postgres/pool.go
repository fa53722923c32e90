package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/custody/custody/internal/fault"
)

const (
	connectTimeout = 5 * time.Second // for each host, so that a dead one does not hide the next
	idleTimeout    = time.Minute
	// suspectAfter is how long a call must have waited in vain before the rest of its pool is presumed dead too.
	suspectAfter = time.Second
)

// A setting is a run-time parameter and its value, as SQL.
type setting struct{ name, value string }

// durable raises synchronous_commit to on, and keeps the one stronger value.
var durable = setting{"synchronous_commit",
	"CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END"}

// byIndex leaves the planner only index lookups in nested loops, so that a plan which was cached while the tables
// were empty is still right when they are large.
var byIndex = []setting{
	{"enable_seqscan", "'off'"},
	{"enable_bitmapscan", "'off'"},
	{"enable_hashjoin", "'off'"},
	{"enable_mergejoin", "'off'"},
	{"enable_memoize", "'off'"},
	{"jit", "'off'"},
	{"max_parallel_workers_per_gather", "'0'"},
	{"plan_cache_mode", "'force_generic_plan'"},
}

var untuned = []setting{durable}

// tuned returns the settings for Custody's own statements. A lock wait of zero has no limit.
func tuned(lockWait time.Duration) []setting {
	return append([]setting{durable, lockTimeout(lockWait)}, byIndex...)
}

func lockTimeout(d time.Duration) setting { return setting{"lock_timeout", milliseconds(d)} }

// milliseconds returns d as the value of a timeout, rounded up because 0 turns one off.
func milliseconds(d time.Duration) string {
	const longest = (1<<31 - 1) * time.Millisecond
	return fmt.Sprintf("'%d'", (min(d, longest) + time.Millisecond - 1).Milliseconds())
}

// set returns a statement that applies settings to the transaction, or else to the session.
func set(local bool, settings ...setting) string {
	calls := make([]string, len(settings))
	for i, s := range settings {
		calls[i] = fmt.Sprintf("set_config('%s', %s, %t)", s.name, s.value, local)
	}
	return "SELECT " + strings.Join(calls, ", ")
}

// session is what Custody knows of a connection.
type session struct {
	pooled bool           // a pooler stands in between, so nothing outlives a transaction
	lax    bool           // its commits are not durable unless it is told so
	notice *pgconn.Notice // the last warning
}

const sessionKey = "github.com/custody/custody/postgres"

var errStandby = errors.New("the server is a standby or read-only; " +
	"list the primary in the URL, with target_session_attrs=read-write")

// sessionOf asks the server about a connection the first time that it sees it.
func sessionOf(ctx context.Context, c *pgconn.PgConn) (*session, error) {
	if s, ok := c.CustomData()[sessionKey].(*session); ok {
		return s, nil
	}
	results, err := c.Exec(ctx, `SELECT pg_backend_pid(), pg_is_in_recovery(),
		current_setting('synchronous_commit') NOT IN ('on', 'remote_apply')`).ReadAll()
	if err != nil {
		return nil, err
	}
	r := results[0].Rows[0]
	if string(r[1]) == "t" {
		return nil, errStandby
	}
	// A pooler makes up the process ID that it reports at login.
	s := &session{pooled: string(r[0]) != fmt.Sprint(c.PID()), lax: string(r[2]) == "t"}
	c.CustomData()[sessionKey] = s
	return s, nil
}

func noteWarning(c *pgconn.PgConn, n *pgconn.Notice) {
	if s, ok := c.CustomData()[sessionKey].(*session); ok && n.SeverityUnlocalized == "WARNING" {
		s.notice = n
	}
}

// adapt makes a connection find the primary and remember warnings.
func adapt(c *pgx.ConnConfig) {
	c.OnNotice = noteWarning
	if c.ValidateConnect == nil {
		c.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	if c.ConnectTimeout == 0 {
		c.ConnectTimeout = connectTimeout
	}
	if c.RuntimeParams["application_name"] == "" {
		c.RuntimeParams["application_name"] = "custody"
	}
}

// pool holds connections that only Custody uses.
type pool struct {
	*pgxpool.Pool
	// settings is sent with each transaction that passes a pooler. A direct connection has them for good.
	settings statement
}

func newPool(base *pgxpool.Config, size int32, lease time.Duration, settings []setting) (*pool, error) {
	stall := setting{"idle_in_transaction_session_timeout", milliseconds(lease)}
	forSession := set(false, append([]setting{
		stall,
		{"default_transaction_isolation", "'read committed'"},
		{"client_min_messages", "'warning'"},
		// No timeout covers a request that arrives in part, so the server must notice a client that has vanished.
		{"tcp_keepalives_idle", "'5'"},
		{"tcp_keepalives_interval", "'2'"},
		{"tcp_keepalives_count", "'5'"},
	}, settings...)...)

	config := base.Copy()
	config.MaxConns, config.MinConns, config.MinIdleConns, config.MaxConnIdleTime = size, 0, 0, idleTimeout
	config.PrepareConn, config.BeforeAcquire, config.AfterRelease = nil, nil, nil //nolint:staticcheck // the caller may have set it
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	config.AfterConnect = func(ctx context.Context, c *pgx.Conn) error {
		if base.AfterConnect != nil {
			if err := base.AfterConnect(ctx, c); err != nil {
				return err
			}
		}
		ctx, cancel := context.WithTimeout(ctx, 6*connectTimeout)
		defer cancel()
		s, err := sessionOf(ctx, c.PgConn())
		if err != nil || s.pooled {
			return err
		}
		return c.PgConn().Exec(ctx, forSession).Close()
	}
	c := config.ConnConfig
	adapt(c)
	c.DefaultQueryExecMode = pgx.QueryExecModeExec
	c.OnNotification = nil
	c.RuntimeParams["client_encoding"] = "UTF8"
	p, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, fault.Wrap(fault.Config, err, "")
	}
	return &pool{p, statement{sql: set(true, append([]setting{stall}, settings...)...)}}, nil
}

// with lends fn a connection, and turns its error into a fault.
func (p *pool) with(ctx context.Context, fn func(link) error) error {
	c, err := p.Acquire(ctx)
	if err != nil {
		return failure(ctx, err)
	}
	defer c.Release()
	start := time.Now()
	l, err := linkTo(ctx, c.Conn())
	if err == nil {
		err = fn(l)
	}
	if !l.IsClosed() && l.PgConn().TxStatus() != 'I' {
		_ = l.undo("ROLLBACK") // a failure closes the connection
	}
	if err == nil {
		return nil
	}
	if l.IsClosed() || sqlState(err) == readOnlyTransaction {
		if ctx.Err() == nil || errors.Is(ctx.Err(), context.DeadlineExceeded) && time.Since(start) > suspectAfter {
			p.Reset()
		}
	}
	if l.IsClosed() {
		// pgx takes up to 15 s to part from an unreachable server. That must not cost the pool a place.
		_ = c.Hijack().PgConn().Conn().Close()
	}
	return failure(ctx, err)
}

// read runs statements that change nothing.
func (p *pool) read(ctx context.Context, statements ...statement) error {
	return p.with(ctx, func(l link) error { return l.send(ctx, p.transaction(l, statements)...) })
}

// write runs statements as one transaction, for a caller that may safely repeat it.
func (p *pool) write(ctx context.Context, statements ...statement) error {
	return p.with(ctx, func(l link) error {
		err := l.commit(ctx, p.transaction(l, statements)...)
		if doubt, ok := errors.AsType[inDoubt](err); ok {
			return doubt.error
		}
		return err
	})
}

var (
	begin  = statement{sql: "BEGIN ISOLATION LEVEL READ COMMITTED"}
	commit = statement{sql: "COMMIT", unnamed: true}
)

// transaction makes statements one transaction with the pool's settings.
func (p *pool) transaction(l link, statements []statement) []statement {
	if !l.pooled {
		return statements
	}
	return append(append([]statement{begin, p.settings}, statements...), commit)
}
