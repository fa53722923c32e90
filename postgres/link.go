package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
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
}

func linkTo(ctx context.Context, c *pgx.Conn) (link, error) {
	s, err := sessionOf(ctx, c.PgConn())
	return link{c, s}, err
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

// errUnconfirmed marks a commit that the server reported with a warning. That is how PostgreSQL says that it gave up
// waiting for a synchronous standby, and how Citus says that a worker did not answer.
var errUnconfirmed = errors.New("the server did not confirm the commit")

// commit is send for a request that ends with a commit.
func (l link) commit(ctx context.Context, statements ...statement) error {
	l.notice = nil
	sent, err := l.exchange(ctx, statements)
	switch {
	case err == nil && l.notice != nil && unconfirmed(l.notice):
		return inDoubt{fmt.Errorf("%w: %s", errUnconfirmed, l.notice.Message)}
	case err != nil && sent && !aborted(err):
		return inDoubt{err}
	}
	return err
}

// unconfirmed tells a warning about the commit from one that a trigger raised, say.
func unconfirmed(n *pgconn.Notice) bool {
	return n.File == "syncrep.c" || strings.HasPrefix(n.File, "remote_") || strings.HasPrefix(n.Code, "08")
}

// aborted reports whether err proves that its transaction rolled back.
// A pooler or a coordinator reports its own lost connection as an ordinary error of class 08 or 57.
func aborted(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.SeverityUnlocalized == "ERROR" && !strings.HasPrefix(e.Code, "08") && !strings.HasPrefix(e.Code, "57")
}

func (l link) exchange(ctx context.Context, statements []statement) (sent bool, err error) {
	prepared := make([]*pgconn.StatementDescription, len(statements))
	for i, s := range statements {
		if !l.pooled && !s.unnamed {
			if prepared[i], err = l.Prepare(ctx, s.sql, s.sql); err != nil {
				return false, err
			}
		}
	}
	if err := ctx.Err(); err != nil {
		return false, err
	}
	if l.IsClosed() {
		return false, pgconn.ErrConnClosed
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
