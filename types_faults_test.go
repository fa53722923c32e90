package custody_test

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/custodytest"
)

func plainKind[T any](store *custody.Store) *custody.Kind[T] {
	return sure(custody.NewKind(store, "player", custody.KindOptions[T]{}))
}

func holdNew[T any](t *testing.T, kind *custody.Kind[T], v T) *custody.Session[T] {
	sure(kind.Create(t.Context(), "ada", v))
	return sure(kind.Claim(t.Context(), "ada"))
}

func change[T any](t *testing.T, s *custody.Session[T], fn func(*T)) error {
	return s.Update(t.Context(), func(v *T) error { fn(v); return nil })
}

// boxed is the wrapper that a game writes to store an interface by hand.
type boxed struct{ item any }

type plainSword struct{ Dmg int }

var boxedCalls atomic.Int64

func (b boxed) MarshalJSON() ([]byte, error) { boxedCalls.Add(1); return json.Marshal(b.item) }
func (b *boxed) UnmarshalJSON(data []byte) error {
	b.item = new(plainSword)
	return json.Unmarshal(data, b.item)
}

func TestOldServerRefusesWhatItsUnmarshalerWouldErase(t *testing.T) {
	store := custodytest.Open(t)
	type newer struct{ Bag []struct{ Dmg, Enchant int } }
	sure(plainKind[newer](store).Create(t.Context(), "ada", newer{[]struct{ Dmg, Enchant int }{{9, 7}}}))
	_, err := plainKind[struct{ Bag []boxed }](store).Claim(t.Context(), "ada")
	require.ErrorIs(t, err, custody.ErrSchema)
	require.ErrorContains(t, err, "Bag[0].Enchant")
}

func TestUpdateMarshalsNoItemThatItLeavesAlone(t *testing.T) {
	type player struct {
		X   int
		Bag []boxed
	}
	var v player
	for i := range 100 {
		v.Bag = append(v.Bag, boxed{&plainSword{i}})
	}
	s := holdNew(t, plainKind[player](custodytest.Open(t)), v)
	before := boxedCalls.Load()
	require.NoError(t, change(t, s, func(p *player) { p.X++ }))
	assert.Zero(t, boxedCalls.Load()-before)
}

func TestPartInAnotherCaseIsRefusedOrTaken(t *testing.T) {
	ctx, store := t.Context(), custodytest.Open(t)
	type imported struct {
		Gold  int `json:"gold"`
		MaxHP int `json:"max_hp"`
	}
	sure(plainKind[imported](store).Create(ctx, "ada", imported{100, 5}))
	_, err := plainKind[struct{ Gold int }](store).Get(ctx, "ada")
	require.ErrorIs(t, err, custody.ErrSchema)
	require.ErrorContains(t, err, `gold: the type has no field for this member, but has "Gold"`)
	_, err = plainKind[struct{ MaxHP int }](store).Claim(ctx, "ada")
	require.ErrorIs(t, err, custody.ErrSchema)

	type lenient struct {
		Gold int `json:",case:ignore"`
	}
	s := sure(plainKind[lenient](store).Claim(ctx, "ada"))
	require.NoError(t, change(t, s, func(p *lenient) { p.Gold += 10 }))
	require.NoError(t, s.Release(ctx))
	assert.Equal(t, 110, sure(plainKind[lenient](store).Get(ctx, "ada")).Value.Gold)
	_, err = plainKind[imported](store).Get(ctx, "ada")
	require.ErrorIs(t, err, custody.ErrSchema, "the old spelling is gone")
}

func TestOneThingInTwoPlacesIsRefused(t *testing.T) {
	type (
		item struct {
			Wear int
			Tags []string
		}
		player struct {
			Bag         []*item
			Hand        *item
			Worn        item
			Bank, Bar   []item
			Slots       map[string]*item
			Ores, Herbs map[string]int
			Boxes       []boxed
			Min, Max    *int
			A, B        *struct{}
		}
	)
	store := custodytest.Open(t)
	players := plainKind[player](store)
	s := holdNew(t, players, player{
		Bag: []*item{{}, {Wear: 1}}, Hand: &item{}, Bank: []item{{Tags: []string{"a"}}, {}}, Ores: map[string]int{}, Boxes: []boxed{{&plainSword{}}},
	})
	for want, fn := range map[string]func(*player){
		"Hand: it shares memory with Bag[1]":           func(p *player) { p.Hand = p.Bag[1] },
		"Hand: it shares memory with Bag[0]":           func(p *player) { p.Hand = p.Bag[0] }, // equal to what it replaces
		"Bag[2]: it shares memory with Bag[0]":         func(p *player) { p.Bag = append(p.Bag, p.Bag[0]) },
		"Bank: it shares memory with Hand":             func(p *player) { p.Hand = &p.Bank[1] },
		"Hand: it shares memory with the value itself": func(p *player) { p.Hand = &p.Worn },
		"Bar: it shares memory with Bank":              func(p *player) { p.Bar = p.Bank[1:] },
		`Slots["left"]: it shares memory with Hand`:    func(p *player) { p.Slots = map[string]*item{"left": p.Hand} },
		"Herbs: it shares memory with Ores":            func(p *player) { p.Herbs = p.Ores },
		"Boxes[1]: it shares memory with Boxes[0]":     func(p *player) { p.Boxes = append(p.Boxes, p.Boxes[0]) },
	} {
		err := change(t, s, fn)
		assert.ErrorIs(t, err, custody.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
	require.NoError(t, change(t, s, func(p *player) {
		p.Hand, p.Bag = p.Bag[0], p.Bag[1:]
		p.Bank = append(p.Bank, p.Bank[0])
		p.Bar = p.Bank[:0]
		p.Min, p.A = new(1), new(struct{})
		p.Max, p.B = p.Min, p.A
	}))

	twice := new(item)
	_, err := players.Create(t.Context(), "bob", player{Bag: []*item{twice}, Hand: twice})
	require.ErrorIs(t, err, custody.ErrInvalid)
	parcels := sure(custody.NewMailbox[[]*item](players, "parcels"))
	require.ErrorIs(t, store.Tx(t.Context(), func(ctx context.Context) error {
		_, err := parcels.Send(ctx, "ada", []*item{twice, twice})
		return err
	}), custody.ErrInvalid)
}

func TestRedeliveryAfterADeployIsARepeat(t *testing.T) {
	store := custodytest.Open(t)
	deliver := func(request any, result string) (string, error) {
		return custody.Once(t.Context(), store, "order", request, func(context.Context) (string, error) { return result, nil })
	}
	sure(deliver(struct{ SKU, Buyer string }{"gems", "ada"}, "first"))
	type later struct{ Buyer, Coupon, SKU string }
	result, err := deliver(later{Buyer: "ada", SKU: "gems"}, "second")
	require.NoError(t, err)
	assert.Equal(t, "first", result)
	_, err = deliver(later{"ada", "half", "gems"}, "third")
	require.ErrorIs(t, err, custody.ErrKeyReused)
}
