package conformance

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/rollback"
)

// economy is a store's players and letters, read from behind the API.
type economy map[record.Key]record.Record

func (w *world) economy() economy {
	page := must(w.engine.Scan(w.ctx, engine.Range{Tombstones: true, Parts: true, Limit: 10_000}))(w)
	all := economy{}
	for _, r := range page.Records {
		if r.Key.HasHistory() {
			all[r.Key] = r
		}
	}
	return all
}

// gold returns what a player or a letter holds.
func (e economy) gold(key record.Key) int {
	text := string(record.PartData(e[key].Parts, "Gold"))
	if _, _, _, isLetter := key.Letter(); isLetter {
		text, _ = strconv.Unquote(string(record.PartData(e[key].Parts, record.ValuePart)))
	}
	gold, _ := strconv.Atoi(text)
	return gold
}

// reachable returns the gold of the players, and of the letters that they can take.
func (e economy) reachable() (gold int) {
	for key, r := range e {
		if to, _, _, isLetter := key.Letter(); !isLetter || e[to].Exists() && e[to].Receives(r.Head) {
			gold += e.gold(key)
		}
	}
	return gold
}

// rollbackConservesRandomHistories trades, mails, deletes and creates at random, and rolls back to random times, across
// earlier rollbacks too. Now and then a server whose clock is ahead writes a player, and its time spreads by trade.
func rollbackConservesRandomHistories(w *world) {
	const players, total = 7, 7000
	s, o, tool := w.withHistory("a"), w.roller(), w.tool()
	seed, rounds := rand.Uint64(), 25
	if tool.Traits.Sharded() {
		rounds = 5
	}
	w.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	anyone := func() string { return fmt.Sprint("p", random.IntN(players)) }
	for i := range players {
		s.create(fmt.Sprint("p", i), total/players)
	}
	times, states := []time.Time{w.now()}, map[record.Key][]int{}
	look := func() economy {
		now := w.economy()
		for key := range now {
			states[key] = append(states[key], now.gold(key))
		}
		return now
	}
	now := look()
	for round := range rounds {
		for range 1 + random.IntN(6) {
			a, b := anyone(), anyone()
			from, to := now[record.NewKey("player", a)], now[record.NewKey("player", b)]
			gold := random.IntN(now.gold(from.Key)/2 + 1)
			switch move := random.IntN(8); {
			case !from.Exists():
				s.create(a, 0)
			case !to.Exists() || a == b:
			case move == 0:
				w.NoError(s.rename(a, fmt.Sprint(random.Int())))
				w.shift(tool, from.Key, time.Duration(random.IntN(50))*time.Millisecond)
			case move <= 2:
				s.post(a, b, gold)
			case move <= 4 && len(s.letterIDs(a)) > 0:
				s.cash(a, s.letterIDs(a)[0], a)
			case move == 5 && len(s.letterIDs(a)) == 0:
				s.pay(a, b, now.gold(from.Key))
				look()
				w.NoError(s.players.Delete(w.ctx, s.stored(a)))
			default:
				s.pay(a, b, gold)
			}
			now, times = look(), append(times, time.Now())
		}
		to := times[max(0, len(times)-1-random.IntN(12))]
		request := ofPlayer([]string{"", anyone(), anyone()}[random.IntN(3)], to)
		plan := o.roll(request).Plan
		after := w.economy()
		w.Equal(total, after.reachable(), "round %d", round)
		untouched := maps.Clone(now)
		for _, m := range slices.Concat(plan.Records, plan.Letters) {
			delete(untouched, m.Key)
			if m.Effect != rollback.Vanishes {
				w.Contains(states[m.Key], after.gold(m.Key), "%s has a state that it never had", m.Key)
			}
		}
		for key, r := range untouched {
			w.Equal(r.Head, after[key].Head, "%s is outside the plan", key)
		}
		now, times = look(), append(times, time.Now())
	}
}
