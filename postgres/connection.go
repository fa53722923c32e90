package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

const rollbackTimeout = 5 * time.Second

// statement is SQL with arguments and results in PostgreSQL's binary format. The SQL casts each argument.
type statement struct {
	sql     string
	args    [][]byte
	each    func(row) // called for each row, which it must not keep
	unnamed bool      // not worth preparing
}

// connection is a pgx connection that is in use, with what Custody knows of it.
type connection struct {
	*pgx.Conn
	*connInfo
	format1 bool // the store is read as it is, without its upgrade
}

func newConnection(ctx context.Context, c *pgx.Conn) (connection, error) {
	s, err := connInfoOf(ctx, c.PgConn())
	return connection{Conn: c, connInfo: s}, err
}

var binaryFormat = []int16{pgx.BinaryFormatCode}

// send runs statements in one round trip, and stops at the first error.
// Unless a transaction is open, they make up one.
func (conn connection) send(ctx context.Context, statements ...statement) error {
	_, err := conn.exchange(ctx, statements)
	return err
}

// inDoubt wraps the error of a request that may have committed.
type inDoubt struct{ error }

func (e inDoubt) Unwrap() error { return e.error }

// commit is send for a request that ends with a commit.
func (conn connection) commit(ctx context.Context, statements ...statement) error {
	conn.notice = nil
	defer func() {
		// A primary whose standby has replaced it still answers a cancellation. Only a new connection finds the new one.
		if conn.notice != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			_ = conn.Close(ctx) // the commit's error says why
		}
	}()
	if len(statements) == 1 && statements[0].sql == commit.sql {
		return conn.commitError(conn.bareCommit(ctx))
	}
	return conn.commitError(conn.exchange(ctx, statements))
}

func (conn connection) commitError(sent bool, err error) error {
	switch {
	case conn.notice != nil:
		return inDoubt{fmt.Errorf("the server did not confirm the commit: %s", conn.notice.Message)}
	case err != nil && sent && !aborted(err):
		return inDoubt{err}
	}
	return err
}

// bareCommit reads the reply itself, because a connection from the game's pool does not pass on its warnings.
func (conn connection) bareCommit(ctx context.Context) (sent bool, err error) {
	if err := conn.ready(ctx); err != nil {
		return false, err
	}
	c := conn.PgConn()
	c.Frontend().SendQuery(&pgproto3.Query{String: commit.sql})
	broken := c.Frontend().Flush()
	for broken == nil {
		var message pgproto3.BackendMessage
		message, broken = c.ReceiveMessage(ctx)
		switch m := message.(type) {
		case *pgproto3.NoticeResponse:
			noteWarning(c, (*pgconn.Notice)(pgconn.ErrorResponseToPgError((*pgproto3.ErrorResponse)(m))))
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(m)
		case *pgproto3.ReadyForQuery:
			return true, err
		}
	}
	_ = conn.Close(ctx) // the reply may still come
	return true, cmp.Or(err, broken)
}

func (conn connection) ready(ctx context.Context) error {
	if conn.IsClosed() {
		return pgconn.ErrConnClosed
	}
	return ctx.Err()
}

// noteWarning remembers a warning that puts a commit in doubt. PostgreSQL only warns when it gives up waiting for a
// synchronous standby, and Citus only warns when a worker does not answer.
func noteWarning(c *pgconn.PgConn, n *pgconn.Notice) {
	s, ok := c.CustomData()[connInfoKey].(*connInfo)
	if ok && n.SeverityUnlocalized == "WARNING" && (n.File == "syncrep.c" || strings.HasPrefix(n.File, "remote_")) {
		s.notice = n
	}
}

// aborted reports whether err proves that its transaction rolled back.
// A pooler or a coordinator reports its own lost connection as an ordinary error of class 08, 57 or XX.
func aborted(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.SeverityUnlocalized == "ERROR" && !slices.Contains([]string{"08", "57", "XX"}, class(e))
}

func (conn connection) exchange(ctx context.Context, statements []statement) (sent bool, err error) {
	if conn.format1 {
		statements = forFormat1(statements)
	}
	prepared := make([]*pgconn.StatementDescription, len(statements))
	for i, s := range statements {
		if !conn.pooled && !s.unnamed {
			err := contain("tracer", func() (err error) {
				prepared[i], err = conn.Prepare(ctx, s.sql, s.sql)
				return err
			})
			if err != nil {
				return false, err
			}
		}
	}
	if err := conn.ready(ctx); err != nil {
		return false, err
	}
	p := conn.PgConn().StartPipeline(ctx)
	for i, s := range statements {
		if prepared[i] != nil {
			p.SendQueryStatement(prepared[i], s.args, binaryFormat, binaryFormat)
		} else {
			p.SendQueryParams(s.sql, s.args, nil, binaryFormat, binaryFormat)
		}
	}
	err = p.Sync()
	for i := 0; i < len(statements) && err == nil; i++ {
		err = receive(p, statements[i].each)
	}
	if closeErr := p.Close(); err == nil {
		err = closeErr // an implicit transaction commits here
	}
	return true, err
}

func receive(p *pgconn.Pipeline, each func(row)) error {
	result, err := p.GetResults()
	if err != nil {
		return err
	}
	rows, ok := result.(*pgconn.ResultReader)
	if !ok {
		return fmt.Errorf("the server answered a statement with %T", result)
	}
	for each != nil && rows.NextRow() {
		each(rows.Values())
	}
	_, err = rows.Close()
	return err
}

// undo runs a statement that cleans the connection up, or else closes it.
func (conn connection) undo(sql string) error {
	ctx, cancel := context.WithTimeout(context.Background(), rollbackTimeout)
	defer cancel()
	err := conn.PgConn().Exec(ctx, sql).Close()
	if err != nil {
		_ = conn.Close(ctx) // the first error says why
	}
	return err
}
