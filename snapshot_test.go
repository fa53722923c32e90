package custody_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
)

func throughJSON[V any](t *testing.T, v V) (back V) {
	require.NoError(t, json.Unmarshal(sure(json.Marshal(v)), &back))
	return back
}

func TestSnapshotSurvivesJSON(t *testing.T) {
	onBothEngines(t, func(t *testing.T, db custody.Database) {
		ctx := t.Context()
		tills := sure(custody.NewKind(openShop(t, db, custody.Options{}).Store, "till", custody.KindOptions[till]{}))
		first := throughJSON(t, sure(tills.Create(ctx, "ada", till{})))
		first.Value.Gold = 5
		second := throughJSON(t, sure(tills.Put(ctx, first)))
		require.Equal(t, throughJSON(t, sure(tills.Get(ctx, "ada"))), second)
		require.Equal(t, 5, second.Value.Gold)

		_, err := tills.Put(ctx, first)
		require.ErrorIs(t, err, custody.ErrConflict)
		// After a failover, other writes can reach the version of one that was lost.
		first.Version = second.Version
		_, err = tills.Put(ctx, first)
		require.ErrorIs(t, err, custody.ErrConflict)
		require.NoError(t, tills.Delete(ctx, second))
	})
}

func TestSnapshotSurvivesAForm(t *testing.T) {
	onBothEngines(t, func(t *testing.T, db custody.Database) {
		ctx := t.Context()
		tills := sure(custody.NewKind(openShop(t, db, custody.Options{}).Store, "till", custody.KindOptions[till]{}))
		shown := sure(tills.Create(ctx, "ada", till{}))
		form := sure(url.ParseQuery(fmt.Sprintf("version=%d&stamp=%s", shown.Version, shown.Stamp)))
		posted := custody.Record[till]{ID: "ada", Version: sure(strconv.ParseInt(form.Get("version"), 10, 64)), Value: till{7}}

		_, err := tills.Put(ctx, posted)
		require.ErrorIs(t, err, custody.ErrConflict)
		require.ErrorContains(t, err, "no stamp")
		posted.Stamp = form.Get("stamp")
		sure(tills.Put(ctx, posted))
		require.Equal(t, 7, sure(tills.Get(ctx, "ada")).Value.Gold)
	})
}

func TestSnapshotHidesTheHoldersToken(t *testing.T) {
	onBothEngines(t, func(t *testing.T, db custody.Database) {
		s := openShop(t, db, custody.Options{})
		tills := sure(custody.NewKind(s.Store, "till", custody.KindOptions[till]{}))
		held := sure(tills.Get(t.Context(), "owner"))
		token := sure(strconv.ParseUint(strings.Split(s.owner.Lease().String(), ".")[2], 16, 64))
		for _, base := range []int{10, 16, 36} {
			require.NotContains(t, fmt.Sprintf("%#v %s", held, sure(json.Marshal(held))), strconv.FormatUint(token, base))
		}
		_, err := tills.Put(t.Context(), throughJSON(t, held))
		require.ErrorIs(t, err, custody.ErrHeld)
	})
}

func TestLeaseTellsItsKindAndID(t *testing.T) {
	onBothEngines(t, func(t *testing.T, db custody.Database) {
		tills := sure(custody.NewKind(openShop(t, db, custody.Options{}).Store, "till", custody.KindOptions[till]{}))
		const id = "eu/zoë.1"
		sure(tills.Create(t.Context(), id, till{}))
		lease := throughJSON(t, sure(tills.Claim(t.Context(), id)).Lease())
		require.Equal(t, []string{"till", id}, []string{lease.Kind(), lease.ID()})
	})
	require.Empty(t, custody.Lease{}.Kind()+custody.Lease{}.ID())
}

func TestSnapshotFromJSONDoesNotEraseUnknownMembers(t *testing.T) {
	type newItem struct{ Damage, Enchant int }
	type oldItem struct {
		custody.Unknown
		Damage int
	}
	type newHero struct{ Bags map[string][]*newItem }
	type oldHero struct{ Bags map[string][]*oldItem }
	onBothEngines(t, func(t *testing.T, db custody.Database) {
		ctx, store := t.Context(), openShop(t, db, custody.Options{}).Store
		newer := sure(custody.NewKind(store, "hero", custody.KindOptions[newHero]{}))
		older := sure(custody.NewKind(store, "hero", custody.KindOptions[oldHero]{}))
		sure(newer.Create(ctx, "ada", newHero{map[string][]*newItem{"main": {nil, {9, 7}}}}))

		posted := throughJSON(t, sure(older.Get(ctx, "ada")))
		_, err := older.Put(ctx, posted)
		require.ErrorIs(t, err, custody.ErrSchema)

		fresh := sure(older.Get(ctx, "ada"))
		fresh.Version, fresh.Stamp, fresh.Value.Bags["main"][1].Damage = posted.Version, posted.Stamp, 10
		sure(older.Put(ctx, sure(older.Put(ctx, fresh))))
		require.Equal(t, &newItem{10, 7}, sure(newer.Get(ctx, "ada")).Value.Bags["main"][1])

		// With no unknown member, there is nothing to erase.
		sure(older.Put(ctx, throughJSON(t, sure(older.Create(ctx, "bob", oldHero{map[string][]*oldItem{"main": {{Damage: 1}}}})))))
	})
}
