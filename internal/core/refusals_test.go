package core_test

import (
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/faulty"
	"github.com/custody/custody/internal/write"
	"github.com/custody/custody/sqlite"
)

func TestCloseStoresItsRefusalsOverAWriteThatLandsLate(t *testing.T) {
	db, config := sqlite.File(filepath.Join(t.TempDir(), "game.db")), core.Config{Logger: slog.New(slog.DiscardHandler), Lease: time.Minute}
	other, err := core.Open(t.Context(), db, config)
	require.NoError(t, err)
	defer other.Close()
	var landed atomic.Bool
	c, err := core.Open(t.Context(), faulty.Database{Database: db, Intercept: func(ctx context.Context, call *faulty.Call) error {
		err, keys := call.Send(ctx), call.Keys()
		i := slices.IndexFunc(keys, func(k record.Key) bool { return strings.HasPrefix(string(k), record.RefusedKind) })
		if i >= 0 && !landed.Swap(true) {
			assert.NoError(t, other.CommitSteps(ctx, write.Cause{Name: "CountRefusals"}, write.Create(keys[i], 0, nil)))
		}
		return err
	}}, config)
	require.NoError(t, err)
	c.CountRefusal("Gift", "", "1 gold too many")
	require.NoError(t, c.Close())

	var count int64
	for r, err := range other.StoredRefusals(t.Context(), time.Now()) {
		require.NoError(t, err)
		count += r.Count
	}
	assert.EqualValues(t, 1, count)
}
