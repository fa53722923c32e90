package search

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

// sharedReads lets callers who want the same page, such as a top 100, share one read of it.
// Nobody joins a read that has begun, so each caller sees every commit that came before its call.
type sharedReads struct {
	mu   sync.Mutex
	next map[pageID]*sharedRead // has a key while that page is being read; nil if nobody waits for the read after it
}

// pageID tells pages apart. The same seek may be refused for one user and not for another.
type pageID struct {
	engine.Seek
	user *Index
}

type sharedRead struct {
	done  chan struct{}
	found engine.Found
	err   error
}

// readPage answers one seek. The records in the answer may be shared, so they must not be changed.
func (x *Index) readPage(ctx context.Context, seek engine.Seek) (engine.Found, error) {
	s, id := &x.s.shared, pageID{seek, x}
	s.mu.Lock()
	r, reading := s.next[id]
	if !reading {
		if s.next == nil {
			s.next = map[pageID]*sharedRead{}
		}
		s.next[id] = nil
		s.mu.Unlock()
		defer x.readNext(id)
		return x.seekOne(ctx, seek)
	}
	if r == nil {
		r = &sharedRead{done: make(chan struct{})}
		s.next[id] = r
	}
	s.mu.Unlock()
	select {
	case <-r.done:
		found := r.found
		found.Hits = slices.Clone(found.Hits)
		return found, r.err
	case <-ctx.Done():
		return engine.Found{}, fault.Context(ctx)
	}
}

// readNext starts the read that callers are waiting for, if there is one.
func (x *Index) readNext(id pageID) {
	s := &x.s.shared
	s.mu.Lock()
	r := s.next[id]
	if s.next[id] = nil; r == nil {
		delete(s.next, id)
	}
	s.mu.Unlock()
	if r == nil {
		return
	}
	work := func() {
		life := x.s.core.Background.Context()
		if r.found, r.err = x.seekOne(life, id.Seek); life.Err() != nil {
			r.err = fault.Closed()
		}
		close(r.done)
		runtime.Gosched() // its callers get a turn first, so that those who ask again share the next read
		x.readNext(id)
	}
	if !x.s.core.Background.Go(work) {
		work() // it fails at once
	}
}

func (x *Index) seekOne(ctx context.Context, seek engine.Seek) (engine.Found, error) {
	found, err := x.seek(ctx, seek)
	if err != nil {
		return engine.Found{}, err
	}
	return found[0], nil
}
