package conform

import (
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/catalog"
	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/record"
)

func TestFieldUnderItsAliasIsRefused(t *testing.T) {
	schema, err := json.Marshal(&codec.Schema{
		Properties: map[string]*codec.Schema{"By": {Ref: "#/$defs/Player"}},
		Definitions: map[string]*codec.Schema{"Player": {Additional: new(false), Properties: map[string]*codec.Schema{
			"displayName": codec.Nullable("string"), "display_name": {Type: []string{"string"}, Alias: true},
		}}},
	})
	require.NoError(t, err)
	v, err := compile(catalog.Type{JSONSchema: schema})
	require.NoError(t, err)
	rules := Rules{Entry: new(catalog.Entry), bySchema: map[int32][]rule{0: {{v, true}}}}
	check := func(data string) error {
		return Refusal(rules.Misfits(Value{Parts: []record.Part{{Name: "By", Data: []byte(data)}}}))
	}
	assert.NoError(t, check(`{"displayName":"ada"}`))
	assert.ErrorContains(t, check(`{"display_name":"ada"}`), `the field is spelled "displayName"`)
}
