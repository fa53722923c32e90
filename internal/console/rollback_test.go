package console

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/rollback"
)

// confirmation is the form under a plan.
type confirmation struct {
	action string
	fields []string
}

func (r reply) confirmation() confirmation {
	r.t.Helper()
	return confirmation{
		fields: []string{"rollback", r.field("rollback"), "reach", r.field("reach"), "terms", r.field("terms"), "reason", "T-9"},
		action: r.all(`id="confirmation"[^>]* action="([^"]*)"`)[0],
	}
}

func (u user) confirm(c confirmation, more ...string) reply {
	return u.post(c.action, slices.Concat(c.fields, more)...)
}

// outcome follows a redirect to a rollback's progress, and returns that page once the rollback has ended.
func (u user) outcome(started reply) (page reply) {
	u.Helper()
	address := started.is(303).Header.Get("Location")
	require.Eventually(u, func() bool {
		page = u.get(address)
		return strings.Contains(page.body, `id="outcome"`)
	}, time.Minute, 20*time.Millisecond)
	return page
}

func (s *site) audited(action admin.Action) (n int) {
	for e, err := range s.admin.Audit(s.Context(), admin.AuditFilter{}) {
		require.NoError(s, err)
		if e.Action == action {
			n++
		}
	}
	return n
}

func planOf(id string, to time.Time, pairs ...string) string {
	return about("/rollback", "hero", id, append(pairs, "to", exact(to))...)
}

func TestRollbackRunsOnceAcrossInstances(t *testing.T) {
	onEachEngine(t, func(s *site) {
		r, u := s.realm(), s.signIn(s.token("ana", auth.Admin))
		elsewhere := user{site: newSite(s.T, s.db), cookie: u.cookie}
		r.market()
		r.sell("alice", "bob", "7f3a", 30)
		r.sell("bob", "carol", "7f3a", 40)
		carol, err := r.heroes.Claim(s.Context(), "carol")
		require.NoError(s, err)
		require.NoError(s, carol.Update(s.Context(), func(h *hero) error { h.XP = 9; return nil }))

		back := u.get(about("/record/timeline", "hero", "alice")).all(`class="back" href="([^"]*)"`)
		require.Len(s, back, 1)
		plan := u.get(back[0]+"&keep=XP").is(200, "Roll back 3 records", "hero carol online", "+40 gold", "keeping XP", "What changes in alice")
		form := plan.confirmation()
		u.confirm(form, "reason", " ").is(400, "A reason is needed", "Roll back 3 records")
		u.post(form.action, "reason", "T-9").is(400, "shows its plan")
		require.NoError(s, carol.Err(), "a plan disturbs nobody")

		var both sync.WaitGroup
		var replies [2]reply
		for i, sender := range []user{u, elsewhere} {
			both.Go(func() { replies[i] = sender.confirm(form) })
		}
		both.Wait()
		elsewhere.outcome(replies[0]).is(200, "The rollback is done", "console:ana", "T-9")
		done := u.outcome(replies[1])
		assert.Equal(s, hero{Name: "Alice", Bag: []string{"7f3a"}}, r.hero("alice"))
		assert.Equal(s, []int64{100, 100, 9}, []int64{r.hero("bob").Gold, r.hero("carol").Gold, r.hero("carol").XP})
		u.get(done.all(`href="(/commit[^"]*)"`)[0]).is(200, "rollback", "+1 item/7f3a to hero alice")

		r.earn("alice", 5, "quest")
		u.outcome(u.confirm(form, "grow", "on")).is(200, "The rollback is done")
		assert.EqualValues(s, 5, r.hero("alice").Gold)
		assert.Equal(s, 1, s.audited(admin.RolledBack))
		u.get(back[0]).is(200, "This undoes an earlier rollback")
	})
}

func TestChangedPlanIsShownAndNotApplied(t *testing.T) {
	onEachEngine(t, func(s *site) {
		r, u := s.realm(), s.as(auth.Admin)
		then := r.market()
		r.sell("alice", "bob", "7f3a", 30)
		first := u.get(planOf("alice", then)).is(200, "Roll back 2 records")
		assert.NotContains(s, first.body, `name="grow"`)
		r.sell("bob", "carol", "7f3a", 40)
		second := u.confirm(first.confirmation()).is(409, "The plan has changed", "Roll back 3 records", "If the plan keeps changing")
		assert.Equal(s, "T-9", second.field("reason"))
		assert.EqualValues(s, 30, r.hero("alice").Gold)

		require.NoError(s, r.try("Tax", func(ctx context.Context, h []*hero) error {
			h[0].XP++
			return r.game.Write(ctx, func(ctx context.Context, q custody.Querier) error {
				_, err := q.ExecContext(ctx, "CREATE TABLE ledger AS SELECT 1 AS n")
				if err == nil {
					_, err = q.ExecContext(ctx, "INSERT INTO ledger VALUES (2)")
				}
				return err
			})
		}, "carol"))
		third := u.confirm(second.confirmation(), "grow", "on", "force", "on").is(409, "The plan has changed", "the game's own SQL")
		u.confirm(third.confirmation()).is(409, "must be forced")
		r.earn("carol", 1, "quest")
		u.outcome(u.confirm(third.confirmation(), "grow", "on", "force", "on")).is(200, "The rollback is done")
		assert.EqualValues(s, 100, r.hero("carol").Gold)
	})
}

func TestPlanThatChangesUnderItsHoldsIsAbandoned(t *testing.T) {
	onEachEngine(t, func(s *site) {
		r, u := s.realm(), s.as(auth.Admin)
		request := rollback.Request{Kind: "hero", ID: "alice", To: r.market(), Name: "late", By: admin.By{Actor: "ana"}}
		r.sell("alice", "bob", "7f3a", 30)
		rollbacks := rollback.New(s.core)
		plan, err := rollbacks.Plan(s.Context(), request, nil)
		require.NoError(s, err)
		plan.Request.Seen = plan.Digest()
		r.sell("bob", "carol", "7f3a", 40)
		_, err = rollbacks.Run(s.Context(), plan, nil)
		require.ErrorIs(s, err, rollback.ErrChanged)
		assert.Equal(s, []string{"7f3a"}, r.hero("carol").Bag)
		page := u.get(progressAddress("late")).is(200, "changed nothing", "Its plan changed")
		u.get(page.all(`id="again" href="([^"]*)"`)[0]).is(200, "Roll back 3 records", "If the plan keeps changing")
		_, err = rollbacks.Run(s.Context(), plan, nil)
		assert.ErrorIs(s, err, custody.ErrExists)
	})
}

func TestClashStopsARollbackAndLeavesNoValueBehind(t *testing.T) {
	r := onSQLite(t).realm()
	u, then := r.as(auth.Admin), r.market()
	_, err := custody.NewIndex(t.Context(), r.heroes, "name", custody.IndexOptions{Paths: []string{"$.Name"}, Unique: true})
	require.NoError(t, err)
	r.remove("alice")
	rollbacks := rollback.New(r.core)
	plan, err := rollbacks.Plan(t.Context(), rollback.Request{Kind: "hero", ID: "alice", To: then, Name: "clash", By: admin.By{Actor: "ana"}}, nil)
	require.NoError(t, err)
	r.born("dave", hero{Name: "Alice"})
	_, err = rollbacks.Run(t.Context(), plan, nil)
	require.ErrorIs(t, err, custody.ErrExists)
	assert.NotContains(t, u.get(progressAddress("clash")).is(200, "has taken a unique value").body, "Alice")
	page := u.get(about("/record/undelete", "hero", "alice")).is(200, "These clashes stop the rollback", `hero "dave" has it`)
	assert.NotContains(t, page.body, `id="confirm"`)
}

// stall runs a rollback of alice up to a phase, and leaves it standing there as a dead process would.
func (r realm) stall(name string, to time.Time, phase rollback.Phase) {
	rollbacks := rollback.New(r.core)
	plan, err := rollbacks.Plan(r.Context(), rollback.Request{Kind: "hero", ID: "alice", To: to, Name: name, By: admin.By{Actor: "bo"}}, nil)
	require.NoError(r, err)
	reached, ended := make(chan struct{}), make(chan struct{})
	stand := sync.OnceFunc(func() {
		close(reached)
		<-r.Context().Done()
	})
	go func() {
		defer close(ended)
		_, _ = rollbacks.Run(r.Context(), plan, func(p rollback.Progress) {
			if p.Phase == phase && (p.Done > 0 || phase != rollback.Holding) {
				stand()
			}
		})
	}()
	r.Cleanup(func() { <-ended })
	<-reached
}

func TestStoppedRollbackIsAbandonedOrResumed(t *testing.T) {
	onEachEngine(t, func(s *site) {
		r, u := s.realm(), newSite(s.T, s.db).as(auth.Admin)
		then := r.market()
		r.sell("alice", "bob", "7f3a", 30)
		form := u.get(planOf("alice", then)).confirmation()

		r.stall("first", then, rollback.Holding)
		u.get(about("/record", "hero", "alice")).is(409, "A rollback holds this record")
		u.get(u.get("/rollback/progress").is(303).Header.Get("Location")).is(200, "Step 1 of 3", "Abandon")
		u.confirm(form).is(409, "Another rollback is under way")
		for range 2 {
			u.outcome(u.post("/rollback/abandon?rollback=first")).is(200, "abandoned, and changed nothing")
		}
		assert.EqualValues(s, 30, r.hero("alice").Gold)

		r.stall("second", then, rollback.Restoring)
		u.post("/rollback/abandon?rollback=second").is(409, "too late to abandon", "Step 2 of 3")
		u.outcome(u.post("/rollback/resume?rollback=first")).is(200, "abandoned")
		for range 2 {
			u.outcome(u.post("/rollback/resume?rollback=second")).is(200, "The rollback is done")
		}
		assert.EqualValues(s, 0, r.hero("alice").Gold)
		u.get("/rollback/progress").is(404, "No rollback is under way")
	})
}

func TestRollbackOfAllAloneAndMistakes(t *testing.T) {
	r := onSQLite(t).realm()
	u, then := r.as(auth.Admin), r.market()
	r.sell("alice", "bob", "7f3a", 30)
	r.born("dave", hero{})
	u.get(planOf("alice", then, "alone", "on")).is(200, "Roll back 1 record", "for this record alone")
	u.get(planOf("carol", then)).is(200, "nothing to do")
	u.get(planOf("alice", then, "keep", "xp")).is(400, `field "xp" to keep`)
	u.get(planOf("alice", then.Add(time.Hour))).is(400, "has not come yet")
	u.get(about("/rollback", "hero", "alice", "to", "30d")).is(400, "History reaches back to")
	assert.Equal(t, "noon", u.get(about("/rollback", "hero", "alice", "to", "noon")).is(400, "is not a time").field("to"))

	aged := u.get(about("/rollback", "hero", "alice", "to", "1h")).is(200, "Is deleted")
	assert.Contains(t, aged.confirmation().action, "UTC", "an age is fixed when the plan is shown")

	plan := u.get(link("/rollback", "all", "on", "to", exact(then))).is(200, "Roll back 3 records")
	u.get(plan.all(`href="(/rollback/json[^"]*)"`)[0]).is(200, `"hero/dave"`)
	u.outcome(u.confirm(plan.confirmation())).is(200, "of the whole store", "is done")
	u.get(about("/record", "hero", "dave")).is(404, "deleted")
	entry := u.get("/audit").is(200, "The whole store").all(`href="(/audit/entry[^"]*)"`)[0]
	u.get(entry).is(200, "Its commit")
}

func TestUndelete(t *testing.T) {
	onEachEngine(t, func(s *site) {
		r, u := s.realm(), s.as(auth.Admin)
		r.market()
		r.remove("alice")
		r.remove("bob")
		path := u.get(about("/record", "hero", "alice")).is(404).all(`id="undelete" href="([^"]*)"`)[0]
		u.outcome(u.confirm(u.get(path).is(200, "Is undeleted").confirmation())).is(200, "is done")
		assert.Equal(s, []string{"7f3a"}, r.hero("alice").Bag)
		u.get(path).is(409, "It is not deleted")

		path = about("/record/undelete", "hero", "bob")
		form := u.get(path).confirmation()
		r.born("bob", hero{Name: "New"})
		u.confirm(form).is(409, "a new record has its ID")
		u.get(path).is(409, "a new record has its ID")
		assert.Equal(s, "New", r.hero("bob").Name)
	})
}

func TestErase(t *testing.T) {
	onEachEngine(t, func(s *site) {
		r, u := s.realm(), s.as(auth.Admin)
		r.market()
		r.sell("alice", "bob", "7f3a", 30)
		alice, err := r.heroes.Claim(s.Context(), "alice")
		require.NoError(s, err)
		path := about("/record/erase", "hero", "alice")
		life := u.get(path).is(200, "Nothing can undo", "will be handed off").field("life")
		u.post(path, "life", life, "reason", "").is(400, "A reason is needed")
		u.post(path, "reason", "T-3").is(400, "which record was seen")
		require.NoError(s, alice.Err())
		erase := func() reply {
			return u.get(u.post(path, "life", life, "reason", "T-3").is(303).Header.Get("Location"))
		}
		erase().is(200, "The record is erased", "T-3")
		assert.NotContains(s, u.get(about("/record/timeline", "hero", "alice")).is(200).body, "Alice")
		u.get(about("/record/undelete", "hero", "alice")).is(404, "erased")

		erase().is(200, "done already")
		r.born("alice", hero{Name: "Second"})
		erase().is(200, "done already")
		r.remove("alice")
		erase().is(200, "done already")
		u.get(about("/record/timeline", "hero", "alice")).is(200, "Second")
		assert.Equal(s, 1, s.audited(admin.Erased))

		path = about("/record/erase", "hero", "carol")
		life = u.get(path).field("life")
		r.remove("carol")
		r.born("carol", hero{Name: "Another"})
		u.post(path, "life", life, "reason", "T-4").is(409, "since you looked")
		assert.Equal(s, "Another", r.hero("carol").Name)
	})
}

func TestOnlyAdminsRollBackOrErase(t *testing.T) {
	r := onSQLite(t).realm()
	then := r.market()
	r.sell("alice", "bob", "7f3a", 30)
	form := r.as(auth.Admin).get(planOf("alice", then)).confirmation()
	for _, role := range []auth.Role{auth.ReadOnly, auth.Server} {
		u := r.as(role)
		u.confirm(form).is(403)
		for _, path := range []string{"/rollback", "/rollback/json", "/record/undelete", "/record/erase"} {
			u.get(about(path, "hero", "alice")).is(403)
		}
		for _, path := range []string{"/rollback/resume", "/rollback/abandon", "/record/erase"} {
			u.post(about(path, "hero", "alice"), "reason", "T-1", "life", "0-false").is(403)
		}
	}
	assert.EqualValues(t, 30, r.hero("alice").Gold)
}
