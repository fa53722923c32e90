package main

import (
	"context"
	"regexp"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/rollback"
)

type miser struct{ Gold, XP int64 }

func (m miser) Assets(t *custody.Tally) { t.Add("gold", m.Gold) }

func TestAnOperatorRollsBackAndUndeletes(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	ctx, g := s.Context(), s.game()
	misers, err := custody.NewKind(g.store, "miser", custody.KindOptions[miser]{})
	require.NoError(s, err)
	for _, id := range []string{"ada", "\x1b[2J"} {
		_, err := misers.Create(ctx, id, miser{Gold: 100})
		require.NoError(s, err)
	}
	ada := func() miser {
		r, err := misers.Get(ctx, "ada")
		require.NoError(s, err)
		return r.Value
	}
	to := time.Now()
	_, err = custody.Once(ctx, g.store, "order-1", 1, func(ctx context.Context) (int, error) {
		from, _ := misers.Edit(ctx, "ada")
		other, _ := misers.Edit(ctx, "\x1b[2J")
		from.Gold, from.XP, other.Gold = 70, 9, 135
		return 0, custody.Mint(ctx, "gold", 5, "shop")
	})
	require.NoError(s, err)
	command := []string{"rollback", "miser", "ada", "--to", exact(to), "--keep", "XP"}

	shown := s.ok(append(command, "--dry-run")...)
	assert.Regexp(s, `(?s)2 records, 0 letters and 1 once-key.*-35 gold +through .*\+30 gold.*may be delivered again.*gold +-5`, shown)
	assert.NotContains(s, shown, "\x1b")
	point := regexp.MustCompile(`"ada" +goes back to (\S+)`).FindStringSubmatch(shown)
	require.NotNil(s, point, shown)
	assert.Contains(s, s.ok("get", "miser", "ada", "--at", point[1]), `"Gold": 100`)
	plan := decoded[rollback.Plan](s, append(command, "--dry-run")...)[0]
	assert.Equal(s, map[string]int64{"gold": 30}, plan.Records[1].Gains)
	assert.Empty(s, plan.Obstacles)
	s.fails(exitRefused, "holds an asset which it has traded", append(command, "--keep", "Gold", "--yes")...)
	s.fails(exitUsage, "--yes", command...)
	s.fails(exitUsage, "name a record", "rollback", "--to", "1h")
	s.fails(exitUsage, "history reaches back", "rollback", "--all", "--to", "8d")
	s.fails(exitNotFound, "no rollback", "rollback", "--resume")
	assert.Equal(s, miser{70, 9}, ada())

	plan.Request.Actor = "gm"
	dead, rollbacks := make(chan struct{}), rollback.New(s.core("killed"))
	go func() {
		defer close(dead)
		_, _ = rollbacks.Run(ctx, &plan, func(p rollback.Progress) {
			if p.Phase == rollback.Restoring {
				runtime.Goexit()
			}
		})
	}()
	<-dead
	assert.Contains(s, s.ok("rollback", "--status"), "by gm is under way: restoring, 0 of 3")
	assert.Regexp(s, `\$rollback +rollback +- +- +3 `, s.ok("status"))
	assert.Regexp(s, `ada .* a rollback`, s.ok("list", "--held-by", "$rollback"))
	s.fails(exitRefused, "rolling it back", "get", "miser", "ada")
	s.fails(exitRefused, "rolling it back", "erase", "miser", "ada", "--yes")
	s.fails(exitRefused, "--resume", append(command, "--yes")...)
	s.fails(exitRefused, "resume it", "rollback", "--abandon")
	s.ok("rollback", "--resume")
	assert.Equal(s, miser{100, 9}, ada())

	s.input("y\n").ok("delete", "miser", "ada")
	assert.Contains(s, s.input("y\n").ok("undelete", "miser", "ada", "--reason", "oops"), "Rolled back 1 record,")
	assert.Equal(s, miser{100, 9}, ada())
	assert.Equal(s, "oops", decoded[admin.Entry](s, "audit")[0].Reason)
	s.ok("check")
}

func TestUndeleteSaysHowToGetPastWhatIsInItsWay(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	ctx := s.Context()
	misers, err := custody.NewKind(s.game().store, "miser", custody.KindOptions[miser]{})
	require.NoError(s, err)
	_, err = custody.NewIndex(ctx, misers, "xp", custody.IndexOptions{Paths: []string{"$.XP"}, Unique: true})
	require.NoError(s, err)
	create := func(id string, m miser) {
		_, err := misers.Create(ctx, id, m)
		require.NoError(s, err)
	}
	create("ada", miser{500, 7})
	s.input("y\n").ok("delete", "miser", "ada")
	create("bob", miser{0, 7})
	_, note := s.exits(exitRefused, "undelete", "miser", "ada", "--yes")
	assert.Contains(s, note, "custody edit")
	assert.NotContains(s, note, "keep", "a deleted record has no field to keep")
	s.ok("erase", "miser", "bob", "--yes")

	create("ada", miser{1, 0}) // as her next login does
	_, note = s.exits(exitRefused, "undelete", "miser", "ada", "--yes")
	to := regexp.MustCompile(`roll it back to (\S+)`).FindStringSubmatch(note)
	require.NotNil(s, to, note)
	s.ok("rollback", "miser", "ada", "--to", to[1], "--yes")
	ada, err := misers.Get(ctx, "ada")
	require.NoError(s, err)
	assert.Equal(s, miser{500, 7}, ada.Value)
	s.fails(exitRefused, "it is not deleted", "undelete", "miser", "ada", "--yes")
}
