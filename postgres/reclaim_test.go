package postgres

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/testing/testbed"
)

func TestASocketThatTheLineHasClosedDoesNotReturnToThePool(t *testing.T) {
	s := newWriter(t, direct(t)).Engine.(*store)
	tx, err := s.Begin(t.Context(), engine.TxOptions{Autocommit: true})
	require.NoError(t, err)
	r := &s.line.reclaimer
	r.from = nil // as if the connection were newer than the pool's reset
	r.since.Store(new(time.Now().Add(-time.Hour)))
	_, err = s.line.reclaim(t.Context(), errNoLine)
	require.Error(t, err)
	r.served()
	require.NoError(t, tx.Rollback())

	tx, err = s.Begin(t.Context(), engine.TxOptions{})
	require.NoError(t, err)
	require.NoError(t, tx.Rollback())
}

func TestTheGameMayDialSocketsThatCannotBeCompared(t *testing.T) {
	type socket struct {
		net.Conn
		_ func()
	}
	config, err := pgxpool.ParseConfig(testbed.Postgres(t))
	require.NoError(t, err)
	config.ConnConfig.TLSConfig, config.ConnConfig.Fallbacks = nil, nil
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return socket{Conn: conn}, err
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	tx, err := newWriter(t, Pool(pool)).Begin(t.Context(), engine.TxOptions{})
	require.NoError(t, err)
	require.NoError(t, tx.Rollback())
}
