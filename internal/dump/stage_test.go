package dump

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/fault"
)

const (
	header = `{"type":"header","format":1,"encoding":"` + canary + `"}` + "\n"
	alice  = `{"kind":"player","id":"alice","value":{"gold":1}}` + "\n"
	bob    = `{"kind":"player","id":"bob","deleted":true}` + "\n"
	export = header + alice + bob + `{"type":"end","lines":2}`
)

func TestStageNamesTheLineAndTheCause(t *testing.T) {
	record := func(fields string) string { return alice + `{"kind":"k","id":"i",` + fields + "}" }
	for _, c := range [][2]string{
		{"\n \n", "the input is empty"},
		{"[\n" + alice + "]", "line 1: this is not JSON Lines"},
		{alice + "\n" + alice, `line 3: player "alice" is on line 1 too`},
		{alice + `{"id":"i","value":{}}`, `line 2: "kind" is missing`},
		{alice + `{"kind":"$token","id":"i","value":{}}`, "line 2: the kind"},
		{alice + `{"kind":"k","id":"a\u0000","value":{}}`, "line 2: the ID holds a NUL"},
		{alice + `{"kind":"player ","id":"i","value":{}}`, "line 2: the kind \"player \" has spaces"},
		{strings.ReplaceAll(alice+bob, "\n", "\r"), "not CR alone"},
		{alice + `"text"`, "line 2: the JSON must be an object"},
		{record(`"version":2`), `line 2: "value" is missing`},
		{record(`"value":null`), "line 2: a record's value must be a JSON object"},
		{record(`"value":{},"gold":1`), `line 2: the field "gold" is unknown`},
		{record(`"value":{},"mailbox":"m"`), `has no field "mailbox"`},
		{record(`"value":{},"type":"hero"`), `the type "hero" is unknown`},
		{record(`"value":{},"deleted":true`), `has no "value"`},
		{record(`"value":{},"version":"2"`), `"version" must be a whole number`},
		{record(`"value":{},"version":9223372036854775807`), `"version" must be from 1`},
		{record(`"value":{},"schema":-1`), `"schema" is negative`},
		{record(`"value":{},"changed":"today"`), `"changed" must be a time`},
		{record(`"value":{"a":1,"a":2}`), `the name "a" is there twice`},
		{record(`"value":{"a":NaN}`), "line 2: bad JSON at column 35"},
		{record(`"value":{"a":"caf` + "\xe9" + `"}`), "line 2: the text is not UTF-8"},
		{"\uFEFF" + record(`"value":{"a":"caf`+"\xe9"+`"}`), "line 2: the text is not UTF-8"},
		{record(`"value":{"":1}`), "a part's name"},
		{record(`"value":{"a":` + strings.Repeat("[", 65) + strings.Repeat("]", 65) + "}"), "64"},
		{record(`"type":"letter","mailbox":"a/b","letter":"l","value":1`), `"mailbox"`},
		{`{"type":"once","id":"k","request":"abc","value":1}`, "SHA-256"},
		{`{"type":"audit","id":"e","value":{"action":"edit"}}`, "the kind"},
		{alice + strings.Repeat(" ", maxLine), "line 2: it is longer than"},
		{header + alice + export, "line 3: the export that starts on line 1 was cut short"},
		{strings.Replace(export, bob, "", 1), "had 2 lines of data and now has 1"},
		{strings.Replace(export, header, "", 1), "start is missing"},
		{strings.Replace(export, `"format":1`, `"format":3`, 1), "has format 3"},
		{strings.Replace(export, "é", "├⌐", 1), "garbled"},
	} {
		_, err := Stage(t.Context(), strings.NewReader(c[0]))
		assert.ErrorIs(t, err, fault.Invalid, c[1])
		assert.ErrorContains(t, err, c[1])
	}
}

func TestAnExportCutAnywhereIsRefused(t *testing.T) {
	for n := range len(export) {
		_, err := Stage(t.Context(), strings.NewReader(export[:n]))
		assert.ErrorIs(t, err, fault.Invalid, export[:n])
	}
	staged, err := Stage(t.Context(), strings.NewReader(export))
	require.NoError(t, err)
	assert.EqualValues(t, 2, staged.Lines)
	assert.NoError(t, staged.Close())
}
