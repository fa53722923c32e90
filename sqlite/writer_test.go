package sqlite

import (
	"bytes"
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, long, time.Millisecond)
}

func queued(s *store) int {
	g := &s.writer.writerQueue
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.waiting)
}

func TestWritersGoByRank(t *testing.T) {
	s := open(t, tempPath(t), long)
	tx := begin(t, s, engine.TxOptions{})
	var wg sync.WaitGroup
	var order []int
	for i, headStart := range []time.Duration{inOrder, inOrder, leaseFirst, beatFirst} {
		wg.Go(func() {
			assert.NoError(t, s.writer.write(t.Context(), headStart, volatile, func(*conn) error {
				order = append(order, i)
				return nil
			}))
		})
		eventually(t, func() bool { return queued(s) == i+1 })
	}
	require.NoError(t, tx.Rollback())
	wg.Wait()
	assert.Equal(t, []int{3, 2, 0, 1}, order)
}

func TestABeatPassesAWriterThatWaitsForAnotherProcess(t *testing.T) {
	path := tempPath(t)
	s := open(t, path, long)
	tx := begin(t, open(t, path, long), engine.TxOptions{})
	first := func() rank {
		r, _ := s.writer.queueFile.read()
		return r
	}

	var wg sync.WaitGroup
	wg.Go(func() {
		assert.NoError(t, s.writer.write(t.Context(), inOrder, volatile, func(c *conn) error {
			beaten, err := c.query(`SELECT 1 FROM custody_holders`).row(nil)
			assert.True(t, beaten)
			return err
		}))
	})
	eventually(t, func() bool { return first() != 0 })
	wg.Go(func() {
		_, err := s.Beat(t.Context(), engine.Beat{Holder: 1, Lease: long})
		assert.NoError(t, err)
	})
	eventually(t, func() bool { return first() < rankNow(beatFirst) })
	freed := time.Now()
	require.NoError(t, tx.Rollback())
	wg.Wait()

	holders, err := s.Holders(t.Context())
	require.NoError(t, err)
	assert.False(t, holders[0].Started.Before(freed.Truncate(time.Microsecond)), "a beat takes the time once it has the lock")
}

func TestAWriterStandsBackForAnEarlierNoticeUntilItLapses(t *testing.T) {
	s := open(t, tempPath(t), long)
	posted := time.Now()
	s.writer.queueFile.write(rankNow(inOrder), posted.UnixNano())
	openLane(t, s)
	assert.GreaterOrEqual(t, time.Since(posted), noticeLife)
}

func TestAFullDiskIsTransientAndLosesNothing(t *testing.T) {
	s := open(t, tempPath(t), long)
	l := openLane(t, s)
	l.apply(put("k/a", 0, []byte("1")))
	ops := []engine.Op{put("k/a", 1, []byte("2")), put("k/b", 0, make([]byte, 1<<20))}

	inTurn(t, s, func(w *writer) { require.NoError(t, w.conn.Exec(`PRAGMA max_page_count=50`)) })
	err := l.try(ops...)
	assert.True(t, fault.Transient(err), err)
	assert.ErrorContains(t, err, "the disk is full")
	assert.EqualValues(t, 1, version(t, s, "k/a"))

	inTurn(t, s, func(w *writer) { require.NoError(t, w.conn.Exec(`PRAGMA max_page_count=1000000`)) })
	l.apply(ops...)
}

func TestTheLogStartsAgainThoughReadersOverlap(t *testing.T) {
	s := open(t, tempPath(t), long)
	restartLogAt(t, s, 50)
	l := openLane(t, s)

	// Each reader begins before the last has ended.
	ctx, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() {
		for end := func() error { return nil }; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			tx, err := s.Begin(ctx, engine.TxOptions{ReadOnly: true})
			if err != nil {
				return
			}
			_, _ = tx.ExecContext(ctx, `SELECT count(*) FROM custody_heads`)
			_ = end()
			end = tx.Rollback
		}
	})
	eventually(t, func() bool { return s.Pool().Open > 1 })

	restarts, last := 0, 0
	for v := int64(0); restarts < 3; v++ {
		require.Less(t, v, int64(500), "the log only grows")
		l.apply(put("k/a", v, bytes.Repeat([]byte{byte(v)}, 20<<10)))
		require.NoError(t, s.writer.write(t.Context(), inOrder, volatile, func(*conn) error {
			if pages := s.writer.logPages; pages > 0 {
				if pages < last {
					restarts++
				}
				last = pages
			}
			return nil
		}))
	}
}
