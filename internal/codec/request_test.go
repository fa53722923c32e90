package codec

import (
	"crypto/sha256"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func request(t *testing.T, v any, types ...Type) Request {
	t.Helper()
	r, err := NewRequest(v, types...)
	if text, raw := v.(string); raw {
		r, err = ParseRequest([]byte(text))
	}
	require.NoError(t, err)
	return r
}

type (
	order struct {
		SKU   string
		Count int64
	}
	laterOrder struct {
		Gift   bool
		Count  int64
		Coupon uuid
		SKU    string
		At     time.Time
		To     struct{ Name string }
		Tags   []string
	}
)

func TestRepeatsMatchAcrossBuildsAndLanguages(t *testing.T) {
	same := []any{
		order{"é", 100}, &laterOrder{SKU: "é", Count: 100}, map[string]any{"SKU": "é", "Count": 100.0, "Note": nil},
		` {"Count": 1e2, "SKU": "\u00e9", "To": {"Name": ""}, "Off": -0.0}`,
	}
	different := []any{
		order{"é", 101}, order{"é", 1 << 60}, order{"é", 1<<60 + 1}, laterOrder{SKU: "é", Count: 100, Gift: true},
		`{"SKU":"é","Count":"100"}`, `{"SKU":"é","Count":100,"Tags":[""]}`, `[0,1]`, `[1,0]`, `[1]`, `0`, `null`, `{}`, `1e-7`, `1e7`,
	}
	for i, a := range append(same, different...) {
		for j, b := range append(same, different...) {
			assert.Equal(t, i == j || max(i, j) < len(same), request(t, a).Matches(request(t, b).Digest()), "%v and %v", a, b)
		}
	}
	spelledOut := request(t, `{"SKU":"é","Count":100,"Coupon":"00000000"}`)
	assert.True(t, spelledOut.Matches(request(t, same[1]).Digest()))
	assert.False(t, request(t, box[loot]{blade{}}, lootUnion).Matches(request(t, box[loot]{tree{}}, lootUnion).Digest()))
	_, err := ParseRequest([]byte(`{"a":1,"a":1}`))
	requireFault(t, err, "a", "twice")
}

func TestRequestsOfFormat1StillMatch(t *testing.T) {
	format1 := func(text string) []byte { return fmt.Appendf(nil, `"%x"`, sha256.Sum256([]byte(text))) }
	stored := format1(`{"SKU":"a","Count":0}`)
	type extended struct {
		order
		Gift bool
	}
	for _, v := range []any{order{SKU: "a"}, extended{order: order{SKU: "a"}}, `{"SKU": "a", "Count": 0}`} {
		assert.True(t, request(t, v).Matches(stored), "%v", v)
	}
	assert.False(t, request(t, extended{order{SKU: "a"}, true}).Matches(stored))
	assert.True(t, request(t, `["\u00e9", 1.0]`).Matches(format1(`["\u00e9",1.0]`)))
	assert.True(t, request(t, box[loot]{coin(1)}, lootUnion).Matches(format1(`{"V":1}`)))
}
