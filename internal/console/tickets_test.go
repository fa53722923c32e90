package console

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/txn"
)

// hero is a player under the guard.
type hero struct {
	Name string
	Gold int64
	XP   int64
	Bag  []string
}

func (h hero) Assets(t *custody.Tally) {
	t.Add("gold", h.Gold)
	for _, id := range h.Bag {
		t.Add("item/"+id, 1)
	}
}

// realm is a site whose game has heroes.
type realm struct {
	*site
	heroes *custody.Kind[hero]
}

func (s *site) realm() realm {
	heroes, err := custody.NewKind(s.game, "hero", custody.KindOptions[hero]{})
	require.NoError(s, err)
	return realm{s, heroes}
}

func (r realm) born(id string, h hero) {
	_, err := r.heroes.Create(r.Context(), id, h)
	require.NoError(r, err)
}

func (r realm) hero(id string) hero {
	saved, err := r.heroes.Get(r.Context(), id)
	require.NoError(r, err)
	return saved.Value
}

func (r realm) remove(id string) {
	saved, err := r.heroes.Get(r.Context(), id)
	require.NoError(r, err)
	require.NoError(r, r.heroes.Delete(r.Context(), saved))
}

// try changes heroes in one transaction.
func (r realm) try(name string, change func(context.Context, []*hero) error, ids ...string) error {
	return r.game.Tx(r.Context(), func(ctx context.Context) error {
		saved, values := make([]custody.Record[hero], len(ids)), make([]*hero, len(ids))
		for i, id := range ids {
			var err error
			if saved[i], err = r.heroes.Get(ctx, id); err != nil {
				return err
			}
			values[i] = &saved[i].Value
		}
		if err := change(ctx, values); err != nil {
			return err
		}
		for _, s := range saved {
			if _, err := r.heroes.Put(ctx, s); err != nil {
				return err
			}
		}
		return nil
	}, custody.Name(name))
}

func (r realm) sell(seller, buyer, item string, price int64) {
	require.NoError(r, r.try("Trade", func(_ context.Context, h []*hero) error {
		h[0].Bag, h[1].Bag = slices.DeleteFunc(h[0].Bag, func(id string) bool { return id == item }), append(h[1].Bag, item)
		h[0].Gold, h[1].Gold = h[0].Gold+price, h[1].Gold-price
		return nil
	}, seller, buyer))
}

// earn mints gold, or burns it if n is negative.
func (r realm) earn(id string, n int64, reason string) {
	require.NoError(r, r.try("Earn", func(ctx context.Context, h []*hero) error {
		if h[0].Gold += n; n < 0 {
			return custody.Burn(ctx, "gold", -n, reason)
		}
		return custody.Mint(ctx, "gold", n, reason)
	}, id))
}

// market creates three heroes, of whom alice has a sword, and returns a time after that.
func (r realm) market() time.Time {
	r.born("alice", hero{Name: "Alice", Bag: []string{"7f3a"}})
	r.born("bob", hero{Name: "Bob", Gold: 100})
	r.born("carol", hero{Name: "Carol", Gold: 100})
	return time.Now()
}

// hurried returns the user on an instance whose pages are out of time as soon as they start to read.
func (u user) hurried() user {
	c := &console{
		core: u.core, admin: u.admin, logins: logins{u.core, txn.NewRunner(u.core), u.server.Tokens()}, origins: http.NewCrossOriginProtection(),
	}
	mux := http.NewServeMux()
	for pattern, r := range c.routes() {
		mux.Handle(pattern, c.guard(r))
	}
	web := httptest.NewServer(mux)
	u.Cleanup(web.Close)
	s := *u.site
	s.url, u.site = web.URL, &s
	return u
}

const idLinks = `class="id" href="([^"]*)"`

// idsOf returns the IDs of the records that links lead to.
func idsOf(t *testing.T, links []string) (ids []string) {
	for _, l := range links {
		u, err := url.Parse(l)
		require.NoError(t, err)
		ids = append(ids, u.Query().Get("id"))
	}
	return ids
}

func (r realm) crowd(n int) {
	require.NoError(r, r.game.Tx(r.Context(), func(ctx context.Context) error {
		for i := range n {
			if _, err := r.heroes.Create(ctx, fmt.Sprintf("npc-%04d", i), hero{Name: fmt.Sprintf("Guard %04d", i)}); err != nil {
				return err
			}
		}
		return nil
	}))
}

// settleTicket goes from the header's search to a rollback, and then back through the browser's history.
func settleTicket(r realm, b *tab) {
	r.born("steam:765611980", hero{Bag: []string{"7f3a"}})
	r.born("thief", hero{})
	r.sell("steam:765611980", "thief", "7f3a", 0)
	b.load(200, chromedp.SendKeys(chromedp.CSS(".find input"), "5611\r"))
	b.click(".id", 200)
	b.click("#timeline", 200)
	assert.Equal(r, "thief", b.text(".party"))
	b.click(".back", 200)
	require.NoError(r, chromedp.Do(b.bounded(), chromedp.SendKeys(chromedp.CSS("[name=keep]"), "XP")))
	assert.True(r, result(b, chromedp.Evaluate[bool](`document.getElementById("confirm").disabled`)), "the plan does not have that option yet")
	b.click("#plan", 200)
	b.fill("[name=reason]", "ticket 12")
	b.click("#confirm", 200)
	result(b, chromedp.Poll[bool](`document.getElementById("outcome") !== null`, chromedp.WithPollingTimeout(0)))
	assert.Equal(r, []string{"7f3a"}, r.hero("steam:765611980").Bag)
	b.load(200, chromedp.NavigateBack())
	assert.Contains(r, b.text("main"), "This undoes an earlier rollback")
	assert.Equal(r, 1, r.audited(admin.RolledBack))
}
