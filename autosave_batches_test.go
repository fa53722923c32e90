package custody_test

import (
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/sqlite"
)

func TestAutosaveSizesItsBatchesToTheLoadWithinItsBound(t *testing.T) {
	for sessions, batches := range map[int]int{100: 1, 600: 3} {
		synctest.Test(t, func(t *testing.T) {
			const period = 6400 * time.Millisecond
			ctx := t.Context()
			store := sure(custody.Open(ctx, sqlite.File(filepath.Join(t.TempDir(), "game.db")), custody.Options{Autosave: period}))
			defer func() { require.NoError(t, store.Close()) }()
			players, held := plainKind[struct{ Gold int }](store), make([]*custody.Session[struct{ Gold int }], sessions)
			var claims sync.WaitGroup
			for i := range held {
				claims.Go(func() {
					sure(players.Create(ctx, fmt.Sprint(i), struct{ Gold int }{}))
					held[i] = sure(players.Claim(ctx, fmt.Sprint(i)))
				})
			}
			claims.Wait()
			time.Sleep(time.Second + time.Millisecond)
			for range 3 {
				before := store.Stats().Batches.Count
				for _, s := range held {
					require.NoError(t, change(t, s, func(p *struct{ Gold int }) { p.Gold++ }))
				}
				time.Sleep(period)
				assert.Zero(t, store.Stats().OldestUnsaved)
				assert.EqualValues(t, batches, store.Stats().Batches.Count-before)
			}
		})
	}
}
