package custodyproto_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/custodyproto"
	"github.com/custody/custody/custodytest"
	"github.com/custody/custody/internal/testing/gamepb"
)

func setField[T, F any](t *testing.T, kind *custody.Kind[T], s *custody.Session[T], of func(*T) *F, v F) {
	field, err := custody.NewField(kind, of)
	require.NoError(t, err)
	require.NoError(t, field.Update(t.Context(), s, func(f *F) error { *f = v; return nil }))
}

func TestFieldOfARecordThatIsAMessage(t *testing.T) {
	type player = *gamepb.Player
	kind := kindOf[player](t, custodytest.Open(t), custodyproto.Messages())
	s, err := kind.ClaimOrCreate(t.Context(), "ada", &gamepb.Player{DisplayName: "Ada", Gold: 5})
	require.NoError(t, err)
	sword := &gamepb.Item{Id: 7}
	setField(t, kind, s, func(p *player) *[]float32 { return &(*p).Position }, []float32{1, 2})
	setField(t, kind, s, func(p *player) **gamepb.Item { return &(*p).Hand }, sword)
	setField(t, kind, s, func(p *player) *uint64 { return &(*p).Gold }, 0)
	sword.Id = 8

	want := &gamepb.Player{DisplayName: "Ada", Position: []float32{1, 2}, Hand: &gamepb.Item{Id: 7}}
	require.NoError(t, s.View(t.Context(), func(p *player) { assertSame(t, want, *p) }))
	require.NoError(t, s.Save(t.Context()))
	assertSame(t, want, stored(t, kind))

	_, err = custody.NewField(kind, func(p *player) *gamepb.Item { return (*p).GetHand() })
	assert.ErrorIs(t, err, custody.ErrInvalid)
}

func TestClaimOrCreateOfAnEmptyMessage(t *testing.T) {
	kind := kindOf[*gamepb.Player](t, custodytest.Open(t), custodyproto.Messages())
	_, err := kind.ClaimOrCreate(t.Context(), "ada", nil)
	assert.ErrorIs(t, err, custody.ErrInvalid)
	_, err = kind.ClaimOrCreate(t.Context(), "ada", &gamepb.Player{})
	require.NoError(t, err)
	assertSame(t, &gamepb.Player{}, stored(t, kind))
}
