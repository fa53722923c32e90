package sqlite

import (
	"context"
	"encoding/binary"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/custody/custody/internal/fault"
)

// rank orders the writers of all processes, lowest first. It is the time of arrival, less any head start.
type rank int64

func rankNow(headStart time.Duration) rank { return rank(time.Now().Add(-headStart).UnixNano()) }

// writerQueue admits one of this engine's writers at a time, by rank.
type writerQueue struct {
	mu      sync.Mutex
	held    bool
	waiting []*waiter // sorted by rank
}

type waiter struct {
	rank     rank
	admitted chan struct{}
}

func (g *writerQueue) enter(ctx context.Context, r rank) error {
	g.mu.Lock()
	if !g.held {
		g.held = true
		g.mu.Unlock()
		return nil
	}
	w := &waiter{r, make(chan struct{})}
	at := len(g.waiting)
	for at > 0 && g.waiting[at-1].rank > r {
		at--
	}
	g.waiting = slices.Insert(g.waiting, at, w)
	g.mu.Unlock()

	select {
	case <-w.admitted:
		return nil
	case <-ctx.Done():
	}
	g.mu.Lock()
	at = slices.Index(g.waiting, w)
	if at >= 0 {
		g.waiting = slices.Delete(g.waiting, at, at+1)
	}
	g.mu.Unlock()
	if at < 0 {
		g.leave()
	}
	return fault.Context(ctx)
}

func (g *writerQueue) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.held = len(g.waiting) > 0; g.held {
		close(g.waiting[0].admitted)
		g.waiting = g.waiting[1:]
	}
}

// outranked reports whether a writer with a lower rank than r is waiting.
func (g *writerQueue) outranked(r rank) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.waiting) > 0 && g.waiting[0].rank < r
}

func (g *writerQueue) busy() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.held
}

// queueFile is a small file on which the first of the waiting processes posts its rank, so that the others stand back.
// SQLite's lock has no queue: a process that writes without pause would keep it for ever.
//
// A notice is only a hint, so races and I/O errors on the queue file are harmless, and the notice of a process that
// has died or frozen soon lapses.
type queueFile struct {
	file *os.File
	own  rank // of this engine's notice, or 0
}

// noticeLife is how long a notice counts unless it is posted again.
const noticeLife = 100 * time.Millisecond

func (b *queueFile) read() (r rank, posted time.Time) {
	var notice [16]byte
	_, _ = b.file.ReadAt(notice[:], 0)
	return rank(binary.LittleEndian.Uint64(notice[:])), time.Unix(0, int64(binary.LittleEndian.Uint64(notice[8:])))
}

func (b *queueFile) write(r rank, posted int64) {
	var notice [16]byte
	binary.LittleEndian.PutUint64(notice[:], uint64(r))
	binary.LittleEndian.PutUint64(notice[8:], uint64(posted))
	_, _ = b.file.WriteAt(notice[:], 0)
}

// ahead reports whether another process waits with a lower rank than r.
func (b *queueFile) ahead(r rank) bool {
	first, posted := b.read()
	return first != b.own && first < r && time.Since(posted).Abs() < noticeLife
}

func (b *queueFile) post(r rank) {
	b.own = r
	b.write(r, time.Now().UnixNano())
}

// reserve keeps the turn that this engine has just had for a moment longer.
func (b *queueFile) reserve() { b.post(rankNow(2 * beatFirst)) }

func (b *queueFile) withdraw() {
	if b.own == 0 {
		return
	}
	if first, _ := b.read(); first == b.own {
		b.write(0, 0)
	}
	b.own = 0
}
