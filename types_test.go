package custody_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/custodytest"
	"github.com/custody/custody/internal/testing/doctest"
)

func TestTypesPageMatchesItsExamples(t *testing.T) {
	doctest.Same(t, "docs/types.md", "example_field_test.go", "example_union_test.go", "custodyproto/example_test.go", "example_unknown_test.go")
}

type (
	gear  interface{ isGear() }
	axe   struct{ Edge int }
	pouch struct{ Inside []gear }
	charm struct{ Power *int } // an interface holds this one without a box
	coins int
	stray struct{ Type string }

	geared struct {
		Hand gear
		Bag  []gear
	}
)

func (axe) isGear()    {}
func (*pouch) isGear() {}
func (charm) isGear()  {}
func (coins) isGear()  {}
func (stray) isGear()  {}

var gearUnion = custody.Union("Type", map[string]gear{"axe": axe{}, "pouch": &pouch{}, "charm": charm{}, "coins": coins(0)})

func gearedKind(store *custody.Store, types ...custody.Type) (*custody.Kind[geared], error) {
	return custody.NewKind(store, "player", custody.KindOptions[geared]{Types: types})
}

func TestUnionsAreStoredAndCopied(t *testing.T) {
	ctx, store := t.Context(), custodytest.Open(t)
	players := sure(gearedKind(store, gearUnion))
	s := holdNew(t, players, geared{Bag: []gear{&pouch{[]gear{axe{1}, nil, coins(2)}}, charm{new(3)}}})
	edit := func(p *geared) { p.Bag[0].(*pouch).Inside[1] = &pouch{}; *p.Bag[1].(charm).Power++ }
	require.Error(t, s.Update(ctx, func(p *geared) error { edit(p); return assert.AnError }))
	require.NoError(t, change(t, s, edit))
	for want, fn := range map[string]func(*geared){
		"*custody_test.axe is not in the union": func(p *geared) { p.Hand = &axe{} },
		"holds a nil *custody_test.pouch":       func(p *geared) { p.Hand = (*pouch)(nil) },
		"Bag[0]: it shares memory with Hand":    func(p *geared) { p.Hand = p.Bag[0] },
		"contains itself":                       func(p *geared) { p.Bag[0].(*pouch).Inside[0] = p.Bag[0] },
	} {
		require.ErrorContains(t, change(t, s, fn), want)
	}
	require.NoError(t, s.Release(ctx))
	type raw struct{ Hand, Bag json.RawMessage }
	assert.Equal(t, `[{"Type":"pouch","Inside":[{"Type":"axe","Edge":1},{"Type":"pouch","Inside":null},{"Type":"coins","value":2}]},{"Type":"charm","Power":4}]`,
		string(sure(plainKind[raw](store).Get(ctx, "ada")).Value.Bag))
	assert.Equal(t, geared{Bag: []gear{&pouch{[]gear{axe{1}, &pouch{}, coins(2)}}, charm{new(4)}}}, sure(players.Get(ctx, "ada")).Value)

	for data, want := range map[string]string{`{"Type":"wand"}`: `"Type" is "wand"`, `{"Edge":1}`: `lacks the member "Type"`, `{"Type":"axe","Rune":1}`: "custody.Unknown"} {
		sure(plainKind[raw](store).Create(ctx, data, raw{Hand: []byte(data)}))
		_, err := players.Get(ctx, data)
		require.ErrorIs(t, err, custody.ErrSchema)
		require.ErrorContains(t, err, want)
	}
}

func TestMistakesInUnionsAreNamed(t *testing.T) {
	store := custodytest.Open(t)
	for want, types := range map[string][]custody.Type{
		"custody.Union":        nil,
		"Types[0] is nil":      {nil},
		"is nil":               {custody.Union("Type", map[string]gear{"axe": nil})},
		`both "a" and "b"`:     {custody.Union("Type", map[string]gear{"a": axe{}, "b": axe{}})},
		"not an interface":     {custody.Union("Type", map[string]axe{"axe": {}})},
		"at least one variant": {custody.Union[gear]("Type", nil)},
		"also a member":        {custody.Union("Type", map[string]gear{"stray": stray{}})},
		"two different unions": {gearUnion, custody.Union("Type", map[string]gear{"axe": axe{}})},
	} {
		_, err := gearedKind(store, types...)
		require.ErrorIs(t, err, custody.ErrInvalid)
		require.ErrorContains(t, err, want)
	}
}

func TestMailboxesAndOnceTakeTypes(t *testing.T) {
	ctx, store := t.Context(), custodytest.Open(t)
	players := plainKind[struct{}](store)
	sure(players.Create(ctx, "ada", struct{}{}))
	gifts := sure(custody.NewMailbox[gear](players, "gifts", custody.MailboxOptions{Types: []custody.Type{gearUnion}}))
	open := func(types ...custody.Type) (gear, error) {
		return custody.Once(ctx, store, "chest", geared{Hand: coins(1)}, func(ctx context.Context) (gear, error) {
			return gifts.Take(ctx, "ada", sure(gifts.Send(ctx, "ada", axe{2})))
		}, types...)
	}
	_, err := open()
	require.ErrorContains(t, err, "custody.Union")
	assert.Equal(t, axe{2}, sure(open(gearUnion)))
	sure(gearedKind(store, gearUnion))
	assert.Equal(t, axe{2}, sure(open()))
}

func TestTransientFieldsLastAsLongAsTheSession(t *testing.T) {
	type (
		item struct {
			ID    int
			power int `json:"-"`
		}
		player struct {
			Gold   int
			Bag    []item
			Notify func() `json:"-"`
			Path   []int  `json:"-"`
		}
	)
	ctx, store := t.Context(), custodytest.Open(t)
	players := plainKind[player](store)
	s := holdNew(t, players, player{Bag: []item{{1, 5}}, Path: []int{1}})
	view := func() (v player) { orDie(s.View(ctx, func(p *player) { v = *p })); return v }
	assert.Equal(t, player{Bag: []item{{ID: 1}}}, view())

	version := sure(players.Get(ctx, "ada")).Version
	require.NoError(t, change(t, s, func(p *player) { p.Bag[0].power = 7 }))
	require.NoError(t, change(t, s, func(p *player) { p.Path = []int{2} }))
	require.NoError(t, s.Save(ctx))
	assert.Equal(t, version, sure(players.Get(ctx, "ada")).Version)

	require.NoError(t, change(t, s, func(p *player) { p.Gold++ }))
	require.NoError(t, store.Tx(ctx, func(ctx context.Context) error {
		p := sure(s.Edit(ctx))
		p.Bag[0].power++
		require.Error(t, store.Tx(ctx, func(context.Context) error { p.Path = nil; return assert.AnError }))
		return nil
	}))
	assert.Equal(t, player{Gold: 1, Bag: []item{{1, 8}}, Path: []int{2}}, view())
	assert.Equal(t, player{Gold: 1, Bag: []item{{ID: 1}}}, sure(players.Get(ctx, "ada")).Value)
}

func TestEmbeddedPointersComeBack(t *testing.T) {
	type (
		stats struct {
			Level int   `json:",omitzero"`
			Perks []int `json:",omitzero"`
		}
		pet    struct{ *stats }
		player struct {
			*stats
			Pets []pet
		}
	)
	ctx := t.Context()
	players := plainKind[player](custodytest.Open(t))
	want := player{Pets: []pet{{}, {&stats{}}}}
	s := holdNew(t, players, want)
	for _, fn := range []func(*player){
		func(*player) {},
		func(p *player) { p.stats = &stats{} },
		func(p *player) { p.Perks, p.Pets[1].Level = []int{1}, 2 },
		func(p *player) { p.stats = nil },
		func(p *player) { p.stats = &stats{Level: 3} },
	} {
		fn(&want)
		require.NoError(t, errors.Join(change(t, s, fn), s.Save(ctx)))
		assert.Equal(t, want, sure(players.Get(ctx, "ada")).Value)
	}
}

func TestUnknownTravelsBetweenRecordsAndFields(t *testing.T) {
	type (
		newPet struct{ Name, Trick string }
		oldPet struct {
			custody.Unknown
			Name string
		}
		owner[P any] struct{ Pet P }
	)
	ctx, store := t.Context(), custodytest.Open(t)
	sure(plainKind[newPet](store).Create(ctx, "wild", newPet{"Rex", "sit"}))
	pets, owners := plainKind[oldPet](store), plainKind[owner[oldPet]](store)
	wild := sure(pets.Get(ctx, "wild"))
	sure(owners.Create(ctx, "ada", owner[oldPet]{wild.Value}))
	sure(pets.Create(ctx, "freed", sure(owners.Get(ctx, "ada")).Value.Pet))
	wild.Value = oldPet{Name: "Max"}
	sure(pets.Put(ctx, wild))
	assert.Equal(t, newPet{"Rex", "sit"}, sure(plainKind[newPet](store).Get(ctx, "freed")).Value)
	assert.Equal(t, newPet{"Max", "sit"}, sure(plainKind[newPet](store).Get(ctx, "wild")).Value)

	type clash struct {
		custody.Unknown
		Trick int
	}
	_, err := plainKind[owner[clash]](store).Create(ctx, "bob", owner[clash]{clash{Unknown: sure(pets.Get(ctx, "freed")).Value.Unknown}})
	require.ErrorIs(t, err, custody.ErrInvalid)
}
