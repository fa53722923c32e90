package console

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/rollback"
	"github.com/custody/custody/internal/testing/faulty"
	"github.com/custody/custody/internal/write"
)

func TestCleanStopLeavesNobodyHeldByARollback(t *testing.T) {
	for end, last := range map[rollback.Phase]func(engine.Group) bool{
		rollback.Abandoned: func(g engine.Group) bool {
			return slices.ContainsFunc(g.Ops, func(op engine.Op) bool { return op.Next.Frozen() })
		},
		rollback.Finished: func(g engine.Group) bool { return g.Log != nil },
	} {
		t.Run(string(end), func(t *testing.T) {
			r := onSQLite(t).realm()
			then := r.market()
			r.sell("alice", "bob", "7f3a", 30)

			// The instance hears of that commit only once it has begun to close.
			var instance atomic.Pointer[site]
			reached := make(chan struct{})
			reach := sync.OnceFunc(func() { close(reached) })
			instance.Store(newSite(t, faulty.Database{Database: r.db, Intercept: func(ctx context.Context, c *faulty.Call) error {
				err := c.Send(ctx)
				if slices.ContainsFunc(c.Batch.Groups, last) {
					reach()
					<-instance.Load().core.Finishing.Context().Done()
				}
				return err
			}}))
			u := instance.Load().as(auth.Admin)
			plan := u.get(planOf("alice", then))
			u.confirm(plan.confirmation()).is(303)
			<-reached
			require.NoError(t, instance.Load().core.Close())

			status, err := rollback.New(r.core).Lookup(t.Context(), plan.field("rollback"))
			require.NoError(t, err)
			require.Equal(t, end, status.Phase)
			assert.Equal(t, end == rollback.Finished, r.hero("alice").Gold == 0)
		})
	}
}

func TestRepeatedErasureFinishesItsWorkAndNoMore(t *testing.T) {
	s := onSQLite(t)
	ctx, by := t.Context(), admin.By{Actor: "ana"}
	letters := func() (all []string) {
		for letter, err := range s.core.Scan(ctx, engine.Range{Prefix: record.Key("player/ada").Mail(), Parts: true}) {
			require.NoError(t, err)
			all = append(all, string(letter.Parts[0].Data))
		}
		return all
	}
	remove := func() { // as a deletion does that races the letters
		r, err := s.core.Load(ctx, engine.Query{Key: "player/ada"})
		require.NoError(t, err)
		require.NoError(t, s.core.CommitSteps(ctx, write.Cause{Name: "Delete"}, write.Replace(r.Key, write.StateOf(r), r.Tombstone(), nil)))
	}
	s.create("ada", player{Name: "First"})
	s.send("ada", "first")
	seen, err := s.admin.Look(ctx, "player", "ada")
	require.NoError(t, err)

	cut := newSite(t, faulty.Database{Database: s.db, Intercept: func(ctx context.Context, c *faulty.Call) error {
		if c.Method == faulty.Apply && slices.ContainsFunc(c.Keys(), func(k record.Key) bool { return strings.HasPrefix(string(k), record.MailKind) }) {
			return fault.New(fault.Database, "cut short")
		}
		return c.Send(ctx)
	}})
	_, err = cut.admin.EraseSeen(ctx, "player", "ada", seen.Life, by)
	require.ErrorContains(t, err, "cut short")

	s.create("ada", player{Name: "Second"})
	s.send("ada", "second")
	remove()
	for _, meanwhile := range []func(){func() {}, func() { s.create("ada", player{Name: "Third"}) }} {
		meanwhile()
		e, err := s.admin.EraseSeen(ctx, "player", "ada", seen.Life, by)
		require.NoError(t, err)
		assert.True(t, e.Repeated)
		assert.Equal(t, []string{`"second"`}, letters())
	}
}
