package custody_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/custodytest"
)

func TestDroppedFieldOutlivesLaterMigrations(t *testing.T) {
	type veteran struct{ Coins, Karma, Pet int }
	type current struct{ Gold int }
	type restored struct{ Gold, Karma, Pet, Mount int }
	double := func(parts map[string]json.RawMessage) error {
		parts["Karma"] = []byte("4")
		return nil
	}
	for name, c := range map[string]struct {
		migrations
		want restored
	}{
		"untouched":            {migrations{rename("Coins", "Gold")}, restored{6, 2, 3, 0}},
		"changed by one":       {migrations{rename("Coins", "Gold"), double}, restored{6, 4, 3, 0}},
		"renamed then dropped": {migrations{rename("Pet", "Mount"), rename("Coins", "Gold")}, restored{6, 2, 0, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, store := t.Context(), custodytest.Open(t)
			sure(plainKind[veteran](store).Create(ctx, "ada", veteran{5, 2, 3}))
			s, err := sure(custody.NewKind(store, "player", custody.KindOptions[current]{Migrations: c.migrations})).Claim(ctx, "ada")
			require.NoError(t, err)
			require.NoError(t, change(t, s, func(p *current) { p.Gold++ }))
			require.NoError(t, s.Release(ctx))
			back := sure(custody.NewKind(store, "player", custody.KindOptions[restored]{Migrations: c.migrations}))
			assert.Equal(t, c.want, sure(back.Get(ctx, "ada")).Value)
		})
	}
}

func TestMigrationToMisspelledFieldIsRefused(t *testing.T) {
	type current struct{ Gold int }
	store := custodytest.Open(t)
	sure(plainKind[struct{ Coins int }](store).Create(t.Context(), "ada", struct{ Coins int }{5}))
	for _, to := range []string{"Glod", "gold"} {
		kind := sure(custody.NewKind(store, "player", custody.KindOptions[current]{Migrations: migrations{rename("Coins", to)}}))
		_, err := kind.Get(t.Context(), "ada")
		require.ErrorIs(t, err, custody.ErrSchema)
		assert.ErrorContains(t, err, to)
	}
}
