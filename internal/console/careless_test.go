package console

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/rollback"
)

func TestJumpToAShownTimeIncludesItsTrade(t *testing.T) {
	r := onSQLite(t).realm()
	u := r.as(auth.ReadOnly)
	r.market()
	r.sell("alice", "bob", "7f3a", 30)
	timeline := u.get(about("/record/timeline", "hero", "alice"))
	shown := timeline.all(`class="date"[^>]*>([^<]*)<`)[0]
	at, ok := admin.ParseTime(shown, time.UTC)
	require.True(t, ok)
	field := timeline.all(`type="search" name="(\w+)" value`)[0]
	for typed, included := range map[string]bool{
		shown:                         true,
		at.Format("2006-01-02 15:04"): true,
		at.Format(time.DateOnly):      true,
		at.In(time.FixedZone("", 3600)).Format(time.RFC3339): true,
		at.Add(-time.Second).Format(time.DateTime):           false,
		at.Add(-time.Minute).Format("2006-01-02 15:04"):      false,
		at.Add(-time.Microsecond).Format(microsecondsLayout): false,
		"1h": false,
	} {
		assert.Equal(t, included, u.get(link("/asset", "name", "7f3a", "until", typed)).is(200).all(commitLinks) != nil, "the chain up to %s", typed)
		assert.Equal(t, included, u.get(about("/record/timeline", "hero", "alice", field, typed)).is(200).all(commitLinks) != nil, "the timeline up to %s", typed)
	}
}

func TestAnItemIsFoundUnderEitherOfItsNames(t *testing.T) {
	r := onSQLite(t).realm()
	u := r.as(auth.ReadOnly)
	r.market()
	_, err := custody.NewIndex(t.Context(), r.heroes, "items", custody.IndexOptions{Paths: []string{"$.Bag[*]"}})
	require.NoError(t, err)
	assert.Equal(t, []string{"alice"}, u.find("item/7f3a"))
	assert.Empty(t, u.find("item/"))
	require.NoError(t, r.try("Loot", func(ctx context.Context, h []*hero) error {
		h[0].Bag = append(h[0].Bag, "9b9b")
		return custody.Mint(ctx, "item/9b9b", 1, "a dragon")
	}, "bob"))
	u.get("/economy?asset=9b9b").is(200, "item/9b9b", "a dragon")
}

func TestAnUndeletionNeverBecomesAnotherRollback(t *testing.T) {
	r := onSQLite(t).realm()
	u, path := r.as(auth.Admin), about("/record/undelete", "hero", "alice")
	r.market()
	r.remove("alice")
	first, second := u.get(path).confirmation(), u.get(path).confirmation()
	u.confirm(first, "reason", " ").is(400, "A reason is needed", "Undelete the record")
	for range 2 {
		u.outcome(u.confirm(first)).is(200, "is done")
	}
	assert.NotContains(t, u.get(path).is(409, "It is not deleted").body, "Nothing was rolled back")

	r.earn("alice", 5, "quest")
	for _, more := range [][]string{nil, {"grow", "on"}} {
		assert.NotContains(t, u.confirm(second, more...).is(409, "It is not deleted").body, `id="confirm"`)
	}

	r.remove("alice")
	again := u.confirm(second).is(409, "The plan has changed", "Undelete the record")
	assert.NotContains(t, again.body, `name="grow"`)
	u.outcome(u.confirm(again.confirmation())).is(200, "is done")
	assert.EqualValues(t, 5, r.hero("alice").Gold)
}

func TestTheOverviewLeadsToARollbackUnderWay(t *testing.T) {
	r := onSQLite(t).realm()
	u, then := r.as(auth.Admin), r.market()
	r.sell("alice", "bob", "7f3a", 30)
	const links = `href="(/rollback/progress[^"]*)"`
	assert.Empty(t, u.get("/").is(200).all(links))
	r.stall("stuck", then, rollback.Restoring)
	require.Equal(t, []string{progressAddress("stuck")}, u.get("/").is(200, "A rollback is under way").all(links))
	u.outcome(u.post("/rollback/resume?rollback=stuck"))
	assert.Empty(t, u.get("/").is(200).all(links))
	assert.NotContains(t, u.get(about("/record", "hero", "bob")).is(200, "timeline shows").body, "No operator has changed it")
}

func TestAnOldCountDoesNotCallTheStoreEmpty(t *testing.T) {
	s := onSQLite(t)
	u := s.as(auth.ReadOnly)
	u.awaitText("/servers", "Counted")
	s.create("alice", player{})
	assert.NotContains(t, u.get("/").is(200, "Largest kinds").body, "no records")
}

func TestTheLetterFormListsNestedFields(t *testing.T) {
	type item struct {
		ID    string
		Gems  map[string]struct{ Level uint8 }
		Holds []item
	}
	s := onSQLite(t)
	_, err := custody.NewMailbox[struct {
		Items []item
		Note  string
	}](s.players, "parcels")
	require.NoError(t, err)
	s.create("alice", player{})
	s.as(auth.Admin).get(about("/record/send", "player", "alice")).is(200,
		"Items a list", "Items[].ID a string", "Items[].Gems.*.Level a whole number from 0 to 255", "Items[].Holds[].ID", "Note a string")
}

func TestAMailingSaysWhoSentItAndWhy(t *testing.T) {
	s := onSQLite(t)
	s.presents()
	s.create("alice", player{})
	u := s.signIn(s.token("ana", auth.Admin))
	var pages []string
	for i := range 2 {
		sent := u.post("/mailings/send?kind=player", "mailbox", "presents", "text", `{"gold": 5}`, "everyone", "on", "reason", fmt.Sprint("outage ", i))
		pages = append(pages, sent.is(303).Header.Get("Location"))
	}
	for i, page := range pages {
		u.get(page).is(200, "console:ana", fmt.Sprint("Reason: outage ", i))
	}
	entry := u.get(u.get("/audit").all(`href="(/audit/entry[^"]*)"`)[0]).is(200, "every player")
	assert.NotContains(t, entry.body, "Version after")
}

// slowClick holds the mouse button on a link while the page updates itself.
func slowClick(s *site, b *tab) {
	s.create("kim", player{})                       // an empty store has no overview
	result(b, chromedp.EmulateViewport(1400, 1100)) // no line wraps, so no update moves the link
	defer func() { result(b, chromedp.EmulateReset()) }()
	b.open("/")
	at := result(b, chromedp.Evaluate[[]float64](`{
		const link = document.querySelector("#live a[href='/servers']");
		const {x, y, width, height} = link.getBoundingClientRect();
		addEventListener("mousedown", () => window.pressed = Date.now());
		[x + width / 2, y + height / 2]
	}`))
	result(b, chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, at[0], at[1], chromedp.ButtonLeft, chromedp.ClickCount(1)))
	b.until(`updated > window.pressed`)
	b.load(200, chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, at[0], at[1], chromedp.ButtonLeft, chromedp.ClickCount(1)))
	assert.Equal(b, "Servers", b.text("h1"))
}
