package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	gormpostgres "gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/postgres"
	"github.com/custody/custody/sqlite"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// The recipe in docs/sql.md is tested in this module, so that the main one does not require GORM.
func TestGORMInATx(t *testing.T) {
	t.Run("sqlite", func(t *testing.T) { gormSharesTheTx(t, sqlite.File(filepath.Join(t.TempDir(), "game.db"))) })
	t.Run("postgres", func(t *testing.T) { gormSharesTheTx(t, postgres.URL(testbed.Postgres(t))) })
}

func gormSharesTheTx(t *testing.T, db custody.Database) {
	type ware struct {
		ID   int64
		Name string
	}
	type till struct{ Gold int }
	ctx := t.Context()
	store, err := custody.Open(ctx, db, custody.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	tills, err := custody.NewKind(store, "till", custody.KindOptions[till]{})
	require.NoError(t, err)
	require.NoError(t, store.Write(ctx, func(ctx context.Context, q custody.Querier) error {
		_, noTill := tills.Create(ctx, "owner", till{})
		_, noTable := q.ExecContext(ctx, `CREATE TABLE wares (id BIGINT PRIMARY KEY, name TEXT)`)
		return errors.Join(noTill, noTable)
	}))

	sell := func(then error) error {
		return store.Write(ctx, func(ctx context.Context, q custody.Querier) error {
			owner, err := tills.Edit(ctx, "owner")
			require.NoError(t, err)
			owner.Gold++
			// SQLite reads what this dialect writes for plain statements.
			orm, err := gorm.Open(gormpostgres.New(gormpostgres.Config{Conn: q}), &gorm.Config{SkipDefaultTransaction: true, Logger: logger.Discard})
			require.NoError(t, err)
			orm = orm.WithContext(ctx)
			if err := orm.Create(&ware{ID: 1, Name: "blade"}).Error; err != nil {
				return err
			}
			var found ware
			require.NoError(t, orm.First(&found, "name = ?", "blade").Error)
			require.Error(t, orm.Begin().Error, "GORM cannot start a transaction of its own")
			require.NoError(t, orm.Model(&found).Update("name", "sword").Error)
			return then
		})
	}
	undo := errors.New("undo")
	require.ErrorIs(t, sell(undo), undo)
	require.NoError(t, sell(nil))
	require.ErrorIs(t, sell(nil), custody.ErrExists)

	owner, err := tills.Get(ctx, "owner")
	require.NoError(t, err)
	require.Equal(t, 1, owner.Value.Gold)
	require.NoError(t, store.Read(ctx, func(ctx context.Context, q custody.Querier) error {
		wares, err := custody.QueryAll[ware](ctx, q, `SELECT * FROM wares`)
		require.Equal(t, []ware{{1, "sword"}}, wares)
		return err
	}))
}
