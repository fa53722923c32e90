package mailing_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/mailing"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/faulty"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/testbed/engines"
	"github.com/custody/custody/sqlite"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

var quiet = slog.New(slog.DiscardHandler)

type purse struct{ Gold int64 }

func (p purse) Assets(t *custody.Tally) { t.Add("gold", p.Gold) }

type server struct {
	*testing.T
	store   *custody.Store
	players *custody.Kind[purse]
	gifts   *custody.Mailbox[purse]
}

func open(t *testing.T, db engine.Database) server {
	store, err := custody.Open(t.Context(), db, custody.Options{Logger: quiet, Lease: time.Minute})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	players, err := custody.NewKind(store, "player", custody.KindOptions[purse]{})
	require.NoError(t, err)
	gifts, err := custody.NewMailbox[purse](players, "gifts")
	require.NoError(t, err)
	return server{t, store, players, gifts}
}

func inspect(t *testing.T, db engine.Database) *core.Core {
	c, err := core.Open(t.Context(), db, core.Config{ReadOnly: true, Logger: quiet})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

// populate creates players, and returns one letter for each as waiting would.
func (s server) populate(n int) map[string]int {
	want := map[string]int{}
	require.NoError(s, s.store.Tx(s.Context(), func(ctx context.Context) error {
		for i := range n {
			want[fmt.Sprint("é", i)] = 1
			if _, err := s.players.Create(ctx, fmt.Sprint("é", i), purse{}); err != nil {
				return err
			}
		}
		return nil
	}))
	return want
}

// waiting counts the letters to each ID.
func waiting(t *testing.T, c *core.Core) map[string]int {
	counts := map[string]int{}
	for letter, err := range c.Scan(t.Context(), engine.Range{Prefix: record.NewKey(record.MailKind, "")}) {
		require.NoError(t, err)
		to, _, _, _ := letter.Key.Letter()
		_, id := to.Split()
		counts[id]++
	}
	return counts
}

func (s server) collect(id string) {
	for letter, err := range s.gifts.List(s.Context(), id) {
		require.NoError(s, err)
		require.NoError(s, s.store.Tx(s.Context(), func(ctx context.Context) error { return s.gifts.Discard(ctx, id, letter.ID) }))
	}
}

func TestEachRecordGetsOneLetterThroughStopsAndRaces(t *testing.T) {
	engines.Each(t, func(t *testing.T, db engine.Database) {
		s, c := open(t, db), inspect(t, db)
		want := s.populate(400)
		online, err := s.players.Claim(t.Context(), "é7")
		require.NoError(t, err)

		// This run is stopped when its first letters have been committed, before it hears of that.
		ctx, stop := context.WithCancel(t.Context())
		cut := open(t, faulty.Database{Database: db, Intercept: func(call context.Context, f *faulty.Call) error {
			err := f.Send(call)
			if f.Method == faulty.Apply && ctx.Err() == nil && len(waiting(t, c)) > 0 {
				stop()
			}
			return err
		}})
		_, err = cut.gifts.SendAll(ctx, "outage", purse{5}, nil)
		require.ErrorIs(t, err, context.Canceled)
		early := waiting(t, c)
		require.Less(t, len(early), len(want))
		for id := range early {
			s.collect(id)
			delete(want, id)
		}

		var together sync.WaitGroup
		for _, s := range []server{s, s, open(t, db)} {
			together.Go(func() {
				var reports []int64
				sent, err := s.gifts.SendAll(t.Context(), "outage", purse{5}, func(n int64) { reports = append(reports, n) })
				assert.NoError(t, err)
				assert.EqualValues(t, 400, sent)
				assert.IsNonDecreasing(t, reports)
			})
		}
		together.Wait()
		assert.Equal(t, want, waiting(t, c))
		<-online.Mail()
		require.NoError(t, online.Err())

		_, err = s.players.Create(t.Context(), "late", purse{})
		require.NoError(t, err)
		_, err = s.store.PruneOnce(t.Context(), 0)
		require.NoError(t, err)
		sent, err := s.gifts.SendAll(t.Context(), "outage", purse{5}, nil)
		require.NoError(t, err)
		assert.EqualValues(t, 400, sent)
		assert.Equal(t, want, waiting(t, c))
		census, err := c.Census(t.Context())
		require.NoError(t, err)
		assert.EqualValues(t, 1, census.Kinds[record.MailingKind].Records, "a finished mailing is one record")
	})
}

func TestRecordsThatComeAndGoMeanwhile(t *testing.T) {
	engines.Each(t, func(t *testing.T, db engine.Database) {
		s, c := open(t, db), inspect(t, db)
		want := s.populate(100)
		var last int64
		sent, err := s.gifts.SendAll(t.Context(), "k", purse{}, func(n int64) {
			if last = n; n == 0 { // the first record has been listed, and has no letter yet
				require.NoError(t, s.players.Erase(t.Context(), "é0"))
				require.NoError(t, s.players.Erase(t.Context(), "é99"))
				for _, id := range []string{"behind", "ü ahead"} {
					_, err := s.players.Create(t.Context(), id, purse{})
					require.NoError(t, err)
				}
			}
		})
		require.NoError(t, err)
		delete(want, "é0")
		delete(want, "é99")
		want["ü ahead"] = 1
		assert.Equal(t, want, waiting(t, c))
		assert.Equal(t, []int64{99, 99}, []int64{sent, last})
	})
}

func TestEachLetterMintsInACommitOfItsOwn(t *testing.T) {
	t.Parallel()
	db := sqlite.File(filepath.Join(t.TempDir(), "game.db"))
	s, c := open(t, db), inspect(t, db)
	s.populate(20)
	_, err := s.gifts.SendAll(t.Context(), "outage", purse{5}, nil)
	require.NoError(t, err)
	letters := 0
	for commit, err := range c.History.Log(t.Context(), history.LogRange{}) {
		require.NoError(t, err)
		if tx := commit.Transactions[0]; tx.Name == mailing.Operation {
			letters++
			require.Len(t, commit.Members, 1, "or a rollback of one recipient would reach others")
			assert.Equal(t, history.Assets{
				Moved:  []history.Move{{Asset: "gold", Key: commit.Members[0].Key, Amount: 5}},
				Minted: []history.Supply{{Asset: "gold", Amount: 5, Reason: "outage"}},
			}, tx.Assets)
		}
	}
	assert.Equal(t, 20, letters)
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	s := open(t, sqlite.File(filepath.Join(t.TempDir(), "game.db")))
	send := func(ctx context.Context, key string, gold int64) error {
		_, err := s.gifts.SendAll(ctx, key, purse{gold}, nil)
		return err
	}
	require.NoError(t, send(t.Context(), "k", 5))
	require.ErrorIs(t, send(t.Context(), "k", 6), custody.ErrKeyReused)
	require.ErrorIs(t, send(t.Context(), "", 5), custody.ErrInvalid)
	require.ErrorIs(t, send(t.Context(), "debt", -5), custody.ErrInvalid)
	require.ErrorIs(t, s.store.Tx(t.Context(), func(ctx context.Context) error { return send(ctx, "inside", 5) }), custody.ErrTxScope)
}
