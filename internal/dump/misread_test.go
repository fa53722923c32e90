package dump

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/custody/custody/internal/fault"
)

func inUTC(p *Plain)          { p.Zone = time.UTC }
func omit(name string) option { return func(p *Plain) { p.Omit = []string{name} } }

func assertValues(t *testing.T, cases ...plainCase) {
	t.Helper()
	for _, c := range cases {
		got, err := staged(t, piped(c.input), c.options...)
		assert.NoError(t, err, c.input)
		assert.Equal(t, c.want, got, c.input)
	}
}

func assertRefusals(t *testing.T, cases ...plainCase) {
	t.Helper()
	for _, c := range cases {
		_, err := staged(t, piped(c.input), c.options...)
		if assert.ErrorIs(t, err, fault.Invalid, c.input) {
			assert.Regexp(t, c.want, err.Error())
		}
	}
}

func TestADumpGivesAllTheRowsOfOneTable(t *testing.T) {
	const (
		a, b      = "INSERT INTO `p` (`id`) VALUES ('a');\n", "INSERT INTO `p` (`id`) VALUES ('b');\n"
		both      = `a {"id":"a"}` + "\n" + `b {"id":"b"}`
		databases = "USE `live`;\n" + a + "USE `test`;\n" + b
	)
	assertValues(t,
		gives("CREATE TABLE `p` (`id` text, `gold` int);CREATE TABLE `o` (`id` text, `debt` int);INSERT INTO `p` VALUES ('a',1);", `a {"gold":1,"id":"a"}`),
		gives("CREATE TABLE `p` (id text, gold int, PRIMARY KEY (id), KEY k (gold));INSERT INTO `p` VALUES ('a',1);", `a {"gold":1,"id":"a"}`),
		gives(a+"DELIMITER ;\n"+b, both),
		gives(a+"DELIMITER ;;\nCREATE x;;\nDELIMITER //\nCREATE TRIGGER t BEGIN SET x=1; INSERT INTO `p` VALUES (x); END//\nDELIMITER ;\n"+b, both),
		gives(a+"INSERT LOW_PRIORITY INTO `p` (`id`) VALUES ('b');", both, from("p")),
		gives("CREATE TABLE `o` (`id` text);LOCK TABLES `p` WRITE;\n"+a+b+"UNLOCK TABLES;", both),
		gives(databases, `b {"id":"b"}`, from("test.p")),
		gives("CREATE TABLE `p` (`id` text, `on` bit(1), `off` bit, `n` BIT(16), `m` bit(8), `h` bit(8));\n"+
			"INSERT INTO `p` VALUES ('a',_binary '\x01','\\0','\x01\xff',b'101',0x02);", `a {"h":2,"id":"a","m":5,"n":511,"off":0,"on":1}`),
		gives("CREATE TABLE `p` (`vip` bit(1), `id` text);INSERT INTO `p` (`id`, `vip`) VALUES ('a','\x01');", `a {"VIP":true}`, typed),
	)
	assertRefusals(t,
		gives(databases, `--from; the dump has rows for live.p, test.p`, from("p")),
		gives(databases, `--from; the dump has rows for live.p, test.p`),
		gives("CREATE TABLE `p` (`id` text);LOCK TABLES `p` WRITE;\n"+a, `line 2: the dump was cut short`),
		gives(a+"INSERT INTO `", `the dump stops`),
		gives("-- phpMyAdmin\nSTART TRANSACTION;\n"+a, `cut short`),
		gives(a+"INSERT IN", `the dump stops`, from("p")),
		gives(a+"DELIMITER $$\n"+b, `no DELIMITER ;`),
	)
}

func TestJoinedTablesAreReadByTheirOwnHeaders(t *testing.T) {
	const want = `a {"id":"a","m":2,"n":1}` + "\n" + `b {"id":"b","m":4,"n":3}`
	assertValues(t,
		gives("\uFEFFid,n,m\na,1,2\n\uFEFFid,n,m\nb,3,4", want),
		gives("\uFEFF\"id\",n,m\na,1,2\n\uFEFF\"id\",n,m\nb,3,4", want),
		gives("id,n,m\na,1,2\nid,m,n\nb,4,3", want),
		gives("id,tags\na,x\nb,x|id|y\nc,z", `a {"id":"a","tags":"x"}`+"\n"+`b {"id":"b","tags":"x|id|y"}`+"\n"+`c {"id":"c","tags":"z"}`),
	)
	assertRefusals(t, gives("rank,id,n\n1,a,1\n,Total,1", `line 3: "Total" looks like a row of totals`))
}

func TestAFlagDoesNotTakeAFieldThatDiffersInLeadingUnderscores(t *testing.T) {
	assertValues(t, gives(`{"id":"a","__v":0,"v":1}{"id":"b","v":2}`, `a {"id":"a","v":1}`+"\n"+`b {"id":"b","v":2}`, omit("__v")))
	assertRefusals(t, gives(`{"id":"a","_id":"x"}{"_id":"y"}`, `no field "id"`))
}

func TestRoundedIDsAreRefused(t *testing.T) {
	const excel = "id\n76561198012345600\n76561198087654300\n76561197960287900"
	assertRefusals(t,
		gives(excel, `line 2: .*"76561198012345600".*lost digits.*--text "id"`),
		gives(`{"id":76561198012345680}{"id":76561198087654320}{"id":76561197960287940}`, `"76561198012345680".*lost digits`),
	)
	for _, c := range []plainCase{gives(excel, "", asText("id")), gives(excel+"\n76561197960287931", "")} {
		_, err := staged(t, piped(c.input), c.options...)
		assert.NoError(t, err)
	}
}

func TestTimesOfOtherSystems(t *testing.T) {
	const insert = "INSERT INTO `p` (`id`, `last_seen`) VALUES ('a','2024-01-31 18:00:00'),('b','0000-00-00 00:00:00');"
	assertValues(t,
		gives(insert, `a {"LastSeen":"2024-01-31T18:00:00Z"}`+"\nb {}", typed, inUTC),
		gives(insert, `a {"id":"a","last_seen":"2024-01-31T18:00:00Z"}`+"\n"+`b {"id":"b"}`, inUTC),
		gives("id;at;v\na;31.01.2024 18:00;1.2.2024", `a {"at":"2024-01-31T18:00:00Z","id":"a","v":"1.2.2024"}`, inUTC, dates("day-first")),
		gives("id,at\na,2024-01-31 18:00", `a {"at":"2024-01-31 18:00","id":"a"}`),
		gives("id,last_seen\na,1706724000", `a {"LastSeen":"2024-01-31T18:00:00Z"}`, typed, dates("unix")),
		gives(`{"id":"a","last_seen":1706724000500}`, `a {"LastSeen":"2024-01-31T18:00:00.5Z"}`, typed, dates("unix-ms")),
		gives(`{"id":"a","t":{"$date":"2024-01-31T18:00:00.000+0100"}}`, `a {"id":"a","t":"2024-01-31T18:00:00+01:00"}`),
	)
	assertRefusals(t,
		gives("id,last_seen\na,1706724000", `--dates unix`, typed),
		gives("id,last_seen\na,1706724000500", `--dates unix-ms`, typed, dates("unix")),
		gives("id,last_seen\na,1/31/24 18:00", `year.*four digits`, typed, inUTC, dates("month-first")),
	)
}

func TestValuesOfOtherSystems(t *testing.T) {
	const insert = "INSERT INTO `p` (`id`, `ratio`) VALUES ('a','12,345');"
	assertValues(t,
		gives(insert, `a {"Ratio":12.345}`, typed, decimal("comma")),
		gives("id;vip\na;WAHR\nb;N", `a {"VIP":true}`+"\n"+`b {"VIP":false}`, typed),
		gives(`{"id":"a","gold":"","last_seen":"","name":"","bag":{}}`, `a {"Bag":[],"Name":""}`, typed),
		gives("id,n\na,1", `No row has the column "m" that --text names.`+"\n"+`a {"id":"a","n":1}`, asText("m")),
		gives("id,friend\na,7.65612E+16", `The column "friend" may have lost digits in a spreadsheet, because line 2 has "7.65612E+16".`+"\n"+`a {"friend":7.65612E+16,"id":"a"}`),
	)
	assertRefusals(t, gives(insert, `"12,345" can be read in two ways`, typed))
}

func TestAnObjectKeyedByID(t *testing.T) {
	keyed := func(p *Plain) { p.Keyed, p.ID = true, "" }
	const players, want = `{"007": {"n": 76561198012345678}, "b": {}}`, `007 {"n":76561198012345678}` + "\nb {}"
	assertValues(t,
		gives(players, want, keyed),
		gives(`{"v":1,"users":`+players+`,"bans":{"c":{}}}`, want, keyed, from("users")),
		gives(`{"x":{"id":"a"}}`, `a {"id":"a"}`, keyed, byID("id")),
	)
	assertRefusals(t,
		gives(players, `pass --keyed`),
		gives(`[{"id":"a"}]`, `--keyed is for an object`, keyed),
		gives(`{"a":{},"b":1}`, `must be a JSON object, not 1`, keyed),
		gives(`{"a":{},"a":{}}`, `"a" is there twice`, keyed),
		gives(`{"a":{},`, `stops before it is complete`, keyed),
		gives(`{"a":{}`, `stops before it is complete`, keyed),
	)
}
