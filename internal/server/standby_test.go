package server

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/testbed/pgserver"
	"github.com/custody/custody/postgres"
	pb "github.com/custody/custody/proto/custody/v1"
)

// Each call is made once while the standby is away and not waited for. That leaves what a canceled wait leaves:
// a commit that the primary shows and the standby lacks. Its repeat may not say that it is done.
func TestNoRepeatRestsOnWhatTheStandbyLacks(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	primary := testbed.Server(t, pgserver.Config{Settings: map[string]string{"fsync": "off"}})
	standby, err := primary.Standby(ctx, false)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, standby.Close()) })
	require.NoError(t, standby.Crash())
	a := start(t, postgres.URL(primary.URL("postgres")), Options{})
	store, players := a.goServer()
	operator := admin.New(a.core)
	gifts, err := custody.NewMailbox[int](players, "gifts")
	require.NoError(t, err)

	a.create("put", "deleted", "flagged", "saved", "claimed", "surrendered", "edited", "fenced", "mailed")
	holder := a.register("remote")
	saved, surrendered := a.claim(holder, "saved"), a.claim(holder, "surrendered")
	a.claim(holder, "fenced")
	letter := a.must(&pb.Transaction{Sends: gift("mailed", "1")}).LetterIds[0]
	put, errPut := players.Get(ctx, "put")
	deleted, errDeleted := players.Get(ctx, "deleted")
	edited, errEdited := operator.Get(ctx, "player", "edited")
	fenced, errFenced := operator.Get(ctx, "player", "fenced")
	_, errToken := a.server.Tokens().Create(ctx, "revoked", auth.ReadOnly)
	require.NoError(t, errors.Join(errPut, errDeleted, errEdited, errFenced, errToken, store.Write(ctx, func(ctx context.Context, q custody.Querier) error {
		_, err := q.ExecContext(ctx, "CREATE TABLE orders (id int PRIMARY KEY)")
		return err
	})))

	insert := func(query string, options ...custody.TxOption) func(context.Context) bool {
		return func(ctx context.Context) bool {
			err := store.Write(ctx, func(ctx context.Context, q custody.Querier) error {
				_, err := q.ExecContext(ctx, query)
				return err
			}, options...)
			return err == nil || errors.Is(err, custody.ErrExists)
		}
	}
	decided := func(tx *pb.Transaction) func(context.Context) bool {
		return func(ctx context.Context) bool {
			reply, err := a.Commit(ctx, &pb.CommitRequest{Transactions: []*pb.Transaction{tx}})
			return err == nil && !reply.Outcomes[0].GetError().GetRepeat()
		}
	}
	buy := func(ctx context.Context) bool {
		_, err := custody.Once(ctx, store, "order", 1, func(context.Context) (int, error) { return 7, nil })
		return err == nil
	}
	require.True(t, buy(ctx))
	request, by := claimOf(holder, "claimed", 0), admin.By{Actor: "ada"}
	// Each reports whether its answer lets the caller take the work for done.
	calls := map[string]func(context.Context) bool{
		"Once": buy,
		"GetOnce": func(ctx context.Context) bool {
			reply, err := a.GetOnce(ctx, &pb.GetOnceRequest{Key: "order", Request: "1"})
			return err == nil && reply.Result == "7"
		},
		"Create": func(ctx context.Context) bool {
			_, err := players.Create(ctx, "created", player{})
			return err == nil || errors.Is(err, custody.ErrExists)
		},
		"Put": func(ctx context.Context) bool {
			_, err := players.Put(ctx, put)
			return err == nil || errors.Is(err, custody.ErrConflict)
		},
		"Delete": func(ctx context.Context) bool {
			err := players.Delete(ctx, deleted)
			return err == nil || errors.Is(err, custody.ErrConflict)
		},
		"Take": func(ctx context.Context) bool {
			err := store.Tx(ctx, func(ctx context.Context) error {
				_, err := gifts.Take(ctx, "mailed", letter)
				return err
			})
			return err == nil || errors.Is(err, custody.ErrNotFound)
		},
		"a Tx that finds nothing to do": func(ctx context.Context) bool {
			return store.Tx(ctx, func(ctx context.Context) error {
				p, err := players.Edit(ctx, "flagged")
				if err == nil {
					p.Items = []string{"sword"}
				}
				return err
			}) == nil
		},
		"a unique row":              insert("INSERT INTO orders VALUES (1)"),
		"an autocommitted row":      insert("INSERT INTO orders VALUES (2)", custody.Autocommit()),
		"an autocommitted no-op":    insert("INSERT INTO orders VALUES (3) ON CONFLICT DO NOTHING", custody.Autocommit()),
		"a request ID":              decided(&pb.Transaction{RequestId: "r", Writes: []*pb.Write{set(missing("remote"), parts{"gold": "1"})}}),
		"a save without request ID": decided(writes(set(held(saved, 0), parts{"gold": "11"}))),
		"a claim": func(ctx context.Context) bool {
			_, err := a.Claim(ctx, request)
			return err == nil
		},
		"Surrender": func(ctx context.Context) bool {
			_, err := a.Surrender(ctx, &pb.SurrenderRequest{Lease: surrendered.Lease})
			return err == nil
		},
		"a revocation": func(ctx context.Context) bool {
			err := a.server.Tokens().Revoke(ctx, "revoked")
			return err == nil || errors.Is(err, custody.ErrNotFound)
		},
		"an operator's edit": func(ctx context.Context) bool {
			_, err := operator.Edit(ctx, admin.Edit{Kind: "player", ID: "edited", Read: edited.Read, By: by,
				Parts: []record.Part{{Name: "gold", Data: []byte("20")}}})
			return err == nil || errors.Is(err, custody.ErrConflict) || errors.Is(err, admin.ErrNoChange)
		},
		"an operator's review": func(ctx context.Context) bool {
			now, err := operator.Get(ctx, "player", "put")
			if err == nil {
				_, err = operator.Plan(ctx, admin.Edit{Kind: "player", ID: "put", Read: now.Read, Parts: now.Parts})
			}
			return err == nil
		},
		"an operator's release": func(ctx context.Context) bool {
			_, _, err := operator.Release(ctx, "player", "put", "", by)
			return err == nil
		},
		"an operator's fence": func(ctx context.Context) bool {
			_, err := operator.Fence(ctx, "player", "fenced", fenced.Claim, by)
			return err == nil || errors.Is(err, custody.ErrConflict)
		},
		"Migrate": func(ctx context.Context) bool {
			_, err := players.Migrate(ctx)
			return err == nil
		},
	}
	for name, call := range calls {
		require.True(t, call(ctx), name)
	}

	conn, err := pgx.Connect(ctx, primary.URL("postgres"))
	require.NoError(t, err)
	defer conn.Close(ctx)
	for _, sql := range []string{"ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()"} {
		_, err := conn.Exec(ctx, sql)
		require.NoError(t, err)
	}
	require.Eventually(t, func() (waits bool) { // a heartbeat
		err := conn.QueryRow(ctx, "SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'SyncRep'").Scan(&waits)
		return err == nil && waits
	}, time.Minute, 10*time.Millisecond)
	for _, read := range []func(){func() { a.get("put") }, func() { _, err = players.Get(ctx, "put") }} {
		read() // a plain read needs no standby
		require.NoError(t, err)
	}

	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var repeats sync.WaitGroup
	for name, call := range calls {
		repeats.Go(func() { assert.False(t, call(brief), "%s says that it is done", name) })
	}
	repeats.Wait()
	require.NoError(t, standby.Restart(ctx))
	for name, call := range calls {
		assert.True(t, call(ctx), "%s has no answer although the standby is back", name)
	}
}
