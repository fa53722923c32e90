package search

import (
	"context"
	"maps"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/record"
)

// A rank is a count of the entries ahead, which takes long far down. So while such ranks are in demand, a process keeps a
// ladder: the rank of every 256th entry. It then counts only from the record to the next rung.
const (
	exactRanks  = 10_000
	rungEvery   = 256
	maxRankLag  = 10 * time.Second
	renewLadder = maxRankLag / 2
)

type ladder struct {
	engine.Found
	read     time.Time // when its scan began
	wanted   time.Time // when a rank below exactRanks was last asked for
	renewing bool
}

// ladders has one ladder for each range and direction.
type ladders struct {
	mu     sync.Mutex
	bySeek map[engine.Seek]ladder
}

// Rank returns one more than the number of a query's entries that come before the record's best one.
func (x *Index) Rank(ctx context.Context, key record.Key, q index.Query) (int64, error) {
	if q.After != "" {
		return 0, fault.New(fault.Invalid, "a rank is counted from the start of a query, so it takes no cursor")
	}
	all, err := x.Seek(q)
	if err != nil {
		return 0, err
	}
	r, err := x.load(ctx, engine.Query{Key: key, Parts: true})
	if err != nil {
		return 0, err
	}
	values := slices.DeleteFunc(x.EntriesOf(r.Parts), func(v string) bool { return v < all.From || v >= all.To })
	if len(values) == 0 {
		if _, err := x.seek(ctx); err != nil {
			return 0, err
		}
		return 0, x.Error(fault.NotFound, "has no entry for the record that the query selects")
	}
	ahead, value := all, values[0]
	if ahead.Want = engine.Count; all.Descending {
		value = values[len(values)-1]
		ahead.From = value + "\x00"
	} else {
		ahead.To = value
	}
	rank, between, far := x.s.ladders.rungAfter(all, value)
	if far {
		ahead = between
	}
	found, err := x.seek(ctx, ahead)
	if err != nil {
		return 0, err
	}
	if far {
		rank = max(rank-found[0].Count, exactRanks+1)
	} else {
		rank = found[0].Count + 1
	}
	if rank > exactRanks {
		x.s.wantLadder(all)
	}
	return rank, nil
}

// rungAfter returns the rank of the first rung that is not ahead of value, and the entries from value up to that rung.
// It reports false if there is no fresh ladder, or if the value may be among the exact ranks.
func (ls *ladders) rungAfter(all engine.Seek, value string) (rank int64, between engine.Seek, ok bool) {
	ls.mu.Lock()
	l := ls.bySeek[all]
	ls.mu.Unlock()
	i := sort.Search(len(l.Hits), func(i int) bool { return l.Hits[i].Value == value || l.Hits[i].Value > value != all.Descending })
	rank, between = l.Count+1, all
	if between.Want = engine.Count; all.Descending {
		between.To = value + "\x00"
	} else {
		between.From = value
	}
	if i < len(l.Hits) {
		if rank = l.Hits[i].Rank; all.Descending {
			between.From = l.Hits[i].Value + "\x00"
		} else {
			between.To = l.Hits[i].Value
		}
	}
	return rank, between, time.Since(l.read) < maxRankLag && rank > exactRanks+rungEvery
}

// wantLadder notes a far rank. From the second within maxRankLag, it keeps the ladder fresh in the background.
func (s *Searcher) wantLadder(all engine.Seek) {
	ls, now := &s.ladders, time.Now()
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l, known := ls.bySeek[all]
	if !known {
		if ls.bySeek == nil {
			ls.bySeek = map[engine.Seek]ladder{}
		}
		maps.DeleteFunc(ls.bySeek, func(_ engine.Seek, old ladder) bool { return !old.renewing && now.Sub(old.wanted) > maxRankLag })
	}
	if !l.renewing && now.Sub(l.wanted) < maxRankLag && now.Sub(l.read) > renewLadder {
		l.renewing = s.core.Background.Go(func() { s.renew(all) })
	}
	l.wanted = now
	ls.bySeek[all] = l
}

func (s *Searcher) renew(all engine.Seek) {
	seek, began := all, time.Now()
	seek.Want, seek.Limit = engine.Ladder, rungEvery
	found, err := s.core.Seek(s.core.Background.Context(), seek)
	ls := &s.ladders
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.bySeek[all]
	if l.renewing = false; err == nil { // otherwise ranks are counted, which reports the fault
		l.Found, l.read = found[0], began
	}
	ls.bySeek[all] = l
}
