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

// link is a connection that is in use.
type link struct {
	*pgx.Conn
	*session
	format1 bool // the store is read as it is, without its upgrade
}

func linkTo(ctx context.Context, c *pgx.Conn) (link, error) {
	s, err := sessionOf(ctx, c.PgConn())
	return link{Conn: c, session: s}, err
}

var binaryFormat = []int16{pgx.BinaryFormatCode}

// send runs statements in one round trip, and stops at the first error.
// Unless a transaction is open, they make up one.
func (l link) send(ctx context.Context, statements ...statement) error {
	_, err := l.exchange(ctx, statements)
	return err
}

// inDoubt wraps the error of a request that may have committed.
type inDoubt struct{ error }

func (e inDoubt) Unwrap() error { return e.error }

// commit is send for a request that ends with a commit.
func (l link) commit(ctx context.Context, statements ...statement) error {
	l.notice = nil
	if len(statements) == 1 && statements[0].sql == commit.sql {
		return l.judge(l.bareCommit(ctx))
	}
	return l.judge(l.exchange(ctx, statements))
}

func (l link) judge(sent bool, err error) error {
	switch {
	case l.notice != nil:
		return inDoubt{fmt.Errorf("the server did not confirm the commit: %s", l.notice.Message)}
	case err != nil && sent && !aborted(err):
		return inDoubt{err}
	}
	return err
}

// bareCommit reads the reply itself, because a connection from the game's pool does not pass on its warnings.
func (l link) bareCommit(ctx context.Context) (sent bool, err error) {
	if err := l.ready(ctx); err != nil {
		return false, err
	}
	c := l.PgConn()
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
	_ = l.Close(ctx) // the reply may still come
	return true, cmp.Or(err, broken)
}

func (l link) ready(ctx context.Context) error {
	if l.IsClosed() {
		return pgconn.ErrConnClosed
	}
	return ctx.Err()
}

// noteWarning remembers a warning that puts a commit in doubt. PostgreSQL only warns when it gives up waiting for a
// synchronous standby, and Citus only warns when a worker does not answer.
func noteWarning(c *pgconn.PgConn, n *pgconn.Notice) {
	s, ok := c.CustomData()[sessionKey].(*session)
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

func (l link) exchange(ctx context.Context, statements []statement) (sent bool, err error) {
	if l.format1 {
		statements = forFormat1(statements)
	}
	prepared := make([]*pgconn.StatementDescription, len(statements))
	for i, s := range statements {
		if !l.pooled && !s.unnamed {
			if prepared[i], err = l.Prepare(ctx, s.sql, s.sql); err != nil {
				return false, err
			}
		}
	}
	if err := l.ready(ctx); err != nil {
		return false, err
	}
	p := l.PgConn().StartPipeline(ctx)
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
func (l link) undo(sql string) error {
	ctx, cancel := context.WithTimeout(context.Background(), rollbackTimeout)
	defer cancel()
	err := l.PgConn().Exec(ctx, sql).Close()
	if err != nil {
		_ = l.Close(ctx) // the first error says why
	}
	return err
}
