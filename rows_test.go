package custody_test

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/testbed/faultproxy"
	"github.com/custody/custody/postgres"
	"github.com/custody/custody/sqlite"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

func onBothEngines(t *testing.T, test func(*testing.T, custody.Database)) {
	t.Run("sqlite", func(t *testing.T) { test(t, sqlite.File(filepath.Join(t.TempDir(), "game.db"))) })
	t.Run("postgres", func(t *testing.T) { test(t, postgres.URL(testbed.Postgres(t))) })
}

// shop is a store with a table of wares, and a session with no gold.
type shop struct {
	*custody.Store
	t     *testing.T
	owner *custody.Session[till]
}

type till struct{ Gold int }

type ware struct {
	ID        int64
	Name      string
	SellPrice *int `db:"price"`
}

func openShop(t *testing.T, db custody.Database, o custody.Options) shop {
	o.Lease, o.MaxWait, o.Logger = 5*time.Minute, time.Minute, cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.Autosave = cmp.Or(o.Autosave, time.Hour)
	store, err := custody.Open(t.Context(), db, o)
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	s := shop{Store: store, t: t}
	require.NoError(t, s.exec(t.Context(), `CREATE TABLE wares (id BIGINT PRIMARY KEY, name TEXT, price INTEGER, sold TIMESTAMPTZ)`))
	tills := sure(custody.NewKind(store, "till", custody.KindOptions[till]{}))
	sure(tills.Create(t.Context(), "owner", till{}))
	s.owner = sure(tills.Claim(t.Context(), "owner"))
	return s
}

func (s shop) exec(ctx context.Context, query string, args ...any) error {
	return s.Write(ctx, func(ctx context.Context, q custody.Querier) error {
		_, err := q.ExecContext(ctx, query, args...)
		return err
	})
}

func (s shop) names() (names []string) {
	require.NoError(s.t, s.Read(s.t.Context(), func(ctx context.Context, q custody.Querier) (err error) {
		names, err = custody.QueryAll[string](ctx, q, `SELECT name FROM wares ORDER BY id`)
		return err
	}))
	return names
}

func (s shop) gold() (gold int) {
	require.NoError(s.t, s.owner.View(s.t.Context(), func(v *till) { gold = v.Gold }))
	return gold
}

// sharesTheTx checks that stock, which adds a sword, is undone and committed together with a session's change.
func (s shop) sharesTheTx(stock func(context.Context, custody.Querier) error) {
	sell := func(then error) error {
		return s.Tx(s.t.Context(), func(ctx context.Context) error {
			sure(s.owner.Edit(ctx)).Gold++
			return cmp.Or(s.Write(ctx, stock), then)
		})
	}
	undo := errors.New("undo")
	require.ErrorIs(s.t, sell(undo), undo)
	require.Empty(s.t, s.names())
	require.NoError(s.t, sell(nil))
	require.ErrorIs(s.t, sell(nil), custody.ErrExists)
	require.Equal(s.t, []string{"sword"}, s.names())
	require.Equal(s.t, 1, s.gold())
}

func TestQueryHelpers(t *testing.T) {
	onBothEngines(t, func(t *testing.T, db custody.Database) {
		sold := time.Date(2031, 2, 3, 4, 5, 6, 0, time.UTC)
		sword, stick := ware{1, "sword", new(5)}, ware{2, "stick", nil}
		require.NoError(t, openShop(t, db, custody.Options{}).Write(t.Context(), func(ctx context.Context, q custody.Querier) error {
			require.ElementsMatch(t, []ware{sword, stick}, sure(custody.QueryAll[ware](ctx, q,
				`INSERT INTO wares VALUES (1, 'sword', 5, $1), (2, 'stick', NULL, NULL) RETURNING id, name, price`, sold)))
			require.Empty(t, sure(custody.QueryAll[ware](ctx, q, `SELECT id FROM wares WHERE id = 3`)))

			const byID = `SELECT price, name, id FROM wares WHERE id = $1`
			require.Equal(t, sword, sure(custody.QueryOne[ware](ctx, q, byID, 1)))
			for id, want := range map[int]ware{2: stick, 3: {}} {
				got, found, err := custody.QueryOptional[ware](ctx, q, byID, id)
				require.NoError(t, err)
				require.Equal(t, want, got)
				require.Equal(t, id == 2, found)
			}
			require.Equal(t, []*ware{&sword}, sure(custody.QueryAll[*ware](ctx, q, byID, 1)))

			require.Equal(t, 6, sure(custody.QueryScalar[int](ctx, q, `UPDATE wares SET price = price + 1 WHERE id = 1 RETURNING price`)))
			require.Nil(t, sure(custody.QueryScalar[*int](ctx, q, `SELECT price FROM wares WHERE id = 2`)))
			require.Equal(t, []sql.Null[int]{{V: 6, Valid: true}, {}}, sure(custody.QueryAll[sql.Null[int]](ctx, q, `SELECT price FROM wares ORDER BY id`)))
			require.True(t, sold.Equal(sure(custody.QueryScalar[time.Time](ctx, q, `SELECT max(sold) FROM wares`))))
			require.True(t, sold.Equal(sure(custody.QueryAll[time.Time](ctx, q, `SELECT sold FROM wares WHERE id = 1`))[0]))
			require.Nil(t, sure(custody.QueryOne[*time.Time](ctx, q, `SELECT sold FROM wares WHERE id = 2`)))
			return nil
		}))
	})
}

func TestQueryHelpersNameWhatWentWrong(t *testing.T) {
	onBothEngines(t, func(t *testing.T, db custody.Database) {
		s := openShop(t, db, custody.Options{})
		require.NoError(t, s.exec(t.Context(), `INSERT INTO wares (id, name) VALUES (1, 'sword'), (2, 'stick')`))
		for query, want := range map[string][]error{
			`SELECT id FROM wares WHERE id = 3`:              {custody.ErrNotFound, sql.ErrNoRows},
			`UPDATE wares SET name = 'undone' RETURNING id`:  {custody.ErrInvalid},
			`SELECT id, sold FROM wares WHERE id = 1`:        {custody.ErrSchema},
			`SELECT price AS id FROM wares WHERE id = 1`:     {custody.ErrSchema},
			`INSERT INTO wares (id) VALUES (1) RETURNING id`: {custody.ErrExists},
		} {
			one := s.Write(t.Context(), func(ctx context.Context, q custody.Querier) error {
				_, err := custody.QueryOne[ware](ctx, q, query)
				return err
			})
			scalar := s.Write(t.Context(), func(ctx context.Context, q custody.Querier) error {
				_, err := custody.QueryScalar[int](ctx, q, query)
				return err
			})
			for _, target := range want {
				require.ErrorIs(t, one, target, query)
				require.ErrorIs(t, scalar, target, query)
			}
		}
		require.Equal(t, []string{"sword", "stick"}, s.names())
	})
}

// wareQueries has the shape that sqlc generates for database/sql.
type wareQueries struct {
	db interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		PrepareContext(context.Context, string) (*sql.Stmt, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
		QueryRowContext(context.Context, string, ...any) *sql.Row
	}
}

func (q *wareQueries) AddWare(ctx context.Context, id int64, name string) (w ware, err error) {
	const addWare = `-- name: AddWare :one
INSERT INTO wares (id, name) VALUES ($1, $2) RETURNING id, name, price
`
	err = q.db.QueryRowContext(ctx, addWare, id, name).Scan(&w.ID, &w.Name, &w.SellPrice)
	return w, err
}

func TestSqlcStyleCodeInATx(t *testing.T) {
	onBothEngines(t, func(t *testing.T, db custody.Database) {
		openShop(t, db, custody.Options{}).sharesTheTx(func(ctx context.Context, q custody.Querier) error {
			_, err := (&wareQueries{q}).AddWare(ctx, 1, "sword")
			return err
		})
	})
}

func TestNativePgxInATx(t *testing.T) {
	stock := func(ctx context.Context, q custody.Querier) error {
		return postgres.Native(q, func(conn *pgx.Conn) error {
			_, err := conn.CopyFrom(ctx, pgx.Identifier{"wares"}, []string{"id", "name"}, pgx.CopyFromRows([][]any{{1, "sword"}}))
			return err
		})
	}
	s := openShop(t, sqlite.File(filepath.Join(t.TempDir(), "game.db")), custody.Options{})
	require.ErrorIs(t, s.Write(t.Context(), stock), custody.ErrConfig)
	openShop(t, postgres.URL(testbed.Postgres(t)), custody.Options{}).sharesTheTx(stock)
}

func openShopBehindProxy(t *testing.T) (shop, *faultproxy.Proxy) {
	proxy, url := testbed.Proxy(t, testbed.Postgres(t))
	return openShop(t, postgres.URL(url), custody.Options{}), proxy
}

func TestLostConnectionRerunsTheOutermostTx(t *testing.T) {
	s, proxy := openShopBehindProxy(t)
	proxy.DropReply(faultproxy.Contains("dropped"))
	runs := 0
	require.NoError(t, s.Tx(t.Context(), func(ctx context.Context) error {
		runs++
		sure(s.owner.Edit(ctx)).Gold++
		// The game ignores the errors, and must not commit the statements that went through.
		for id, name := range []string{fmt.Sprint("run ", runs), "dropped", "last"} {
			_ = s.exec(ctx, `INSERT INTO wares (id, name) VALUES ($1, $2)`, id, name)
		}
		return nil
	}))
	require.Equal(t, []string{"run 2", "dropped", "last"}, s.names())
	require.Equal(t, 1, s.gold())
}

func TestAutocommitWithALostReplyIsNotRerun(t *testing.T) {
	s, proxy := openShopBehindProxy(t)
	proxy.DropReply(faultproxy.Contains("dropped"))
	runs := 0
	require.ErrorIs(t, s.Write(t.Context(), func(ctx context.Context, q custody.Querier) error {
		runs++
		_, err := q.ExecContext(ctx, `INSERT INTO wares (id, name) VALUES ($1, $2)`, runs, "dropped")
		return err
	}, custody.Autocommit()), custody.ErrOutcomeUnknown)
	require.Equal(t, []string{"dropped"}, s.names())
}

func TestAssertEachIsOneRoundTrip(t *testing.T) {
	s, proxy := openShopBehindProxy(t)
	tills := sure(custody.NewKind(s.Store, "till", custody.KindOptions[till]{}))
	var leases []custody.Lease
	for i := range 50 {
		sure(tills.Create(t.Context(), fmt.Sprint(i), till{}))
		leases = append(leases, sure(tills.Claim(t.Context(), fmt.Sprint(i))).Lease())
	}
	// The store's polling is counted too, so it is the quietest try that tells.
	fewest := int64(len(leases))
	require.NoError(t, s.Tx(t.Context(), func(ctx context.Context) error {
		for range 20 {
			before := proxy.RoundTrips()
			require.Len(t, sure(s.AssertEach(ctx, leases)), len(leases))
			fewest = min(fewest, proxy.RoundTrips()-before)
		}
		return nil
	}))
	require.Equal(t, int64(1), fewest)
}

func TestPasswordIsNeverShown(t *testing.T) {
	proxy, address := testbed.Proxy(t, testbed.Postgres(t))
	right := sure(url.Parse(address))
	password, _ := right.User.Password()
	wrong := *right
	wrong.User = url.UserPassword(right.User.Username(), password+"-wrong")

	var log bytes.Buffer
	o := custody.Options{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})), SlowThreshold: 1}
	_, refused := custody.Open(t.Context(), postgres.URL(wrong.String()), o)
	var e *custody.Error
	require.ErrorAs(t, refused, &e)
	require.Equal(t, custody.ErrConfig, error(e.Code))
	require.False(t, e.Retryable)
	require.Zero(t, e.Attempts)

	o.Retry.MaxAttempts = 3
	s := openShop(t, postgres.URL(address), o)
	proxy.Cut()
	outage := s.exec(t.Context(), `DELETE FROM wares`)
	require.ErrorIs(t, outage, custody.ErrUnavailable)
	health := s.Health(t.Context())
	require.ErrorIs(t, health, custody.ErrUnavailable)
	proxy.Restore()
	closed := s.Close()

	require.NotEmpty(t, log.String())
	require.NotContains(t, log.String(), password)
	for _, err := range []error{refused, outage, health, closed} {
		for ; err != nil; err = errors.Unwrap(err) {
			require.NotContains(t, fmt.Sprintf("%v %#v", err, err), password)
		}
	}
	require.NotContains(t, fmt.Sprintf("%v %+v %#v", postgres.URL(address), postgres.URL(address), postgres.URL(address)), password)
}
