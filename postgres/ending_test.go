package postgres

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed"
)

func TestTheGamesSQLCannotCommitHalfOfATransaction(t *testing.T) {
	dbURL := testbed.Postgres(t)
	testbed.Execute(t, dbURL, "CREATE TABLE log (entry text)")
	store, players := openPlayers(t, URL(dbURL))
	attempt := func(query string) error {
		return store.Write(t.Context(), func(ctx context.Context, q custody.Querier) error {
			_, err := q.ExecContext(ctx, "INSERT INTO log VALUES ('half')")
			require.NoError(t, err)
			_, _ = q.ExecContext(ctx, query) // an ignored refusal still fails the transaction
			return nil
		})
	}
	for _, query := range []string{
		"COMMIT", "end", "commit and chain", "ROLLBACK AND CHAIN", "ABORT; BEGIN", "PREPARE TRANSACTION 'x'",
		"BEGIN;\r\nSELECT 1;\r\nCOMMIT;\r\n", "/* a /* b */ */ -- it's\n COMMIT", `SELECT 'a\', $x$'$x$ AS a$b$, E'''\''; END`,
		"CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END; END",
	} {
		assert.ErrorIs(t, attempt(query), custody.ErrTxScope, query)
	}
	assertFree(t, dbURL, store, join(t, players, "alice"))

	for _, query := range []string{
		`SELECT '; COMMIT', E'''\'; END', 1 AS "; end", $$; END$$, $a$ $$; END $a$ -- ; COMMIT`, "SELECT 1 /* /* */ ; END */",
		"SAVEPOINT a; ROLLBACK TO a; ROLLBACK WORK TO SAVEPOINT a", "SELECT CASE WHEN true THEN 1 END; SELECT 1 AS commit",
		"DO $$ BEGIN PERFORM 1; END $$", "CREATE FUNCTION g() RETURNS int BEGIN ATOMIC SELECT 1; END", "PREPARE p AS SELECT 1; DEALLOCATE p",
	} {
		assert.NoError(t, attempt(query), query)
	}
}
