package console

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/index"
)

func (u user) find(text string) []string {
	return idsOf(u.T, u.get(link("/records", "q", text)).is(200).all(idLinks))
}

func TestSearchInIDs(t *testing.T) {
	onEachEngine(t, func(s *site) {
		r, u := s.realm(), s.as(auth.ReadOnly)
		for _, id := range []string{"steam:76561198012345678", "山田\u3000太郎", "Straße", `a\u0041`, " padded ", "flag\U000e0041", "100%"} {
			r.born(id, hero{})
		}
		s.create("STEAM:1", player{})
		for typed, want := range map[string][]string{
			"76561198012345678":  {"steam:76561198012345678"},
			" 8012345\t":         {"steam:76561198012345678"},
			"steam":              {"steam:76561198012345678", "STEAM:1"},
			"STEAM":              {"STEAM:1", "steam:76561198012345678"},
			`山田\u3000太郎`:         {"山田\u3000太郎"},
			"田 太":                {"山田\u3000太郎"},
			"STRASSE":            {"Straße"},
			`a\u0041`:            {`a\u0041`},
			`\u0020padded\u0020`: {" padded "},
			`flag\udb40\udc41`:   {"flag\U000e0041"},
			"%":                  {"100%"},
			"hero":               nil,
			`\u0000`:             nil,
			`\ud800`:             nil,
			"\xff":               nil,
		} {
			assert.Equal(s, want, u.find(typed), typed)
		}
		assert.Equal(s, []string{"STEAM:1"}, idsOf(s.T, u.get("/records?kind=player&q=steam").all(idLinks)))
		u.get("/records?q=zzz").is(200, "Nothing was found", "Only IDs were searched")
		u.get("/records?q=a&after=nonsense").is(400, "search again")
	})
}

func TestSearchShowsWhatIsGone(t *testing.T) {
	onEachEngine(t, func(s *site) {
		r, u := s.realm(), s.as(auth.ReadOnly)
		for _, id := range []string{"x-deleted", "x-erased", "x-reborn"} {
			r.born(id, hero{})
		}
		require.NoError(s, r.heroes.Erase(s.Context(), "x-erased"))
		require.NoError(s, r.heroes.Erase(s.Context(), "x-reborn"))
		r.born("x-reborn", hero{})
		r.remove("x-reborn")
		r.remove("x-deleted")
		const tags = `class="tag delete">(\w+)`
		assert.Equal(s, []string{"deleted", "erased", "deleted"}, u.get("/records?q=X-").all(tags))
		assert.Equal(s, []string{"deleted"}, u.get("/records?q=x-deleted").is(200, "Exact matches").all(tags))
		u.get(about("/record", "hero", "x-erased")).is(404, "It was erased at")
		u.get(about("/record/timeline", "hero", "x-erased")).is(200, "and its history with it")
	})
}

func TestSearchSaysWhenItIsCutShort(t *testing.T) {
	onEachEngine(t, func(s *site) {
		r, u := s.realm(), s.as(auth.ReadOnly).hurried()
		r.crowd(200)
		s.create("the-NPC-0199", player{})
		first := u.get("/records?q=C-019").is(200, "The search is not complete", "after 64 IDs")
		assert.NotContains(s, first.body, "Nothing was found")
		var want []string
		for i := range 10 {
			want = append(want, fmt.Sprintf("npc-019%d", i))
		}
		assert.Equal(s, append(want, "the-NPC-0199"), idsOf(s.T, u.walk("/records?q=C-019", idLinks)))
		assert.Equal(s, want, idsOf(s.T, u.walk("/records?kind=hero&q=C-019", idLinks)))
		assert.Equal(s, append(want, "the-NPC-0199"), idsOf(s.T, u.walk("/records?q=npc-019", idLinks)), "no ID is found by both passes")
		assert.Equal(s, want, u.find("npc-019"), "the start of an ID takes no reading")
	})
}

func TestSearchInIndexes(t *testing.T) {
	onEachEngine(t, func(s *site) {
		r, u := s.realm(), s.as(auth.ReadOnly)
		r.born("p1", hero{Name: "Zoë", Bag: []string{"7f3a"}})
		r.born("p2", hero{Name: "zoëlle", Bag: []string{"7f3a", "91"}, XP: 91})
		r.crowd(indexRows + pageRows + 1)
		_, err := custody.NewIndex(s.Context(), r.heroes, "name", custody.IndexOptions{Paths: []string{"$.Name"}, Fold: true})
		require.NoError(s, err)
		_, err = s.admin.CreateIndex(s.Context(), index.Definition{Kind: "hero", Name: "items", Paths: []string{"$.Bag[*]"}, Types: []index.Type{index.Any}}, func(int64) {})
		require.NoError(s, err)
		_, err = custody.NewIndex(s.Context(), r.heroes, "xp", custody.IndexOptions{Paths: []string{"$.XP"}})
		require.NoError(s, err)

		assert.Equal(s, []string{"p1", "p2"}, u.find(" ZOË "))
		assert.Equal(s, []string{"p1", "p2"}, u.find("7f3a"))
		assert.Equal(s, []string{"p2", "p2"}, u.find("91"), "as an item's text, and as a number")

		var guards []string
		for next := []string{"/records?q=guard"}; next != nil; {
			page := u.get(next[0]).is(200, "In the index “name” of hero")
			guards, next = append(guards, page.all(idLinks)...), page.all(`class="more" href="([^"]*)"`)
		}
		require.Len(s, guards, indexRows+pageRows+1)
		assert.IsIncreasing(s, guards)

		pages, err := s.admin.SearchIndexes(s.Context(), admin.Search{Spellings: []string{"zoë"}, Limit: 1}, "name")
		require.NoError(s, err)
		assert.Error(s, pages[0].Err, "an index that is out of time does not pass for an empty one")
	})
}
