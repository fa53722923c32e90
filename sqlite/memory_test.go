package sqlite

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

func TestAStatementThatRunsOutOfMemoryIsAnError(t *testing.T) {
	s := open(t, tempPath(t), long)
	run(t, s, `CREATE TABLE ledger (entry)`)
	// The second row needs twelve values of 30 MB at once.
	greedy := `SELECT length(max(` + strings.Repeat(`zeroblob(n) || '', `, 12) + `'')) FROM (SELECT 1 AS n UNION ALL SELECT 30000000)`
	for name, statement := range map[string]func(engine.Tx) error{
		"script": func(tx engine.Tx) error { _, err := tx.ExecContext(t.Context(), greedy); return err },
		"arguments": func(tx engine.Tx) error {
			_, err := tx.ExecContext(t.Context(), `INSERT INTO ledger `+greedy+` WHERE $1`, true)
			return err
		},
		"rows": func(tx engine.Tx) error {
			rows, err := tx.QueryContext(t.Context(), greedy)
			require.NoError(t, err)
			defer rows.Close()
			assert.True(t, rows.Next())
			assert.False(t, rows.Next())
			return rows.Err()
		},
	} {
		tx := begin(t, s, engine.TxOptions{ReadOnly: name == "rows"})
		err := statement(tx)
		assert.ErrorIs(t, err, fault.Invalid, name)
		assert.ErrorContains(t, err, "256 MiB", name)
		require.NoError(t, tx.Rollback())
		run(t, s, `INSERT INTO ledger VALUES (1)`)
	}
	assert.Equal(t, 3, scalar[int](t, s, `SELECT count(*) FROM ledger`))
}
