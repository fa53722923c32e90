package admin

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/catalog/conform"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

func TestMisfits(t *testing.T) {
	for _, c := range []struct{ before, after, want string }{
		{`1`, `2147483647`, ""},
		{`-1`, `-5`, ""},
		{`1.5`, `-3`, ""},
		{`true`, `false`, ""},
		{`5000000000`, `9223372036854775807`, ""},
		{`[1,2]`, `[]`, ""},
		{`[1,"a",null]`, `[null,"b",2,3]`, ""},
		{`[{"id":1,"gem":"a"},{"id":2}]`, `[{"id":3},{"gem":"b","id":4},{"id":5}]`, ""},
		{`[{"in":[]},{"in":[1]}]`, `[{"in":[2]},{"in":[]}]`, ""},
		{`1`, `1.0`, `"p" was a whole number and would have a fraction or an exponent`},
		{`1`, `1e3`, `"p" was a whole number and would have a fraction or an exponent`},
		{`1`, `2147483648`, `"p" would no longer fit a 32-bit integer`},
		{`5000000000`, `9223372036854775808`, `"p" would no longer fit a 64-bit integer`},
		{`18446744073709551615`, `18446744073709551616`, `"p" would no longer fit an unsigned 64-bit integer`},
		{`1e300`, `1e999`, `"p" would no longer fit a 64-bit float`},
		{`1`, `-1`, `"p" would be negative, and the game's type may be unsigned`},
		{`1`, `"1"`, `"p" was a number and would be a string`},
		{`null`, `{"a":1}`, `"p" was null and would be an object`},
		{`"2030-01-31T18:00:00Z"`, `"tomorrow"`, `"p" was a time and would not be one`},
		{`{"a":{"b":1}}`, `{"a":{"c":1}}`, `"p.a.c" would be added; "p.a.b" would be dropped`},
		{`[{"n":1}]`, `[{"n":1},{"n":0.5},{}]`, `"p.1.n" was a whole number and would have a fraction or an exponent; "p.2.n" would be dropped`},
		{`[]`, `["sword"]`, `"p.0" is added to an empty list, so nothing shows what type it needs`},
	} {
		got, err := mismatches([]byte(`{"p":`+c.before+`}`), []byte(`{"p":`+c.after+`}`))
		require.NoError(t, err)
		assert.Equal(t, c.want, strings.Join(got, "; "), "%s to %s", c.before, c.after)
	}
}

func TestPlanAgainstWhatWasRead(t *testing.T) {
	split := func(object string) []record.Part {
		parts, err := Split([]byte(object))
		require.NoError(t, err)
		return parts
	}
	rec := func(schema int32, object string) record.Record {
		return record.Record{Key: "player/a", Head: record.Head{Schema: schema}, Parts: split(object)}
	}
	read, err := newStamp(rec(0, `{"a":1,"b":9007199254740993}`)).parse("player/a")
	require.NoError(t, err)
	for _, c := range []struct {
		now    record.Record
		wanted string
		writes string // "" for a conflict
	}{
		{rec(0, `{"a":1,"b":5,"c":1}`), `{"a":2,"b":9007199254740993}`, `{"a":2}`},
		{rec(0, `{"a":1}`), `{"a":2,"b":9007199254740993}`, `{"a":2}`},
		{rec(0, `{"a":1,"b":9007199254740993}`), `{"a":1,"b":9007199254740992}`, `{"b":9007199254740992}`},
		{rec(1, `{"a":1,"b":9007199254740993}`), `{"a":2,"b":9007199254740993}`, ""},
		{rec(0, `{"a":1,"b":9007199254740992}`), `{"a":1}`, ""},
		{rec(0, `{"a":1}`), `{"a":1,"b":3}`, ""},
		{rec(0, `{"a":1,"b":9007199254740993,"c":1}`), `{"a":1,"b":9007199254740993,"c":2}`, ""},
	} {
		_, writes, err := Edit{Parts: split(c.wanted), Whole: true}.plan(read, c.now, new(conform.Rules))
		if c.writes == "" {
			assert.ErrorIs(t, err, fault.Conflict, c.wanted)
			continue
		}
		require.NoError(t, err)
		assert.Len(t, writes, 1)
		assert.Equal(t, c.writes, string(Join(writes)))
	}
}
