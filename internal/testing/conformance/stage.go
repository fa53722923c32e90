package conformance

import (
	"context"
	"fmt"
	"iter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// nth names one of many players.
func nth(i int) string { return fmt.Sprintf("p%05d", i) }

// inParallel runs fn for 0 to n-1 at once, and returns the first error.
func inParallel(n int, fn func(i int) error) error {
	var g errgroup.Group
	for i := range n {
		g.Go(func() error { return fn(i) })
	}
	return g.Wait()
}

// crowd creates and claims n players.
func (s *server) crowd(n, gold int) []*session {
	s.w.Helper()
	sessions := make([]*session, n)
	s.w.NoError(inParallel(n, func(i int) (err error) {
		if _, err = s.players.Create(s.w.ctx, nth(i), player{Gold: gold}); err == nil {
			sessions[i], err = s.players.Claim(s.w.ctx, nth(i))
		}
		return err
	}))
	return sessions
}

// startClaim claims in a goroutine. The function that it returns waits for the session.
func (s *server) startClaim(id string) (<-chan error, func() *session) {
	var claimed *session
	result := start(func() (err error) {
		claimed, err = s.players.Claim(s.w.ctx, id)
		return err
	})
	return result, func() *session {
		s.w.Helper()
		s.w.NoError(await(s.w, result))
		return claimed
	}
}

// occupy keeps a session in a Tx, which adds gold and commits when the returned function is called.
func (s *server) occupy(held *session, gold int) (commit func()) {
	s.w.Helper()
	inside, leave := make(chan struct{}, 1), make(chan struct{})
	result := start(func() error {
		return s.Tx(s.w.ctx, func(ctx context.Context) error {
			err := credit(ctx, held, gold)
			select {
			case inside <- struct{}{}:
			default:
			}
			select {
			case <-leave:
			case <-s.w.Context().Done():
			}
			return err
		})
	})
	await(s.w, inside)
	return func() {
		s.w.Helper()
		close(leave)
		s.w.NoError(await(s.w, result))
	}
}

// jam occupies every lane of the server's writer, so that its commits queue until heal.
func (s *server) jam() {
	s.w.Helper()
	for range s.w.engine.Traits().Lanes {
		id := fmt.Sprint("jam", record.Random())
		t := s.trap(holdCommit, record.NewKey("player", id))
		start(func() error { return errOf(s.players.Create(s.w.ctx, id, player{})) })
		await(s.w, t.caught)
	}
}

// awaitBeats returns once n more of the server's heartbeats have been stored.
func (s *server) awaitBeats(n int64) {
	s.w.Helper()
	n += s.beats.Load()
	s.w.until("the server's heart beats", func() bool { return s.beats.Load() >= n })
}

// row returns the server's row as a holder.
func (s *server) row() engine.Holder {
	s.w.Helper()
	rows := must(s.w.engine.Holders(s.w.ctx, s.holder.Load()))(s.w)
	s.w.Len(rows, 1)
	return rows[0]
}

// expire silences a server with a short lease, and waits until another has seen it expire.
func (s *server) expire() {
	s.w.Helper()
	s.failBeats.Store(true)
	s.w.until("the server knows that it is silent", func() bool { return s.Health(s.w.ctx) != nil })
	s.w.until("the lease expires", func() bool { return s.row().Expired })
}

// watchful makes a server beat, and so notice that others have expired, five times a second.
func watchful(o *custody.Options) { o.Lease = time.Second }

// raw returns a record as the database has it.
func (w *world) raw(key record.Key) record.Record {
	w.Helper()
	return must(w.engine.Load(w.ctx, []engine.Query{{Key: key, Parts: true}}))(w)[0]
}

// partsOf returns the stored JSON of a record, by part.
func (w *world) partsOf(key record.Key) map[string]string {
	w.Helper()
	parts := map[string]string{}
	for _, p := range w.raw(key).Parts {
		parts[p.Name] = string(p.Data)
	}
	return parts
}

// rewind puts a record back as raw once showed it, as a failover to a standby that was behind does.
func (w *world) rewind(to record.Record) {
	w.Helper()
	now := w.raw(to.Key)
	op := engine.Op{Key: to.Key, Mode: engine.Write, Version: now.Version, Token: now.Token, Next: to.Head, Parts: to.Parts}
	if to.Version == 0 {
		op.Mode = engine.Purge
	}
	holder, lane := record.Random(), engine.Lane{ID: record.Random()}
	if w.engine.Traits().Sharded() {
		lane.Bucket = to.Key.Bucket()
	}
	must(w.engine.Beat(w.ctx, engine.Beat{Holder: holder, Name: "failover", Lease: never}))(w)
	w.NoError(w.engine.OpenLane(w.ctx, lane, holder))
	batch := engine.Batch{Lane: lane, Seq: 1, Wait: true, Groups: []engine.Group{{Ops: []engine.Op{op}}}}
	w.Equal([]engine.Verdict{engine.Applied}, must(w.engine.Apply(w.ctx, batch))(w))
}

func (w *world) census() engine.Census {
	w.Helper()
	census := must(w.engine.Census(w.ctx))(w)
	delete(census.Kinds, record.TypesKind) // every case declares its kinds
	return census
}

// collect drains a list up to its first error.
func collect[V any](list iter.Seq2[V, error]) (all []V, err error) {
	for v, err := range list {
		if err != nil {
			return all, err
		}
		all = append(all, v)
	}
	return all, nil
}
