package custodyproto_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/custody/custody"
	"github.com/custody/custody/custodyproto"
	"github.com/custody/custody/custodytest"
	"github.com/custody/custody/internal/testing/gamepb"
)

func TestIndexOverMessages(t *testing.T) {
	type run struct {
		By   *gamepb.Player
		Took *durationpb.Duration
	}
	kind := kindOf[run](t, custodytest.Open(t), custodyproto.Messages())
	for id, took := range map[string]time.Duration{"a": 9500 * time.Millisecond, "b": 10 * time.Second, "c": 10 * time.Minute} {
		_, err := kind.Create(t.Context(), id, run{&gamepb.Player{DisplayName: id, Rank: gamepb.Rank_RANK_KNIGHT}, durationpb.New(took)})
		require.NoError(t, err)
	}
	find := func(name, path string, q custody.Query) (ids []string, err error) {
		index, err := custody.NewIndex(t.Context(), kind, name, custody.IndexOptions{Paths: []string{path}})
		if err != nil {
			return nil, err
		}
		for e, err := range index.Entries(t.Context(), q) {
			if err != nil {
				return nil, err
			}
			ids = append(ids, e.ID)
		}
		return ids, nil
	}
	finds := func(name, path string, q custody.Query, want ...string) {
		ids, err := find(name, path, q)
		assert.NoError(t, err)
		assert.Equal(t, want, ids, path)
	}

	finds("took", "$.Took", custody.Query{}, "a", "b", "c")
	finds("took", "$.Took", custody.Query{From: 9600 * time.Millisecond, To: time.Minute}, "b")

	finds("name", "$.By.displayName", custody.Query{}, "a", "b", "c")
	_, err := find("unstored", "$.By.display_name", custody.Query{})
	assert.ErrorIs(t, err, custody.ErrInvalid)
	assert.ErrorContains(t, err, "displayName")

	finds("rank", "$.By.rank", custody.Query{Equal: []any{gamepb.Rank_RANK_KNIGHT.String()}}, "a", "b", "c")
	_, err = find("rank", "$.By.rank", custody.Query{Equal: []any{gamepb.Rank_RANK_KNIGHT}})
	assert.ErrorContains(t, err, "needs text")
}
