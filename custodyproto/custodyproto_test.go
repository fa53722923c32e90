package custodyproto_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/custody/custody"
	"github.com/custody/custody/custodyproto"
	"github.com/custody/custody/custodytest"
	"github.com/custody/custody/internal/testing/gamepb"
)

func kindOf[T any](t testing.TB, store *custody.Store, types ...custody.Type) *custody.Kind[T] {
	kind, err := custody.NewKind(store, "player", custody.KindOptions[T]{Types: types})
	require.NoError(t, err)
	return kind
}

func claimNew[T any](t testing.TB, kind *custody.Kind[T], v T) *custody.Session[T] {
	_, err := kind.Create(t.Context(), "ada", v)
	require.NoError(t, err)
	s, err := kind.Claim(t.Context(), "ada")
	require.NoError(t, err)
	return s
}

func stored[T any](t *testing.T, kind *custody.Kind[T]) T {
	r, err := kind.Get(t.Context(), "ada")
	require.NoError(t, err)
	return r.Value
}

func assertSame(t *testing.T, want, got proto.Message) {
	t.Helper()
	assert.True(t, proto.Equal(want, got), "want %v\ngot %v", want, got)
}

type hero struct {
	Player *gamepb.Player
	Vault  *gamepb.Vault
}

func vault(coins int32, items ...*gamepb.Item) *gamepb.Vault {
	return gamepb.Vault_builder{CoinCount: coins, Items: items}.Build()
}

func TestMessagesAreFieldsLettersAndOnceValues(t *testing.T) {
	ctx, store := t.Context(), custodytest.Open(t)
	heroes := kindOf[hero](t, store, custodyproto.Messages())
	gifts, err := custody.NewMailbox[*gamepb.Item](heroes, "gifts")
	require.NoError(t, err)
	now := timestamppb.Now()
	s := claimNew(t, heroes, hero{&gamepb.Player{Bag: []*gamepb.Item{{Id: 1}}, Seen: now, Joined: now}, vault(1, &gamepb.Item{})})

	require.Error(t, s.Update(ctx, func(h *hero) error {
		h.Player.Bag[0].Id, h.Vault.GetItems()[0].Id = 9, 9
		return assert.AnError
	}))
	require.NoError(t, s.Update(ctx, func(h *hero) error {
		h.Player.Bag[0].Count++
		h.Vault.GetItems()[0].Count++
		return nil
	}))
	require.NoError(t, s.Save(ctx))
	assertSame(t, &gamepb.Player{Bag: []*gamepb.Item{{Id: 1, Count: 1}}, Seen: now, Joined: now}, stored(t, heroes).Player)
	assertSame(t, vault(1, &gamepb.Item{Count: 1}), stored(t, heroes).Vault)

	buy := func(request *gamepb.Item) (*gamepb.Item, error) {
		return custody.Once(ctx, store, "order", request, func(ctx context.Context) (*gamepb.Item, error) {
			_, err := gifts.Send(ctx, "ada", request)
			return request, err
		})
	}
	for range 2 {
		bought, err := buy(&gamepb.Item{Id: 7})
		require.NoError(t, err)
		assertSame(t, &gamepb.Item{Id: 7}, bought)
	}
	_, err = buy(&gamepb.Item{Id: 8})
	require.ErrorIs(t, err, custody.ErrKeyReused)
	letters := 0
	for letter, err := range gifts.List(ctx, "ada") {
		require.NoError(t, err)
		assertSame(t, &gamepb.Item{Id: 7}, letter.Value)
		letters++
	}
	assert.Equal(t, 1, letters)
}

func TestMessageIsAWholeRecord(t *testing.T) {
	ctx, store := t.Context(), custodytest.Open(t)
	type newer struct {
		Gold  json.RawMessage `json:"gold"`
		Name  string          `json:"display_name"`
		Title string          `json:"title"`
	}
	_, err := kindOf[newer](t, store).Create(ctx, "ada", newer{[]byte("5"), "Ada", "Countess"})
	require.NoError(t, err)

	players := kindOf[*gamepb.Player](t, store, custodyproto.Messages())
	s, err := players.Claim(ctx, "ada")
	require.NoError(t, err)
	want := &gamepb.Player{DisplayName: "Ada", Gold: 5}
	for _, change := range []func(*gamepb.Player){
		func(p *gamepb.Player) { p.Gold++; p.Place = &gamepb.Player_Zone{} },
		func(p *gamepb.Player) { p.Gold, p.Place = 0, &gamepb.Player_Mount{Mount: &gamepb.Item{Id: 3}} },
		func(p *gamepb.Player) { p.GetMount().Id++; p.Gold = 2 },
	} {
		change(want)
		require.NoError(t, s.Update(ctx, func(p **gamepb.Player) error { change(*p); return nil }))
		require.NoError(t, s.Save(ctx))
		assertSame(t, want, stored(t, players))
	}
	require.ErrorIs(t, s.Update(ctx, func(p **gamepb.Player) error { *p = nil; return nil }), custody.ErrInvalid)
	byValue, err := kindOf[gamepb.Player](t, store, custodyproto.Messages()).Get(ctx, "ada")
	require.NoError(t, err)
	assertSame(t, want, &byValue.Value)
	type title struct {
		Title string `json:"title"`
	}
	assert.Equal(t, "Countess", stored(t, kindOf[title](t, store)).Title)
}

func TestOpaqueMessageIsAWholeRecord(t *testing.T) {
	vaults := kindOf[*gamepb.Vault](t, custodytest.Open(t), custodyproto.Messages())
	s := claimNew(t, vaults, vault(3, &gamepb.Item{Id: 1}))
	require.NoError(t, s.Update(t.Context(), func(v **gamepb.Vault) error {
		(*v).SetCoinCount(0)
		(*v).GetItems()[0].Id++
		return nil
	}))
	require.NoError(t, s.Save(t.Context()))
	assertSame(t, vault(0, &gamepb.Item{Id: 2}), stored(t, vaults))
}

func TestWhatWouldBeLostIsRefused(t *testing.T) {
	ctx, store := t.Context(), custodytest.Open(t)
	_, err := custody.NewKind(store, "player", custody.KindOptions[hero]{})
	require.ErrorContains(t, err, "custodyproto.Messages()")

	fromWire := func() *gamepb.Item {
		item := new(gamepb.Item)
		require.NoError(t, proto.Unmarshal([]byte{99<<3&0x7f | 0x80, 99 >> 4, 1}, item))
		return item
	}
	packed, err := anypb.New(fromWire())
	require.NoError(t, err)
	heroes := kindOf[hero](t, store, custodyproto.Messages())
	s := claimNew(t, heroes, hero{&gamepb.Player{Bag: []*gamepb.Item{{}}}, vault(0)})
	for _, c := range []struct {
		want   string
		change func(*hero)
	}{
		{"unknown fields", func(h *hero) { h.Player.Bag[0] = fromWire() }},
		{"unknown fields", func(h *hero) { h.Player.Extra = packed }},
		{"unknown fields", func(h *hero) { h.Vault = vault(0, fromWire()) }},
		{"64 levels", func(h *hero) { h.Player.Squire = h.Player }},
		{"64 levels", func(h *hero) { h.Vault.SetInner(h.Vault) }},
		{"UTF-8", func(h *hero) { h.Player.DisplayName = "\xff" }},
		{"Player.Hand: it shares memory with Player.Bag[0]", func(h *hero) { h.Player.Hand = h.Player.Bag[0] }},
	} {
		err := s.Update(ctx, func(h *hero) error { c.change(h); return nil })
		require.ErrorIs(t, err, custody.ErrInvalid)
		require.ErrorContains(t, err, c.want)
	}
	_, err = kindOf[*gamepb.Item](t, store, custodyproto.Messages()).Create(ctx, "item", fromWire())
	require.ErrorContains(t, err, "unknown fields")

	type newer struct{ Player json.RawMessage }
	for id, data := range map[string]string{"field": `{"bag":[{"enchant":7}]}`, "enum": `{"rank":"RANK_KING"}`} {
		_, err = kindOf[newer](t, store).Create(ctx, id, newer{[]byte(data)})
		require.NoError(t, err)
		_, err = heroes.Claim(ctx, id)
		require.ErrorIs(t, err, custody.ErrSchema)
	}
}

// sure ends an example at its first unexpected error. A game would handle it.
func sure[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}
