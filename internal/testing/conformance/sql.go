package conformance

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/testing/faulty"
)

var sqlCases = slices.Concat(assertCases, []func(*world){
	readCannotWriteAndKeepsNoWriterWaiting,
	writeCommitsWholeOrNotAtAll,
	purchaseWithoutFundsLeavesNoLedgerRow,
	nestedWriteUndoesOnlyItself,
	nestedWriteNeverRerunsOnItsOwn,
	writeResolvesALostCommitReply,
	sqlIsSerializableByDefault,
	readCommittedSeesLaterCommits,
	violationsHaveTheSameCodesAndAreNotRetried,
	gamesOwnErrorsStayVisible,
	endedContextStopsAStatement,
	connectionBrokenByCancelingIsACancellation,
	exhaustedRetriesReportCauseAndAttempts,
	retriesBackOff,
	autocommitRunsOneStatementForGood,
	placeholdersGoByNumber,
	querierDiesWithItsTransaction,
	txWithARowLockDoesNotWaitForASession,
	longWriteLosesSQLitesWriter,
})

// withLedger opens a server, and makes the game's one table.
func (w *world) withLedger(name string, tune ...func(*custody.Options)) *server {
	w.Helper()
	w.outside(`CREATE TABLE IF NOT EXISTS ledger (entry TEXT PRIMARY KEY, gold BIGINT NOT NULL DEFAULT 0 CONSTRAINT no_debt CHECK (gold >= 0))`)
	return w.open(name, tune...)
}

// outside commits a statement past every server, so that no short lease can cut it off.
func (w *world) outside(query string) {
	w.Helper()
	tx := must(w.engine.Begin(w.ctx, engine.TxOptions{Autocommit: true}))(w)
	_, err := tx.ExecContext(w.ctx, query)
	w.NoError(cmp.Or(err, tx.Rollback()))
}

// entries returns what the ledger holds.
func (w *world) entries() []string {
	w.Helper()
	tx := must(w.engine.Begin(w.ctx, engine.TxOptions{ReadOnly: true}))(w)
	entries, err := custody.QueryAll[string](w.ctx, tx, `SELECT entry FROM ledger ORDER BY entry`)
	w.NoError(cmp.Or(err, tx.Rollback()))
	return entries
}

func (w *world) onSQLite() bool { return w.engine.Traits().Dialect == engine.SQLite }

const insertEntry = `INSERT INTO ledger (entry) VALUES ($1)`

func (s *server) exec(ctx context.Context, query string, args ...any) error {
	return s.Write(ctx, func(ctx context.Context, q custody.Querier) error { return errOf(q.ExecContext(ctx, query, args...)) })
}

func (s *server) book(ctx context.Context, entry string) error {
	return s.exec(ctx, insertEntry, entry)
}

func countEntries(ctx context.Context, q custody.Querier) (int, error) {
	return custody.QueryScalar[int](ctx, q, `SELECT count(*) FROM ledger`)
}

func readCannotWriteAndKeepsNoWriterWaiting(w *world) {
	s := w.withLedger("a")
	commits := s.commits.Load()
	w.ErrorIs(s.Read(w.ctx, func(ctx context.Context, q custody.Querier) error {
		w.ErrorIs(s.book(ctx, "nested"), custody.ErrTxScope)
		return errOf(q.ExecContext(ctx, insertEntry, "direct"))
	}), custody.ErrDatabase)
	w.NoError(s.Read(w.ctx, func(ctx context.Context, q custody.Querier) error { return errOf(countEntries(ctx, q)) }))
	w.Equal(commits, s.commits.Load())

	w.NoError(s.Read(w.ctx, func(ctx context.Context, q custody.Querier) error {
		w.Zero(must(countEntries(ctx, q))(w))
		w.NoError(s.book(w.ctx, "meanwhile"))
		w.Zero(must(countEntries(ctx, q))(w), "a Read sees one moment")
		return nil
	}))
	w.Equal([]string{"meanwhile"}, w.entries())
}

func writeCommitsWholeOrNotAtAll(w *world) {
	s := w.withLedger("a")
	write := func(then func() error) error {
		return s.Write(w.ctx, func(ctx context.Context, q custody.Querier) error {
			return cmp.Or(errOf(q.ExecContext(ctx, insertEntry, "one")), errOf(q.ExecContext(ctx, insertEntry, "two")), then())
		})
	}
	w.Same(errGame, write(func() error { return errGame }))
	w.Panics(func() { _ = write(func() error { panic(errGame) }) })
	w.Empty(w.entries())

	runs := 0
	s.trap(refuse, "")
	w.NoError(write(func() error { runs++; return nil }))
	w.Equal(2, runs)
	w.Equal([]string{"one", "two"}, w.entries())
}

func purchaseWithoutFundsLeavesNoLedgerRow(w *world) {
	s := w.withLedger("a")
	alice := s.join("alice", 10)
	buy := func(item string, price int) error {
		return s.Tx(w.ctx, func(ctx context.Context) error {
			p := must(alice.Edit(ctx))(w)
			p.Gold, p.Items = p.Gold-price, append(p.Items, item)
			return s.book(ctx, item)
		})
	}
	w.ErrorIs(buy("castle", 11), custody.ErrInvalid)
	w.NoError(buy("sword", 4))
	w.ErrorIs(buy("sword", 4), custody.ErrExists)
	want := player{Name: "alice", Gold: 6, Items: []string{"sword"}}
	w.Equal(want, w.view(alice))
	w.Equal(want, s.stored("alice").Value)
	w.Equal([]string{"sword"}, w.entries())
}

func nestedWriteUndoesOnlyItself(w *world) {
	s := w.withLedger("a")
	alice := s.join("alice", 0)
	begins := s.begins.Load()
	s.tx(func(ctx context.Context) error {
		w.NoError(s.book(ctx, "before"))
		w.ErrorIs(s.Write(ctx, func(ctx context.Context, q custody.Querier) error {
			w.NoError(cmp.Or(credit(ctx, alice, 100), s.book(ctx, "undone")))
			return errOf(q.ExecContext(ctx, insertEntry, "before"))
		}), custody.ErrExists)
		w.NoError(s.Read(ctx, func(ctx context.Context, q custody.Querier) error {
			w.Equal(1, must(countEntries(ctx, q))(w))
			return nil
		}))
		w.Empty(w.entries(), "nothing shows before the commit")
		return cmp.Or(credit(ctx, alice, 1), s.book(ctx, "after"))
	})
	w.Equal(begins+1, s.begins.Load(), "the calls share one connection")
	w.Equal([]string{"after", "before"}, w.entries())
	w.Equal(1, s.stored("alice").Value.Gold)
}

func nestedWriteNeverRerunsOnItsOwn(w *world) {
	s := w.withLedger("a")
	alice := s.join("alice", 0)
	outer, inner := 0, 0
	s.tx(func(ctx context.Context) error {
		outer++
		w.NoError(cmp.Or(credit(ctx, alice, 1), s.book(ctx, fmt.Sprint("run ", outer))))
		_ = s.Write(ctx, func(context.Context, custody.Querier) error { // the game swallows the fault
			if inner++; inner == 1 {
				return faulty.CutOff()
			}
			return nil
		})
		w.Equal(outer, inner)
		return nil
	})
	w.Equal([]string{"run 2"}, w.entries())
	w.Equal(1, w.view(alice).Gold)
}

func writeResolvesALostCommitReply(w *world) {
	s := w.withLedger("a")
	for m, wantRuns := range map[mishap]int{loseReply: 1, loseCommit: 2} {
		w.outside(`DELETE FROM ledger`)
		t, runs := s.trap(m, ""), 0
		w.NoError(s.Write(w.ctx, func(ctx context.Context, q custody.Querier) error {
			runs++
			return errOf(q.ExecContext(ctx, insertEntry, fmt.Sprint(runs)))
		}))
		await(w, t.caught)
		w.Equal([]string{fmt.Sprint(wantRuns)}, w.entries())
	}
}

func sqlIsSerializableByDefault(w *world) {
	s := w.withLedger("a", defaults)
	var looked sync.WaitGroup
	looked.Add(2)
	w.NoError(inParallel(2, func(i int) error {
		look := sync.OnceFunc(looked.Done)
		return s.Write(w.ctx, func(ctx context.Context, q custody.Querier) error {
			n, err := countEntries(ctx, q)
			if look(); !w.onSQLite() { // there, the other cannot begin yet
				looked.Wait()
			}
			if err != nil || n > 0 {
				return err
			}
			return errOf(q.ExecContext(ctx, insertEntry, nth(i)))
		})
	}))
	w.Len(w.entries(), 1, "each would book only an empty ledger")
}

func readCommittedSeesLaterCommits(w *world) {
	s := w.withLedger("a")
	want := 1
	if w.onSQLite() {
		want = 0 // it is always serializable
	}
	w.NoError(s.Read(w.ctx, func(ctx context.Context, q custody.Querier) error {
		w.Zero(must(countEntries(ctx, q))(w))
		w.NoError(s.book(w.ctx, "meanwhile"))
		w.Equal(want, must(countEntries(ctx, q))(w))
		return nil
	}, custody.ReadCommitted()))

	alice := s.join("alice", 0)
	w.NoError(s.Tx(w.ctx, func(ctx context.Context) error {
		return cmp.Or(s.Assert(ctx, alice.Lease()), credit(ctx, alice, 1), s.book(ctx, "with a record"))
	}, custody.ReadCommitted()))
	w.Len(w.entries(), 2)
	w.Equal(1, s.stored("alice").Value.Gold)
}

func violationsHaveTheSameCodesAndAreNotRetried(w *world) {
	s := w.withLedger("a")
	w.outside(`CREATE TABLE notes (entry TEXT CONSTRAINT of_entry REFERENCES ledger, later TEXT REFERENCES ledger DEFERRABLE INITIALLY DEFERRED)`)
	w.NoError(s.book(w.ctx, "taken"))
	for _, c := range []struct {
		query                string
		code                 error
		onPostgres, onSQLite string
	}{
		{`INSERT INTO ledger VALUES ('taken', 0)`, custody.ErrExists, "ledger_pkey", "ledger.entry"},
		{`INSERT INTO ledger VALUES ('new', -1)`, custody.ErrCheck, "no_debt", "no_debt"},
		{`INSERT INTO ledger VALUES ('new', NULL)`, custody.ErrNotNull, "", "ledger.gold"},
		{`INSERT INTO notes VALUES ('none', NULL)`, custody.ErrForeignKey, "of_entry", ""},
		{`INSERT INTO notes VALUES (NULL, 'none')`, custody.ErrForeignKey, "notes_later_fkey", ""},
		{`SELECT * FROM nowhere`, custody.ErrDatabase, "", ""},
	} {
		runs := 0
		e := w.details(s.Write(w.ctx, func(ctx context.Context, q custody.Querier) error {
			runs++
			if _, err := q.ExecContext(ctx, c.query); err != nil {
				return fmt.Errorf("booking: %w", err)
			}
			return nil
		}), c.code)
		w.Equal(1, runs, c.query)
		w.False(e.Retryable, c.query)
		if w.onSQLite() {
			w.Equal(c.onSQLite, e.Constraint, c.query)
		} else if c.onPostgres != "" {
			w.Equal(c.onPostgres, e.Constraint, c.query)
		}
	}
}

func gamesOwnErrorsStayVisible(w *world) {
	s := w.withLedger("a")
	for _, run := range []func(context.Context, func(context.Context, custody.Querier) error, ...custody.TxOption) error{s.Read, s.Write} {
		w.Same(errGame, run(w.ctx, func(context.Context, custody.Querier) error { return errGame }))
		w.ErrorIs(run(w.ctx, func(ctx context.Context, q custody.Querier) error {
			return q.QueryRowContext(ctx, `SELECT gold FROM ledger`).Scan(new(int))
		}), sql.ErrNoRows)
		both := run(w.ctx, func(ctx context.Context, q custody.Querier) error {
			return fmt.Errorf("%w: %w", errGame, errOf(q.ExecContext(ctx, `SELECT * FROM nowhere`)))
		})
		w.ErrorIs(both, errGame)
		w.ErrorIs(both, custody.ErrDatabase)
	}
}

func endedContextStopsAStatement(w *world) {
	s := w.withLedger("a")
	for code, cause := range map[error]error{custody.ErrTimeout: context.DeadlineExceeded, custody.ErrCanceled: context.Canceled} {
		runs := 0
		ctx, cancel := context.WithCancel(w.ctx)
		err := s.Write(ctx, func(ctx context.Context, q custody.Querier) error {
			runs++
			must(q.ExecContext(ctx, insertEntry, "first"))(w)
			if cause == context.Canceled { //nolint:errorlint // it is the variable itself
				time.AfterFunc(moment, cancel)
			} else {
				ctx = w.soon()
			}
			return errOf(custody.QueryScalar[int](ctx, q,
				`WITH RECURSIVE forever (n) AS (SELECT 1 UNION ALL SELECT n + 0 FROM forever) SELECT n FROM forever WHERE n < 0`))
		})
		cancel()
		w.ErrorIs(err, code)
		w.ErrorIs(err, cause)
		w.Equal(1, runs)
		w.Empty(w.entries())
	}
}

// database/sql says only "bad connection" if the context's end closed the connection first.
func connectionBrokenByCancelingIsACancellation(w *world) {
	a := w.withLedger("a")
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	err := a.Tx(ctx, func(ctx context.Context) error {
		return a.Write(ctx, func(context.Context, custody.Querier) error {
			cancel()
			return driver.ErrBadConn
		})
	})
	w.ErrorIs(err, custody.ErrCanceled)
	w.ErrorIs(err, context.Canceled)
}

func exhaustedRetriesReportCauseAndAttempts(w *world) {
	s := w.withLedger("a", func(o *custody.Options) { o.Retry.MaxAttempts = 3 })
	for range 3 {
		s.trap(refuse, "")
	}
	e := w.details(s.book(w.ctx, "refused"), custody.ErrUnavailable)
	w.Equal(3, e.Attempts)
	w.ErrorContains(e, "the test has cut this server off")
	w.ErrorContains(e, "after 3 attempts")
	w.Empty(w.entries())
}

func retriesBackOff(w *world) {
	const first = 10 * time.Millisecond
	s := w.withLedger("a", func(o *custody.Options) { o.Retry.MinDelay, o.Retry.MaxDelay = first, time.Second })
	var runs []time.Time
	w.NoError(s.Read(w.ctx, func(context.Context, custody.Querier) error {
		if runs = append(runs, time.Now()); len(runs) < 6 {
			return faulty.CutOff()
		}
		return nil
	}))
	for i := range 5 {
		w.GreaterOrEqual(runs[i+1].Sub(runs[i]), first<<i/2, "jitter takes off at most half")
	}
}

func autocommitRunsOneStatementForGood(w *world) {
	s := w.withLedger("a")
	runs := 0
	auto := func(ctx context.Context, then error, entries ...string) error {
		runs = 0
		return s.Write(ctx, func(ctx context.Context, q custody.Querier) error {
			runs++
			for _, entry := range entries {
				if _, err := q.ExecContext(ctx, insertEntry, entry); err != nil {
					return err
				}
			}
			return then
		}, custody.Autocommit())
	}
	w.NoError(auto(w.ctx, nil, "a"))
	w.ErrorIs(auto(w.ctx, nil, "a"), custody.ErrExists)
	w.ErrorIs(auto(w.ctx, errGame, "b"), errGame)
	w.ErrorIs(auto(w.ctx, faulty.CutOff(), "c"), custody.ErrOutcomeUnknown)
	w.Equal(1, runs)
	w.ErrorContains(auto(w.ctx, nil, "d", "refused"), "one statement")
	s.tx(func(ctx context.Context) error {
		w.ErrorIs(auto(ctx, nil, "in a Tx"), custody.ErrTxScope)
		return nil
	})
	w.ErrorIs(s.Tx(w.ctx, func(context.Context) error { return nil }, custody.Autocommit()), custody.ErrInvalid)
	w.Equal([]string{"a", "b", "c", "d"}, w.entries())
}

func placeholdersGoByNumber(w *world) {
	s := w.withLedger("a")
	w.NoError(s.exec(w.ctx, `INSERT INTO ledger (gold, entry) VALUES ($3, $2), ($3, $1), (0, $2 || '$1' || $1)`, "x", "y", 5))
	w.Equal([]string{"x", "y", "y$1x"}, w.entries())
}

func querierDiesWithItsTransaction(w *world) {
	s := w.withLedger("a")
	var kept custody.Querier
	w.NoError(s.Write(w.ctx, func(_ context.Context, q custody.Querier) error { kept = q; return nil }))
	w.NotNil(errOf(kept.ExecContext(w.ctx, insertEntry, "late")))
	w.Empty(w.entries())
}

func txWithARowLockDoesNotWaitForASession(w *world) {
	s := w.withLedger("a", defaults)
	alice := s.join("alice", 0)
	w.NoError(s.book(w.ctx, "bank"))
	deposit := func(ctx context.Context) error { return s.exec(ctx, `UPDATE ledger SET gold = gold + 1`) }
	pay := func(ctx context.Context) error { return credit(ctx, alice, 1) }
	var holding sync.WaitGroup
	holding.Add(2)
	w.NoError(inParallel(2, func(i int) error {
		steps, hold := []func(context.Context) error{deposit, pay}, sync.OnceFunc(holding.Done)
		return s.Tx(w.ctx, func(ctx context.Context) error {
			err := steps[i](ctx)
			hold()
			holding.Wait()
			return cmp.Or(err, steps[1-i](ctx))
		})
	}))
	w.Equal(2, s.stored("alice").Value.Gold)
	w.NoError(s.Read(w.ctx, func(ctx context.Context, q custody.Querier) error {
		w.Equal(2, must(custody.QueryScalar[int](ctx, q, `SELECT gold FROM ledger`))(w))
		return nil
	}))
}

func longWriteLosesSQLitesWriter(w *world) {
	if !w.onSQLite() {
		w.Skip("only SQLite has a single writer")
	}
	s := w.withLedger("a", watchful)
	runs := 0
	err := s.Write(w.ctx, func(ctx context.Context, q custody.Querier) error {
		runs++
		_, err := q.ExecContext(ctx, insertEntry, "too slow")
		s.awaitBeats(2) // which takes the writer
		return err
	})
	w.ErrorIs(err, custody.ErrTimeout)
	w.ErrorContains(err, "only writer")
	w.Equal(1, runs)
	w.Empty(w.entries())
}
