package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

var historyCases = []func(*world){
	historyKeepsLoginsTradesAndDeletions,
	historyKeepsTheLastStateOfEachInterval,
	historyGivesATradeOneTimeWhateverTheClocks,
	historyShowsOnlyStatesThatWereStored,
	historyListsEachTransactionOfASharedCommit,
	historyKeepsTakenLettersAndOnceKeys,
	historyIsPrunedBehindTheHorizonAndNotPastAHold,
	historySkipsAKindWithoutIt,
	historyRefusesBadSettings,
}

// tool opens the store as an operator's program does.
func (w *world) tool() *core.Core {
	w.Helper()
	config := core.Config{Server: "tool", Lease: patience, MaxWait: patience, Logger: slog.New(slog.DiscardHandler)}
	config.Retry.MaxElapsed = patience
	c := must(core.Open(w.ctx, w.db, config))(w)
	w.Cleanup(func() { w.NoError(c.Close()) })
	return c
}

// withHistory opens a server whose interval does not end during the case.
func (w *world) withHistory(name string, tune ...func(*custody.Options)) *server {
	const years = 9 * 365 * 24 * time.Hour
	s := w.open(name, tune...)
	w.NoError(s.SetHistorySettings(w.ctx, custody.HistorySettings{Keep: years, Interval: years}))
	return s
}

func (s *server) points(id string) []custody.Point {
	s.w.Helper()
	return must(collect(s.players.History(s.w.ctx, id)))(s.w)
}

// pastGold returns a player's gold at each point, oldest first, and -1 where she was deleted.
func (s *server) pastGold(id string) (gold []int) {
	s.w.Helper()
	for _, p := range slices.Backward(s.points(id)) {
		r, err := s.players.At(s.w.ctx, id, p.At)
		if p.Deleted {
			s.w.ErrorIs(err, custody.ErrNotFound)
			r.Value.Gold = -1
		} else {
			s.w.NoError(err)
			s.w.Equal(p.Version, r.Version)
		}
		gold = append(gold, r.Value.Gold)
	}
	return gold
}

func (w *world) saveGold(s *session, gold int) {
	w.Helper()
	w.earn(s, gold)
	w.NoError(s.Save(w.ctx))
}

func (w *world) log(c *core.Core) []history.Commit {
	w.Helper()
	return must(collect(c.History.Log(w.ctx, history.LogRange{})))(w)
}

func historyKeepsLoginsTradesAndDeletions(w *world) {
	a, before := w.withHistory("a"), time.Now().Add(-time.Second)
	alice, bob := a.join("alice", 10), a.join("bob", 0)
	w.saveGold(alice, 1)
	w.saveGold(alice, 1) // the trade overwrites a part that has been copied aside once already
	w.NoError(a.trade(alice, bob, 5))
	w.saveGold(alice, 1)
	w.saveGold(alice, 1)
	w.NoError(alice.Delete(w.ctx))
	a.create("alice", 100)
	w.Equal([]int{10, 12, 7, 9, -1, 100}, a.pastGold("alice"))
	w.Equal([]int{0, 0, 5}, a.pastGold("bob"))

	tool := w.tool()
	log, traded := w.log(tool), a.points("bob")[0]
	w.Len(log, 1)
	w.Equal([]history.Member{{Key: "player/alice", Before: 4, After: 5}, {Key: "player/bob", Before: 2, After: 3}}, log[0].Members)
	w.Equal(custody.Point{Version: 3, At: history.Time(log[0].At), Commit: log[0].ID, Name: log[0].Transactions[0].Name, Server: "a"}, traded)
	w.Equal(log[0], must(tool.History.Commit(w.ctx, log[0].ID))(w))
	w.ErrorIs(errOf(tool.History.Commit(w.ctx, log[0].ID+"0")), custody.ErrNotFound)

	w.ErrorIs(errOf(a.players.At(w.ctx, "alice", before)), custody.ErrNotFound)
	w.ErrorIs(errOf(a.players.At(w.ctx, "alice", time.Time{})), custody.ErrInvalid)
	w.ErrorIs(errOf(a.players.Put(w.ctx, must(a.players.At(w.ctx, "alice", time.Now().Add(time.Hour)))(w))), custody.ErrConflict)
	w.Empty(a.points("nobody"))
}

// shift moves the time of a record's last change, as a writer with another clock would have left it.
func (w *world) shift(c *core.Core, key record.Key, by time.Duration) {
	w.Helper()
	r := must(c.Get(w.ctx, key))(w)
	step := write.Replace(key, write.StateOf(r), r.Written(r.Schema), nil)
	step.After.Changed = r.Changed + by.Microseconds()
	w.NoError(c.CommitSteps(w.ctx, write.Cause{Past: write.Imported}, step))
}

func historyKeepsTheLastStateOfEachInterval(w *world) {
	a, tool := w.open("a"), w.tool()
	a.create("alice", 0)
	// Her clock is ahead, so each write comes a microsecond after the last, and the third starts an interval.
	next := time.Now().Add(time.Hour).Truncate(history.Defaults().Interval)
	w.shift(tool, "player/alice", next.Sub(a.points("alice")[0].At)-3*time.Microsecond)
	for range 5 {
		a.tx(func(ctx context.Context) error { return a.creditFree(ctx, "alice", 1) })
	}
	w.Equal([]int{0, 2, 5}, a.pastGold("alice"))
	w.Equal(2, must(a.players.At(w.ctx, "alice", next))(w).Value.Gold)
}

func historyGivesATradeOneTimeWhateverTheClocks(w *world) {
	a, tool := w.open("a"), w.tool()
	a.create("alice", 10)
	a.create("bob", 0)
	w.shift(tool, "player/bob", time.Hour)
	ahead := a.points("bob")[0].At
	a.tx(func(ctx context.Context) error {
		return cmp.Or(a.creditFree(ctx, "alice", -4), a.creditFree(ctx, "bob", 4))
	})
	traded := a.points("alice")[0].At
	w.True(traded.After(ahead))
	w.Equal(traded, a.points("bob")[0].At)
	for at, want := range map[time.Time][2]int{ahead: {10, 0}, traded: {6, 4}} {
		w.Equal(want, [2]int{must(a.players.At(w.ctx, "alice", at))(w).Value.Gold, must(a.players.At(w.ctx, "bob", at))(w).Value.Gold})
	}
}

// Parts come and go, records are deleted and created again, and history is turned off and on.
func historyShowsOnlyStatesThatWereStored(w *world) {
	c, random := w.tool(), rand.New(rand.NewPCG(1, 2))
	keys := []record.Key{"thing/a", "thing/b"}
	states, parts := map[record.Key]write.State{}, map[record.Key][]record.Part{}
	stored, settings := map[string][]record.Part{}, history.Defaults()
	for n := range 150 {
		settings.Off = n%30 >= 25
		c.FollowHistory(settings)
		var steps []write.Step
		for _, i := range random.Perm(2)[:1+random.IntN(5)/4] {
			key, at := keys[i], states[keys[i]]
			change := []record.Part{{Name: []string{"x", "y", "*", "."}[random.IntN(4)], Data: fmt.Append(nil, n)}}
			switch choice := random.IntN(12); {
			case choice == 0 && at.Exists():
				steps, parts[key] = append(steps, write.Replace(key, at, at.Tombstone(), nil)), nil
				continue
			case choice < 4:
				change[0].Data = nil
			}
			steps, parts[key] = append(steps, write.Replace(key, at, at.Written(0), change)), record.Patch(parts[key], change)
		}
		w.NoError(c.Retry.Do(w.ctx, func() error { return c.CommitSteps(w.ctx, write.Cause{}, steps...) }))
		for _, s := range steps {
			states[s.Key], stored[fmt.Sprint(s.Key, s.After.Version)] = s.After, parts[s.Key]
			if random.IntN(3) == 0 {
				states[s.Key] = write.StateOf(w.raw(s.Key))
			}
		}
	}
	for _, key := range keys {
		points := must(collect(c.History.Restorable(w.ctx, key, 0)))(w)
		w.Greater(len(points), 20)
		for _, p := range points {
			w.ElementsMatch(stored[fmt.Sprint(key, p.Version)], must(c.History.Read(w.ctx, p.Point))(w).Parts, "%s at version %d", key, p.Version)
		}
	}
}

func historyListsEachTransactionOfASharedCommit(w *world) {
	const n = 12
	a := w.withHistory("a", defaults)
	a.create("bank", 0)
	sessions := a.crowd(n, 0)
	w.NoError(errors.Join(a.rush(n, func(ctx context.Context, i int, _ *player) error {
		if i%4 == 3 { // it reads a record that it does not write, so it commits by itself, on what the others left
			if _, err := a.players.Get(ctx, "nobody"); !errors.Is(err, custody.ErrNotFound) {
				return err
			}
		}
		return credit(ctx, sessions[i], 1)
	})...))
	want, total := []int{0}, 0
	for _, c := range w.log(w.tool()) {
		w.Len(c.Members, 1+len(c.Transactions))
		total += len(c.Transactions)
		want = append(want, total)
	}
	w.Equal(n, total)
	w.Equal(want, a.pastGold("bank"))
	for _, p := range a.points("bank")[:len(want)-1] {
		w.NotEmpty(p.Commit)
	}
}

func historyKeepsTakenLettersAndOnceKeys(w *world) {
	a, tool := w.withLedger("a"), w.tool()
	a.create("alice", 0)
	a.create("idle", 0)
	since := a.points("idle")[0].At.UnixMicro()
	var id string
	a.tx(func(ctx context.Context) (err error) {
		id, err = a.gifts.Send(ctx, "alice", "sword")
		return err
	})
	w.Empty(w.log(tool), "one letter is not a logged commit")
	must(custody.Once(w.ctx, a.Store, "order", 1, func(ctx context.Context) (int, error) {
		return 7, cmp.Or(errOf(a.gifts.Take(ctx, "alice", id)), a.creditFree(ctx, "alice", 1), a.Write(ctx, func(ctx context.Context, q custody.Querier) error {
			return errOf(q.ExecContext(ctx, `INSERT INTO ledger (entry) VALUES ('sword')`))
		}))
	}))(w)
	letter, log := record.NewKey("player", "alice").Mailbox("gifts")+record.Key(id), w.log(tool)
	w.Len(log, 1)
	w.True(log[0].Transactions[0].SQL)
	w.Equal([]history.Member{{Key: letter, Before: 1}, {Key: "$once/order", After: 1}, {Key: "player/alice", Before: 1, After: 2}}, log[0].Members)
	taken := must(tool.History.Read(w.ctx, must(tool.History.Before(w.ctx, letter, log[0]))(w)))(w)
	w.JSONEq(`"sword"`, string(record.PartData(taken.Parts, record.ValuePart)))
	w.False(must(tool.History.Before(w.ctx, "$once/order", log[0]))(w).Exists())
	w.False(must(tool.History.PointAt(w.ctx, letter, since))(w).Exists())
	w.ElementsMatch([]record.Key{letter, "$once/order", "player/alice"}, must(collect(tool.History.Changed(w.ctx, since)))(w))
}

func historyIsPrunedBehindTheHorizonAndNotPastAHold(w *world) {
	// A server prunes as often as the interval that it finds when it opens.
	w.NoError(w.open("first").SetHistorySettings(w.ctx, custody.HistorySettings{Interval: time.Second}))
	a, tool := w.open("a"), w.tool()
	alice, bob := a.join("alice", 10), a.join("bob", 0)
	w.NoError(a.trade(alice, bob, 1))
	time.Sleep(10 * time.Millisecond) // several of the intervals that are set below
	w.NoError(a.trade(alice, bob, 1))
	held := a.points("bob")[0].At
	w.NoError(a.trade(alice, bob, 1))
	w.NoError(tool.HoldHorizon(w.ctx, "case", held.UnixMicro()))
	w.NoError(a.SetHistorySettings(w.ctx, custody.HistorySettings{Keep: time.Millisecond, Interval: time.Millisecond}))
	w.until("the server has pruned by itself", func() bool { return len(w.log(tool)) == 2 })
	w.Equal(8, must(a.players.At(w.ctx, "alice", held))(w).Value.Gold)
	w.ErrorIs(errOf(a.players.At(w.ctx, "alice", held.Add(-time.Microsecond))), custody.ErrInvalid)

	w.NoError(tool.ReleaseHorizon(w.ctx, "case"))
	must(tool.PruneHistory(w.ctx))(w)
	w.Empty(w.log(tool))
	w.Len(a.points("alice"), 1)
	for _, row := range must(w.engine.Past(w.ctx, []engine.Moment{{Key: "player/alice"}}))(w)[0] {
		w.EqualValues(int64(math.MaxInt64), row.At, "the row %q is left", row.Name)
	}
	w.NoError(a.SetHistorySettings(w.ctx, custody.HistorySettings{}))
	w.ErrorIs(tool.HoldHorizon(w.ctx, "late", held.UnixMicro()), custody.ErrInvalid, "what was pruned does not come back")
	bytes, oldest, err := tool.HistoryExtent(w.ctx)
	w.NoError(err)
	w.Zero(oldest, "in %d bytes", bytes)
}

func historySkipsAKindWithoutIt(w *world) {
	a, tool := w.withHistory("a"), w.tool()
	zones := newKind(a, "zone", custody.KindOptions[player]{NoHistory: true})
	a.create("alice", 0)
	must(zones.Create(w.ctx, "town", player{}))(w)
	a.tx(func(ctx context.Context) error {
		must(zones.Edit(ctx, "town"))(w).Gold++
		return a.creditFree(ctx, "alice", 1)
	})
	w.Equal([]history.Member{{Key: "player/alice", Before: 1, After: 2}, {Key: "zone/town", Before: 1, After: 2, NoHistory: true}}, w.log(tool)[0].Members)
	w.Empty(must(w.engine.Notes(w.ctx, []engine.NoteRange{{Key: "zone/town", To: math.MaxInt64, Limit: 1}}))(w)[0])

	w.NoError(a.SetHistorySettings(w.ctx, custody.HistorySettings{Except: []string{"player"}}))
	b := w.open("b")
	for range 3 {
		b.tx(func(ctx context.Context) error { return b.creditFree(ctx, "alice", 1) })
	}
	w.Equal([]int{0, 1, 4}, a.pastGold("alice"))
	w.True(must(collect(tool.History.States(w.ctx, "player/alice")))(w)[1].Gap)
}

func historyRefusesBadSettings(w *world) {
	a := w.open("a")
	for _, bad := range []custody.HistorySettings{{Keep: -1}, {Interval: 1}, {Keep: time.Minute}, {Except: []string{"a/b"}}} {
		w.ErrorIs(a.SetHistorySettings(w.ctx, bad), custody.ErrInvalid, "%+v", bad)
	}
	w.Equal(custody.HistorySettings{Keep: 7 * 24 * time.Hour, Interval: 10 * time.Minute}, must(a.HistorySettings(w.ctx))(w))
}
