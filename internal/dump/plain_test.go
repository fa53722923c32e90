package dump

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/custody/custody/internal/catalog"
	"github.com/custody/custody/internal/codec"
	"github.com/custody/custody/internal/dump/source"
	"github.com/custody/custody/internal/fault"
)

type member struct {
	Name     string
	Gold     int64
	Ratio    float64
	VIP      bool
	LastSeen time.Time
	Steam    uint64 `json:",string"`
	Purse    struct{ Cash int }
	Bag      []struct{ Got time.Time }
}

type option func(*Plain)

func typed(p *Plain) {
	values, err := codec.NewValue[member]()
	if err != nil {
		panic(err)
	}
	p.declared = newDeclared(catalog.Type{JSONSchema: values.JSONSchema()}.Shape())
}

func decimal(mark string) option { return func(p *Plain) { p.Decimal = mark } }
func dates(order string) option  { return func(p *Plain) { p.Dates = order } }
func byID(field string) option   { return func(p *Plain) { p.ID = field } }
func from(name string) option    { return func(p *Plain) { p.From = name } }
func asText(name string) option  { return func(p *Plain) { p.Text = []string{name} } }
func inParts(p *Plain)           { p.Part, p.Value = "key", "value" }

// staged returns each record as its ID and its value, after any notes.
func staged(t *testing.T, read func(source.Reader) error, options ...option) (string, error) {
	var lines []string
	p := &Plain{Kind: "player", Reader: source.Reader{ID: "id", Note: func(note string) { lines = append(lines, note) }}}
	for _, o := range options {
		o(p)
	}
	s, err := p.Stage(t.Context(), read)
	if err != nil {
		return "", err
	}
	defer s.Close()
	records, err := s.First(t.Context(), 10)
	for _, r := range records {
		lines = append(lines, r.ID+" "+string(r.Value))
	}
	return strings.Join(lines, "\n"), err
}

func piped(text string) func(source.Reader) error {
	return func(r source.Reader) error { return r.Read("-", strings.NewReader(text)) }
}

type plainCase struct {
	input, want string
	options     []option
}

func gives(input, want string, options ...option) plainCase { return plainCase{input, want, options} }

const table = "CREATE TABLE `p` (`id` varchar(9) COMMENT 'a;b', `n` decimal(9,3), `m` text, KEY `k` (`id`, `n`));\n"

func TestPlainValues(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	for _, c := range []plainCase{
		gives("id,n\n007,1\n8,123456789012345678901234567890", `007 {"id":"007","n":1}`+"\n"+`8 {"id":"8","n":123456789012345678901234567890}`),
		gives("id,n,b,j\na,1.10,TRUE,\"[1]\"\nb,,False,NULL", `a {"b":true,"id":"a","j":[1],"n":1.10}`+"\n"+`b {"b":false,"id":"b"}`),
		gives("id,n\na,1\nb,n/a", `The column "n" is text, its numbers and JSON too, because line 3 has "n/a".`+"\n"+`a {"id":"a","n":"1"}`+"\n"+`b {"id":"b","n":"n/a"}`),
		gives("id,n\na,1.234\nb,0.5", `a {"id":"a","n":1.234}`+"\n"+`b {"id":"b","n":0.5}`),
		gives("id;n\na;1.234\nb;\u22121\u00a0000,50", `a {"id":"a","n":1234}`+"\n"+`b {"id":"b","n":-1000.50}`, decimal("comma")),
		gives("id,n\na,\"1,234\"", `a {"id":"a","n":1234}`, decimal("point")),
		gives("id,n\na,1.234", `a {"id":"a","n":"1.234"}`, asText("n")),
		gives("id,name, x\n1.5, Al ,\"a\nb\"", `1.5 {"id":"1.5","name":" Al ","x":"a\nb"}`, asText("id")),
		gives("id,name,GOLD,vip,last seen,steam,purse\na,007,12.0,1,2024-01-31 18:00:00+0100,76561198012345678,\"{\"\"cash\"\":5}\"",
			`a {"Gold":12,"LastSeen":"2024-01-31T18:00:00+01:00","Name":"007","Purse":{"Cash":5},"Steam":"76561198012345678","VIP":true}`, typed),
		gives("id,name,gold,last_seen\na,,,", `a {"Name":""}`, typed),
		gives("id,last_seen\na,01/02/2024", `a {"LastSeen":"2024-02-01T00:00:00Z"}`, typed, dates("day-first")),
		gives("id,last_seen\na,7/2/2024 6:30 PM", `a {"LastSeen":"2024-07-02T18:30:00+02:00"}`, typed, dates("month-first"), func(p *Plain) { p.Zone = berlin }),

		gives(`{"id":76561198012345678,"n":1E+2}`, `76561198012345678 {"id":76561198012345678,"n":1E+2}`),
		gives(`{"n":[{"a":{"id":"x"}}],"players":[{"a":{"id":"007"}}]}`, `007 {"a":{"id":"007"}}`, byID("a.id"), from("players")),
		gives(`{"id":"a","gold":"7","purse":[],"bag":"[{\"got\":\"2024-01-31 18:00:00.5 -0330\"}]"}`,
			`a {"Bag":[{"Got":"2024-01-31T18:00:00.5-03:30"}],"Gold":7,"Purse":{}}`, typed),
		gives(`{"id":{"$oid":"ab"},"n":[{"$numberLong":"9007199254740993"},{"$numberDecimal":"0.10"}],"t":{"$date":{"$numberLong":"-1500"}},"u":{"$binary":{"base64":"AAECAwQFBgcICQoLDA0ODw==","subType":"04"}}}`,
			`ab {"id":"ab","n":[9007199254740993,0.10],"t":"1969-12-31T23:59:58.5Z","u":"00010203-0405-0607-0809-0a0b0c0d0e0f"}`),
		gives(`{"id":"a","n":1,"x":2}`, `a {"all":{"id":"a","n":1}}`, func(p *Plain) { p.Nest, p.Omit = "all", []string{"x"} }),
		gives(`[{"id":"a","key":"k","value":"{\"n\":1}"},{"id":"b","key":"k","value":{}},{"id":"a","key":"l","value":[2]}]`,
			`a {"k":{"n":1},"l":[2]}`+"\n"+`b {"k":{}}`, inParts),

		gives("-- a dump\n/*!40101 SET x='*' */;\n"+table+"INSERT INTO `p` VALUES ('1',1.234,'{\\\"a\\\":\\\"\\\\n\\\"}'),('it''s;',-2,NULL);\n"+
			"DELIMITER $$\nCREATE TRIGGER t BEGIN SET x=1; INSERT INTO `p` VALUES (a); END$$\nDELIMITER ;\n",
			`1 {"id":"1","m":{"a":"\n"},"n":1.234}`+"\n"+`it's; {"id":"it's;","m":null,"n":-2}`),
		gives("INSERT INTO `o` VALUES (1);\nREPLACE INTO `db`.`p` (`id`, `vip`, `gold`) VALUES\n('a', b'1', 007);", `a {"Gold":7,"VIP":true}`, typed, from("p")),
	} {
		got, err := staged(t, piped(c.input), c.options...)
		assert.NoError(t, err, c.input)
		assert.Equal(t, c.want, got, c.input)
	}
}

func TestPlainFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "id,name,n\na,Zoë,1\nb,Bo,2\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))
	require.NoError(t, err)
	const want = `a {"id":"a","n":1,"name":"Zoë"}` + "\n" + `b {"id":"b","n":2,"name":"Bo"}`
	for _, text := range []string{
		clean, wide, "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"),
		strings.ReplaceAll(clean, ",", ";"), strings.ReplaceAll(clean, ",", ", "), strings.ReplaceAll(clean, "\n", ",\n,,,\n  \n"),
		"sep=,\nOur 5\" players\n\n" + clean, "id,name,n\na,Zoë,1\nid,name,n\n b ,Bo, 2",
		`{"id":"a","name":"Zoë","n":1}` + "\r" + `{"id":"b","name":"Bo","n":2}`,
		"[\n{\n\"id\": \"a\",\n\"name\": \"Zoë\", \"n\": 1},\n" + `{"id":"b","name":"Bo","n":2}]`,
	} {
		got, err := staged(t, piped(text))
		assert.NoError(t, err, text)
		assert.Equal(t, want, strings.TrimPrefix(got, "The columns are named on line 4, so the lines above it were left out.\n"), text)
	}
	got, err := staged(t, piped(strings.Replace(clean, "ë", "\xeb", 1)), func(p *Plain) { p.Encoding = charmap.Windows1252 })
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestPlainRefusalsNameTheLineTheValueAndTheFix(t *testing.T) {
	var wide strings.Builder
	for i := range 300 {
		fmt.Fprintf(&wide, `"k%d":1,`, i)
	}
	for _, c := range []plainCase{
		gives("id,n\na,5\nb,1.234", `line 3: in "n", "1.234" can be read in two ways.*--decimal point`),
		gives("id,ratio\na,1.234", `line 2: .*"1.234".*--decimal`, typed),
		gives("id,n\na,555 123 456", `line 2: .*"555 123 456".*--text "n"`),
		gives("id;n\na;12,5", `line 2: .*"12,5".*--decimal`),
		gives("id;n\na;12.5", `line 2: .*"12.5" is not a number with a decimal comma`, decimal("comma")),
		gives("id,gold\na,1.5", `line 2: .*"1.5" is not a whole number`, typed),
		gives("id,gold\na,7.65612E+16", `line 2: .*"7.65612E\+16" may have lost digits`, typed),
		gives(`{"id":"a","gold":"1.000"}`, `line 1: .*"1.000".*--decimal`, typed),
		gives("id,n\n7.65612E+16,1", `line 2: the ID "7.65612E\+16" may have lost digits.*formatted as text`),
		gives(`{"id":7.65612e+16}`, `line 1: the ID "7.65612e\+16"`),
		gives("id,last_seen\na,01/02/2024", `line 2: .*"01/02/2024".*--dates day-first`, typed),
		gives("id,last_seen\na,2024-01-31 18:00", `line 2: .*"2024-01-31 18:00".*--zone UTC`, typed),
		gives("id,last_seen\na,45322", `line 2: .*"45322" is not a time`, typed),
		gives("id,gold,Gold\na,1,2", `line 2: .*"Gold" is there twice`, typed),
		gives("id,n\na,\"1\n2\"\n,3", `line 4: the ID in "id" is empty`),
		gives("id,n\na,1\na,2", `line 3: player "a" is on line 2 too`),
		gives("id,n\na,1\nTotal,1", `line 3: "Total" looks like a row of totals`),
		gives("id,n\na,1,5", `line 2: "5" is in column 3, which has no name`),
		gives("id,n,m\na,1", `line 2: the row ends before the column "m"`),
		gives("id,n,n\na,1,2", `line 1: two columns are named "n"`),
		gives("id,n\na,\"1\nb,2", `line 2: .*quote`),
		gives("id,n\na,Zo\xeb", `line 2: the text is not UTF-8.*--encoding`),
		gives("name;n\na;1", `no field "id" for --id; there are \["name" "n"\]`),
		gives("id,n\n", `no records`),
		gives("PK\x03\x04", `save it as CSV`),
		gives(`[{"id":"a"},{"id":null}]`, `line 1, item 2: the ID in "id" must be a string or a whole number, not null`),
		gives(`{"id":{"n":1}}`, `--id id.n`),
		gives(`{"players":[{"id":1}]}`, `--from players`),
		gives("[\n{\"id\":1},\n{\n\"id\":NaN}]", `line 4: bad JSON at .NaN`),
		gives("[\n{\"id\":1},\n", `stops before it is complete`),
		gives(`{"id":1,"n":{"$numberDouble":"NaN"}}`, `in "n", "NaN" is no number`),
		gives("{"+wide.String()+`"id":1}`, `301 parts.*--nest`),
		gives(`{"id":1,"key":"k","value":1}{"id":1,"key":"k","value":2}`, `two rows of the ID "1".*--where`, inParts),
		gives(table+"INSERT INTO `p` VALUES ('a',1,''),", `line 2: the dump stops`),
		gives(table+"INSERT INTO `p` VALUES ('a',1,'')", `line 2: the dump stops`),
		gives(table+"INSERT INTO `p` VALUES ('a',1,NOW());", `line 2: "NOW" is not a plain value`),
		gives(table+"INSERT INTO `p` VALUES ('a',1,'');INSERT INTO `o` VALUES (1);", `--from; the dump has rows for o, p`),
		gives(`INSERT INTO p (id) VALUES ('a\n');`, `export the table as CSV`),
	} {
		_, err := staged(t, piped(c.input), c.options...)
		if assert.ErrorIs(t, err, fault.Invalid, c.input) {
			assert.Regexp(t, c.want, err.Error())
		}
	}
}

func TestAFolderOfFilesNamedByID(t *testing.T) {
	folder := t.TempDir()
	put := func(name, text string) {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	read := func(r source.Reader) error { return r.ReadFolder(folder) }
	put("007.v2.JSON", "\uFEFF{\r\n \"n\": [ 1 ]\r\n}")
	put("notes.txt", "")
	got, err := staged(t, read, byID(""))
	require.NoError(t, err)
	assert.Regexp(t, `"notes.txt".*\n007.v2 {"n":\[1\]}$`, got)
	put("cut.json", "{\n\"n\":")
	_, err = staged(t, read, byID(""))
	assert.ErrorContains(t, err, "cut.json, line 2: the JSON stops")
	put("cut.json", "")
	_, err = staged(t, read, byID(""))
	assert.ErrorContains(t, err, "cut.json holds no object")
}

func TestChangedIsReadAsPeopleWriteIt(t *testing.T) {
	for _, text := range []string{"2024-01-31 17:00:00Z", "2024-01-31T18:00:00+0100", "2024-01-31 18:00:00 +01"} {
		l, err := decode([]byte(`{"changed":"` + text + `"}`))
		require.NoError(t, err)
		assert.Equal(t, time.Date(2024, 1, 31, 17, 0, 0, 0, time.UTC), l.Changed.UTC())
	}
}
