package admin

import (
	"context"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/faulty"
	"github.com/custody/custody/internal/write"
	"github.com/custody/custody/sqlite"
)

// failAudits answers each commit of an audit entry with an error. Only fault.OutcomeUnknown lets the commit happen.
func failAudits(db engine.Database, code fault.Code) engine.Database {
	isAudit := func(key record.Key) bool { kind, _ := key.Split(); return kind == record.AuditKind }
	return faulty.Database{Database: db, Intercept: func(ctx context.Context, c *faulty.Call) error {
		if c.Method != faulty.Apply || !slices.ContainsFunc(c.Keys(), isAudit) {
			return c.Send(ctx)
		}
		if code == fault.OutcomeUnknown {
			if err := c.Send(ctx); err != nil {
				return err
			}
		}
		return fault.New(code, "injected")
	}}
}

func TestAnEditGivesCustodyBackAndIsAuditedOnlyIfItLands(t *testing.T) {
	for code, want := range map[fault.Code]struct {
		err     error
		value   string
		entries int64
	}{
		fault.Database:       {fault.Database, `{"gold":1}`, 0},
		fault.OutcomeUnknown: {nil, `{"gold":2}`, 1},
	} {
		ctx := t.Context()
		c, err := core.Open(ctx, failAudits(sqlite.File(filepath.Join(t.TempDir(), "game.db")), code), core.Config{})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, c.Close()) })
		gold := func(n string) []record.Part { return []record.Part{{Name: "gold", Data: []byte(n)}} }
		require.NoError(t, c.CommitSteps(ctx, write.Cause{Name: "test"}, write.Create("player/a", 0, gold("1"))))
		a := New(c)
		r, err := a.Get(ctx, "player", "a")
		require.NoError(t, err)

		_, err = a.Edit(ctx, Edit{Kind: "player", ID: "a", Read: r.Read, Parts: gold("2"), By: By{Actor: "sam"}})
		assert.ErrorIs(t, err, want.err)
		require.Eventually(t, func() bool {
			r, err = a.Get(ctx, "player", "a")
			return err == nil && r.Holder == nil
		}, time.Minute, time.Millisecond)
		assert.Equal(t, want.value, string(r.Value))
		status, err := a.Status(ctx)
		require.NoError(t, err)
		assert.Equal(t, want.entries, status.AuditEntries)
	}
}
