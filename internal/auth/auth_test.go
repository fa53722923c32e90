package auth

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/postgres"
	"github.com/custody/custody/sqlite"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// onEachEngine runs a test with two processes' views of one store.
func onEachEngine(t *testing.T, test func(t *testing.T, a, b *Tokens)) {
	open := func(t *testing.T, db engine.Database) *Tokens {
		c, err := core.Open(t.Context(), db, core.Config{})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, c.Close()) })
		return New(c)
	}
	run := func(t *testing.T, db engine.Database) { test(t, open(t, db), open(t, db)) }
	t.Run("sqlite", func(t *testing.T) { run(t, sqlite.File(filepath.Join(t.TempDir(), "custody.db"))) })
	t.Run("postgres", func(t *testing.T) { run(t, postgres.URL(testbed.Postgres(t))) })
}

func TestLifeOfAToken(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *Tokens) {
		ctx := t.Context()
		secret, err := a.Create(ctx, "eu-1", Server)
		require.NoError(t, err)
		who, err := b.Check(ctx, secret)
		require.NoError(t, err)
		assert.Equal(t, Identity{"eu-1", Server, who.Created}, who)
		all, err := b.List(ctx)
		require.NoError(t, err)
		assert.Equal(t, []Identity{who}, all)

		stored, err := a.core.Get(ctx, record.NewKey(Kind, "eu-1"))
		require.NoError(t, err)
		assert.NotContains(t, string(stored.Parts[0].Data), strings.TrimPrefix(secret, "custody_eu-1_"))
		for _, bad := range []string{"", "custody_", "custody_eu-1", secret + "A", "custody_eu-2_A", "custody_\x00_A"} {
			_, err = b.Check(ctx, bad)
			assert.ErrorIs(t, err, ErrBadToken, "%q", bad)
		}
		_, err = b.Create(ctx, "eu-1", Admin)
		assert.ErrorIs(t, err, fault.Exists)
		_, err = b.Create(ctx, "eu_1", Admin)
		assert.ErrorIs(t, err, fault.Invalid)
		_, err = b.Create(ctx, "eu-2", "root")
		assert.ErrorIs(t, err, fault.Invalid)

		_, err = a.Check(ctx, secret)
		require.NoError(t, err)
		require.NoError(t, a.Revoke(ctx, "eu-1"))
		assert.ErrorIs(t, a.Revoke(ctx, "eu-1"), fault.NotFound)
		entry, _ := b.cache.Load("eu-1")
		entry.(*cached).read = entry.(*cached).read.Add(-CacheTime)
		for _, tokens := range []*Tokens{a, b} {
			_, err = tokens.Check(ctx, secret)
			assert.ErrorIs(t, err, ErrBadToken)
		}
	})
}

func TestBootstrapHappensOnce(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *Tokens) {
		secrets := make([]string, 8)
		var wg sync.WaitGroup
		for i := range secrets {
			wg.Go(func() {
				var err error
				secrets[i], err = []*Tokens{a, b}[i%2].Bootstrap(t.Context())
				assert.NoError(t, err)
			})
		}
		wg.Wait()
		secrets = slices.DeleteFunc(secrets, func(s string) bool { return s == "" })
		require.Len(t, secrets, 1)
		who, err := a.Check(t.Context(), secrets[0])
		require.NoError(t, err)
		assert.Equal(t, Admin, who.Role)

		require.NoError(t, a.Revoke(t.Context(), FirstName))
		again, err := b.Bootstrap(t.Context())
		require.NoError(t, err)
		assert.Empty(t, again)
	})
}
