package mailing_test

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/mailing"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/rollback"
	"github.com/custody/custody/internal/write"
	"github.com/custody/custody/sqlite"
)

func operated(t *testing.T) (server, *core.Core) {
	t.Parallel()
	db := sqlite.File(filepath.Join(t.TempDir(), "game.db"))
	c, err := core.Open(t.Context(), db, core.Config{Logger: quiet, Lease: time.Minute})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return open(t, db), c
}

func TestAnImportedMailingThatCannotRunIsDamaged(t *testing.T) {
	_, c := operated(t)
	for id, value := range map[string]string{"one-1": `{"id":"one-1"}`, "all-1": `{"id":"all-2","done":true}`} {
		step := write.Create(record.NewKey(record.MailingKind, id), 0, []record.Part{{Name: record.ValuePart, Data: []byte(value)}})
		require.NoError(t, c.CommitSteps(t.Context(), write.Cause{Name: "import"}, step))
		_, err := mailing.Run(t.Context(), c, id, nil)
		assert.Equal(t, fault.Database, fault.CodeOf(err), id)
	}
}

func TestAnErasureElsewhereDoesNotStopAMailing(t *testing.T) {
	s, c := operated(t)
	want := s.populate(3)
	_, err := s.gifts.SendAll(t.Context(), "k", purse{}, func(n int64) {
		if n == 0 { // the records have been listed, and have no letters yet
			require.NoError(t, c.Erase(t.Context(), core.Erasure{Key: "player/é1", Cause: write.Cause{Name: "Erase"}}))
		}
	})
	require.NoError(t, err)
	delete(want, "é1")
	assert.Equal(t, want, waiting(t, c))
}

func TestLettersThatARollbackUndidNeedANewKey(t *testing.T) {
	s, c := operated(t)
	want, rollbacks := s.populate(3), rollback.New(c)
	send := func(ctx context.Context, key string) {
		_, err := s.gifts.SendAll(ctx, key, purse{5}, nil)
		require.NoError(t, err)
	}
	before := time.Now()
	send(t.Context(), "first")
	plan, err := rollbacks.Plan(t.Context(), rollback.Request{All: true, To: before, By: admin.By{Actor: "ana"}}, nil)
	require.NoError(t, err)
	_, err = rollbacks.Run(t.Context(), plan, nil)
	require.NoError(t, err)
	send(t.Context(), "first")
	assert.Empty(t, waiting(t, c))
	send(t.Context(), "second")
	assert.Equal(t, want, waiting(t, c))
}
