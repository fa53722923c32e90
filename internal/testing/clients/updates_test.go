package clients

import (
	"encoding/json"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/custodyproto"
	"github.com/custody/custody/internal/catalog"
	"github.com/custody/custody/internal/catalog/conform"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/driver"
	"github.com/custody/custody/internal/testing/gamepb"
	"github.com/custody/custody/internal/testing/torture"
)

// updateCase sets a field, or removes it if it has no JSON. With a path it must be refused, in words that have Expected.
type updateCase struct {
	Field, JSON, Path, Expected string
}

type (
	// strict is how Go reads the kind loose.
	strict struct {
		Level       uint8
		Gold        int64
		Speed       float32
		Alive       bool
		Pos         [2]float64
		Seen        time.Time
		Avatar      []byte
		Bag         []gear
		Slots       map[int8]gear
		Inner       *inner
		Pet         pet
		Name, Title string
		Tags        []int
		Notes       []string
	}
	gear struct {
		ID     string
		Wear   uint8
		Inside []gear
	}
	pet  interface{ isPet() }
	dog  struct{ Tricks int }
	fish struct{}
)

func (dog) isPet()  {}
func (fish) isPet() {}

func runUpdates(t *testing.T, l torture.Language) {
	d := startDriver(t, l)
	t.Run("an update that does not fit is refused at once", func(t *testing.T) { misfits(gameOf(t, d)) })
	t.Run("the client and the server agree on a protobuf message", func(t *testing.T) { agreeOnMessage(gameOf(t, d)) })
	t.Run("what was accepted before a declaration is saved", func(t *testing.T) { lateDeclaration(gameOf(t, d)) })
}

// declareStrict declares the Go type of the kind loose, and its indexes.
func declareStrict(g *game) *custody.Kind[strict] {
	kind, err := custody.NewKind(g.store, "loose", custody.KindOptions[strict]{
		Types: []custody.Type{custody.Union("type", map[string]pet{"dog": dog{}, "fish": fish{}})},
	})
	require.NoError(g, err)
	_, err = kind.Create(g.Context(), "first", strict{})
	require.NoError(g, err)
	for name, path := range map[string]string{"name": "$.Name", "title": "$.Title", "items": "$..ID", "tags": "$.Tags[*]", "note": "$.Notes[1]"} {
		_, err := custody.NewIndex(g.Context(), kind, name, custody.IndexOptions{Paths: []string{path}, Fold: name == "title"})
		require.NoError(g, err)
	}
	return kind
}

func assign(session driver.Line, field, text string) command {
	return command{Op: "assign", Session: session.ID, Field: field, JSON: text}
}

// repetition is how the cases spell a long text: <3*ab> is ababab.
var repetition = regexp.MustCompile(`<(\d+)\*(.*?)>`)

func misfits(g *game) {
	var file struct {
		Declared json.RawMessage
		Cases    []updateCase
	}
	text, err := os.ReadFile("../../../clients/testdata/updates.json")
	require.NoError(g, err)
	require.NoError(g, json.Unmarshal(text, &file))
	require.NotEmpty(g, file.Cases)
	kind, subject := declareStrict(g), catalog.Subject{Kind: "loose"}
	declared := catalog.Type{JSONSchema: []byte(file.Declared)}
	require.NoError(g, declared.JSONSchema.Format())
	_, err = g.core.Beat(g.Context(), 7, "remote", time.Hour, true)
	require.NoError(g, err)
	require.NoError(g, catalog.Declare(g.Context(), g.core, 7, subject, declared))
	types, err := conform.Read(g.Context(), g.core, subject)
	require.NoError(g, err)
	indexes, err := g.core.ReloadIndexes(g.Context())
	require.NoError(g, err)

	g.connect(seldom)
	g.plant("loose", "ada", map[string]string{"nick": `"a"`})
	ada := g.must(command{Op: "hold", Record: "ada"})
	for _, c := range file.Cases {
		part := []record.Part{{Name: c.Field}}
		whole := repetition.ReplaceAllStringFunc(c.JSON, func(short string) string {
			match := repetition.FindStringSubmatch(short)
			n, _ := strconv.Atoi(match[1])
			return strings.Repeat(match[2], n)
		})
		if whole != "" {
			part[0].Data = []byte(whole)
		}
		fits := types.Misfits(conform.Value{Parts: part}) == nil && indexes.CheckUpdate(record.NewKey("loose", "ada"), part) == nil
		require.Equal(g, c.Path == "", fits, "the server's verdict on %v", c)

		reply := g.await(g.Send(assign(ada, c.Field, whole)))
		if fits {
			assert.NoError(g, reply.Err(), "%v", c)
		} else if assert.Equal(g, fault.Schema, reply.Error, "%v: %s", c, reply.Message) {
			assert.Contains(g, reply.Message, strconv.Quote(c.Path)+" must be ", "%v", c)
			assert.Contains(g, reply.Message, c.Expected, "%v", c)
		}
	}
	// No shape has multipleOf, so only the server can see this misfit.
	g.must(assign(ada, "even", "3"))
	g.must(assign(ada, "Level", "9"))
	g.must(command{Op: "release", Session: ada.ID})
	stored, err := kind.Get(g.Context(), "ada")
	require.NoError(g, err)
	assert.EqualValues(g, 9, stored.Value.Level)
	parts, _ := g.parts("loose", "ada")
	assert.Equal(g, "3", parts["even"])
}

// agreeOnMessage gives each field of a message each sort of value.
func agreeOnMessage(g *game) {
	type hero struct{ Hero *gamepb.Player }
	kind, err := custody.NewKind(g.store, "loose", custody.KindOptions[hero]{Types: []custody.Type{custodyproto.Messages()}})
	require.NoError(g, err)
	_, err = kind.Create(g.Context(), "ada", hero{})
	require.NoError(g, err)
	types, err := conform.Read(g.Context(), g.core, catalog.Subject{Kind: "loose"})
	require.NoError(g, err)
	g.connect(seldom)
	ada, passed := g.must(command{Op: "hold", Record: "ada"}), 0
	texts := []string{`{"zone":"a","mount":{}}`, `{"zone":"a","mount":null}`, `{"nothing":1}`}
	fields := new(gamepb.Player).ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		for value := range strings.FieldsSeq(`null true -1 1.5 4294967296 "" "7" "1.5s" "2027-01-02T03:04:05Z" [] [1] [{}] {} {"1":1} {"a":{}}`) {
			texts = append(texts, `{"`+fields.Get(i).JSONName()+`":`+value+`}`)
		}
		texts = append(texts, `{"`+fields.Get(i).TextName()+`":null}`)
	}
	for _, text := range texts {
		found := types.Misfits(conform.Value{Parts: []record.Part{{Name: "Hero", Data: []byte(text)}}})
		reply := g.await(g.Send(assign(ada, "Hero", text)))
		if assert.Equal(g, found == nil, reply.Error == "", "%s: %v %s", text, found, reply.Message); found == nil {
			passed++
		}
	}
	assert.Greater(g, passed, fields.Len())
}

func lateDeclaration(g *game) {
	g.connect(command{AutosaveMs: seldom.AutosaveMs, LeaseMs: 600})
	g.plant("loose", "ada", map[string]string{"Gold": "1"})
	ada := g.must(command{Op: "hold", Record: "ada"})
	accepted := map[string]string{"Level": "300", "Gold": "2"}
	for field, text := range accepted {
		g.must(assign(ada, field, text))
	}
	declareStrict(g)
	for field, text := range map[string]string{"Alive": "%d", "Title": `"%d` + strings.Repeat("a", 600) + `"`} {
		for i, start := 0, time.Now(); g.await(g.Send(assign(ada, field, strings.Replace(text, "%d", strconv.Itoa(i), 1)))).Error != fault.Schema; i++ {
			require.Less(g, time.Since(start), patience, "the session has not heard of the declaration")
			time.Sleep(20 * time.Millisecond)
		}
	}
	g.must(command{Op: "save", Session: ada.ID})
	parts, _ := g.parts("loose", "ada")
	assert.Subset(g, parts, accepted)
	g.must(assign(ada, "Level", "3"))
	g.must(command{Op: "release", Session: ada.ID})
}
