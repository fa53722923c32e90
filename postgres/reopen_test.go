package postgres

import (
	"context"
	"io/fs"
	"net"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed"
)

func TestOpenWaitsOutALoginThatIsRefusedForTheMoment(t *testing.T) {
	for message, passes := range map[string]bool{"Couldn't connect to compute node": true, "Tenant or user not found": false} {
		pooler, err := url.Parse(refusing(t, "XX000", message))
		require.NoError(t, err)
		var dials atomic.Int32
		db := borrow(t, testbed.Postgres(t), func(c *pgxpool.Config) {
			c.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
				if dials.Add(1) <= 3 {
					network, address = "tcp", pooler.Host
				}
				return new(net.Dialer).DialContext(ctx, network, address)
			}
		})
		store, err := custody.Open(t.Context(), db, custody.Options{})
		if passes {
			require.NoError(t, err)
			require.NoError(t, store.Close())
		} else {
			assert.ErrorIs(t, err, custody.ErrConfig)
			assert.EqualValues(t, 1, dials.Load())
		}
	}
}

// Format 1 opened the first store on the path, so a path that worked with it must not come up empty.
func TestAStoreOfFormat1IsNotHiddenByAnEmptySchema(t *testing.T) {
	dbURL := testbed.Postgres(t)
	config, err := pgx.ParseConfig(dbURL)
	require.NoError(t, err)
	db := stdlib.OpenDB(*config)
	defer db.Close()
	files, err := fs.Sub(migrations, "migrations")
	require.NoError(t, err)
	provider, err := goose.NewProvider(goose.DialectPostgres, db, files, goose.WithTableName("custody_migrations"))
	require.NoError(t, err)
	_, err = provider.UpTo(t.Context(), 1)
	require.NoError(t, err)
	role, roleURL := newRole(t, dbURL)
	testbed.Execute(t, dbURL, "CREATE SCHEMA game; CREATE SCHEMA AUTHORIZATION "+role)

	for _, hiding := range []string{dbURL + "&search_path=game,public", roleURL} {
		err := openError(t, URL(hiding))
		assert.ErrorIs(t, err, custody.ErrConfig)
		assert.ErrorContains(t, err, `"public"`)
	}
	newWriter(t, URL(dbURL+"&search_path=game"))
	newWriter(t, URL(dbURL+"&search_path=game,public"))
}
