package console

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/auth"
)

const (
	partyLinks  = `class="party" href="([^"]*)"`
	commitLinks = `commit" href="([^"]*)"`
)

func TestTimeline(t *testing.T) {
	onEachEngine(t, func(s *site) {
		r, u := s.realm(), s.as(auth.ReadOnly)
		r.market()
		r.sell("alice", "bob", "7f3a", 30)
		path := about("/record/timeline", "hero", "alice")
		page := u.get(path).is(200, "Trade on zone-1", "Gold 0 → 30", "+30 gold", "−1 item/7f3a", "oldest state")
		assert.Equal(s, []string{"bob"}, idsOf(s.T, page.all(partyLinks)))
		assert.NotContains(s, page.body, "/rollback")

		commit := u.get(page.all(commitLinks)[0]).is(200, "−1 item/7f3a from hero alice", "+1 item/7f3a to hero bob")
		bobs := u.get(commit.all(`class="change" href="([^"]*)"`)[1]).is(200, "Gold 100 → 70", "The whole record then")
		u.get(bobs.all(`href="(/record/point/json[^"]*)"`)[0]).is(200, `"Name": "Bob"`, `"Gold": 70`)

		for i := range timelineRows {
			r.earn("alice", int64(i+1), "quest")
		}
		points := u.walk(path, `class="date" href="([^"]*)"`)
		assert.Len(s, points, timelineRows+2)
		u.get(last(points)).is(200, `"7f3a"`)

		u.get(path+"&until=yesterday").is(400, `"yesterday" is not a time`)
		u.get(path+"&until=2h").is(200, "No earlier state")
		u.get(about("/record/point", "hero", "alice", "at", exact(time.Now()))).is(404, "no state of that time")
		u.get(about("/record/timeline", "hero", "nobody")).is(404)
		u.get("/commit?commit=0").is(404, "no commit")
	})
}

func TestChainOfOwners(t *testing.T) {
	onEachEngine(t, func(s *site) {
		r, u := s.realm(), s.as(auth.ReadOnly)
		r.market()
		r.sell("alice", "bob", "7f3a", 30)
		r.earn("bob", 5, "quest")
		r.sell("bob", "carol", "7f3a", 40)
		want := []string{"bob", "carol", "alice", "bob"}
		for _, name := range []string{"item/7f3a", "7f3a", "item/*"} {
			assert.Equal(s, want, idsOf(s.T, u.get(link("/asset", "name", name)).is(200).all(partyLinks)), name)
		}
		u.get("/asset?name=gold").is(200, "5 gold minted for quest")
		u.get("/asset?name=7f").is(200, "No commit in the log has moved it")

		assert.NotContains(s, u.hurried().get("/asset?name=other").is(200, "The chain may go on").body, "No commit")
		assert.Equal(s, want, idsOf(s.T, u.hurried().walk("/asset?name=7f3a", partyLinks)))
	})
}

func TestEconomy(t *testing.T) {
	onEachEngine(t, func(s *site) {
		r, u := s.realm(), s.as(auth.ReadOnly)
		u.get("/economy").is(200, "Nothing was minted or burned", "0 reported")
		r.market()
		r.earn("alice", 1200, "quest")
		r.earn("bob", 300, "quest")
		r.earn("bob", -50, "<repair>")
		u.get("/economy?span=1h").is(200, "+1,450 net: 1,500 minted, 50 burned", "quest1,5000", "<repair>050")
		u.get("/economy?asset=ore").is(200, "Nothing of “ore” was minted")
		u.get("/economy?span=1y").is(400)

		cut := u.hurried().get("/economy").is(200, "only a part of that span", "0 minted, 50 burned")
		u.get(cut.all(`id="go-on" href="([^"]*)"`)[0]).is(200, "1,500 minted, 0 burned")

		for _, id := range []string{"rich", "richer"} {
			r.born(id, hero{})
			r.earn(id, math.MaxInt64, "bug")
		}
		u.get("/economy").is(200, "bug18,446,744,073,709,551,614")
	})
}

func (r realm) duplicate(times int) {
	for range times {
		require.ErrorIs(r, r.try("Gift", func(_ context.Context, h []*hero) error {
			h[1].Bag = h[0].Bag
			return nil
		}, "alice", "bob"), custody.ErrUnbalanced)
	}
}

func TestRefusalsOfOtherProcessesAreCounted(t *testing.T) {
	onEachEngine(t, func(s *site) {
		r, u := s.realm(), s.as(auth.ReadOnly)
		r.market()
		r.duplicate(3)
		other := newSite(s.T, s.db).realm()
		other.duplicate(2)
		require.NoError(s, other.game.Close())
		u.get("/economy").is(200, "Gift on zone-1", "item/7f3a: +1")
		require.Eventually(s, func() bool { return strings.Contains(u.get("/economy").body, `id="refused">5<`) }, time.Minute, 250*time.Millisecond)
		r.duplicate(1)
		require.NoError(s, r.game.Close())
		u.get("/economy").is(200, "6 reported", "6 ×")
		u.get("/economy?span=1h&until=2h").is(200, "0 reported")
		faults, err := s.admin.Check(s.Context(), 10, func() {})
		require.NoError(s, err)
		assert.Empty(s, faults)
	})
}

func TestRefusalsAreNotKeptWithoutHistory(t *testing.T) {
	r := onSQLite(t).realm()
	r.market()
	require.NoError(t, r.game.SetHistorySettings(t.Context(), custody.HistorySettings{Off: true}))
	r.duplicate(1)
	require.NoError(t, r.game.Close())
	r.as(auth.ReadOnly).get("/economy").is(200, "History is off", "0 reported")
}

func TestRefusalsExpireWithHistory(t *testing.T) {
	r := onSQLite(t).realm()
	r.market()
	r.duplicate(1)
	require.NoError(t, r.game.Close())
	stored := func() int {
		refused, err := r.admin.Refused(t.Context(), time.Time{}, time.Now(), time.Hour, time.Time{})
		require.NoError(t, err)
		return len(refused.ByName)
	}
	require.Equal(t, 1, stored())
	brief := custody.HistorySettings{Keep: time.Millisecond, Interval: time.Millisecond}
	require.NoError(t, newSite(t, r.db).game.SetHistorySettings(t.Context(), brief))
	newSite(t, r.db) // which starts with those settings
	require.Eventually(t, func() bool { return stored() == 0 }, time.Minute, 100*time.Millisecond)
}

func TestBarsStackAroundZero(t *testing.T) {
	start := time.Unix(0, 0)
	a := axis{start, start.Add(2 * time.Hour), time.Hour}
	chart := a.draw("", []amount{{start, 10, 0, ""}, {start, 15, 1, ""}, {start.Add(time.Hour), -10, 0, ""}}, start.Add(30*time.Minute))
	assert.Equal(t, []string{"30", "−10", "75.00", "25.00"}, []string{chart.Top, chart.Bottom, chart.Zero, chart.Unknown})
	assert.Equal(t, "[{5.00 50.00 40.00 25.00 0 } {5.00 12.50 40.00 37.50 1 } {55.00 75.00 40.00 25.00 0 }]", fmt.Sprint(chart.Bars))
}
