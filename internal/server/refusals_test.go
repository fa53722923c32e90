package server

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/core"
)

func TestRemoteRefusalsAreStored(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		a.create("ada")
		forged := set(asRead(a.get("ada")), parts{"gold": "11"})
		forged.AssetsBefore, forged.AssetsAfter = map[string]int64{"gold": 10}, map[string]int64{"gold": 11}
		require.Equal(t, "unbalanced", a.code(writes(forged)))
		var stored core.Refusals
		require.Eventually(t, func() bool {
			for r, err := range b.core.StoredRefusals(t.Context(), time.Now()) {
				stored = r
				return err == nil
			}
			return false
		}, time.Minute, 100*time.Millisecond)
		assert.EqualValues(t, 1, stored.Count)
		assert.Contains(t, stored.Server, "token ")
		assert.Contains(t, stored.Detail, "gold: +1")
	})
}
