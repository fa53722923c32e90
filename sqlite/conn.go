package sqlite

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/puddle/v2"
	"github.com/ncruces/go-sqlite3"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// busyTimeout bounds a wait outside the writers' queue: while a file is created, recovered or closed.
const busyTimeout = 10 * time.Second

// conn is a native connection that keeps Custody's statements prepared.
type conn struct {
	*sqlite3.Conn
	prepared map[string]*sqlite3.Stmt
	writer   *writer // nil unless the connection writes to a store
}

func newConn(raw *sqlite3.Conn) *conn {
	return &conn{Conn: raw, prepared: map[string]*sqlite3.Stmt{}}
}

func dial(ctx context.Context, at location, a access) (*conn, error) {
	raw, err := sqlite3.OpenContext(ctx, at.uri(a))
	if err != nil {
		return nil, err
	}
	if err := raw.BusyTimeout(busyTimeout); err != nil {
		return nil, errors.Join(err, raw.Close())
	}
	return newConn(raw), nil
}

func (c *conn) close() error {
	for _, s := range c.prepared {
		_ = s.Close() // it can only repeat the statement's last error
	}
	return c.Close()
}

// rollback ends the open transaction, if there is one, and clears the interrupt.
func (c *conn) rollback() error {
	c.SetInterrupt(context.Background())
	if c.GetAutocommit() {
		return nil
	}
	return c.query(`ROLLBACK`).exec()
}

// view runs fn on one snapshot.
func (c *conn) view(ctx context.Context, fn func(*conn) error) error {
	c.SetInterrupt(ctx)
	err := c.query(`BEGIN DEFERRED`).exec()
	if err == nil {
		err = fn(c)
	}
	return failure(ctx, errors.Join(err, c.rollback()))
}

// query is a prepared statement whose arguments are being bound, in order. Running it reports the first error.
type query struct {
	stmt  *sqlite3.Stmt
	bound int
	err   error
}

func (c *conn) query(sql string) query {
	s, ok := c.prepared[sql]
	if !ok {
		var err error
		if s, _, err = c.PrepareFlags(c.forStoredFormat(sql), sqlite3.PREPARE_PERSISTENT); err != nil {
			return query{err: err}
		}
		c.prepared[sql] = s
	}
	return query{stmt: s}
}

func (q query) int(values ...int64) query {
	for _, v := range values {
		if q.bound++; q.err == nil {
			q.err = q.stmt.BindInt64(q.bound, v)
		}
	}
	return q
}

func (q query) text(v string) query {
	if q.bound++; q.err == nil {
		q.err = q.stmt.BindText(q.bound, v)
	}
	return q
}

func (q query) blob(v []byte) query {
	if q.bound++; q.err == nil {
		q.err = q.stmt.BindBlob(q.bound, v)
	}
	return q
}

// key binds a key and then its bucket.
func (q query) key(k record.Key) query { return q.text(string(k)).int(int64(k.Bucket())) }

func (q query) exec() error {
	if q.err != nil {
		return q.err
	}
	return q.stmt.Exec()
}

// change runs the statement and reports whether it changed a row.
func (q query) change() (bool, error) {
	if err := q.exec(); err != nil {
		return false, err
	}
	return q.stmt.Conn().Changes() > 0, nil
}

// each calls fn for each row until it returns false.
func (q query) each(fn func(*sqlite3.Stmt) bool) error {
	if q.err != nil {
		return q.err
	}
	for q.stmt.Step() && fn(q.stmt) {
	}
	err := q.stmt.Err()
	if reset := q.stmt.Reset(); err == nil {
		err = reset
	}
	return err
}

// row reports whether there is a row, and passes the first to fn, which may be nil.
func (q query) row(fn func(*sqlite3.Stmt)) (found bool, err error) {
	err = q.each(func(s *sqlite3.Stmt) bool {
		if found = true; fn != nil {
			fn(s)
		}
		return false
	})
	return found, err
}

func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// pool lends read-only connections, which it opens as they are needed.
type pool struct {
	conns     *puddle.Pool[*conn]
	openFiles *openFiles
}

func newPool(at location, f *openFiles, size int32) *pool {
	conns, _ := puddle.NewPool(&puddle.Config[*conn]{ // it refuses only a size below 1
		Constructor: func(ctx context.Context) (*conn, error) { return dial(ctx, at, readOnly) },
		Destructor:  func(c *conn) { _ = c.close() },
		MaxSize:     size,
	})
	return &pool{conns, f}
}

func (p *pool) view(ctx context.Context, fn func(*conn) error) error {
	if err := p.openFiles.check(); err != nil {
		return err
	}
	lent, err := p.conns.Acquire(ctx)
	if errors.Is(err, puddle.ErrClosedPool) {
		return fault.Closed()
	} else if err != nil {
		return failure(ctx, err)
	}
	defer lent.Release()
	return lent.Value().view(ctx, fn)
}

func (p *pool) close() { p.conns.Close() }
