//go:build unix

package sqlite

import (
	"bytes"
	"context"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

func size(t *testing.T, path string) int64 {
	t.Helper()
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Size()
}

// restarts counts how often the log has started again, which its header records.
func restarts(t *testing.T, path string) byte {
	t.Helper()
	log, err := os.Open(path + "-wal")
	require.NoError(t, err)
	defer log.Close()
	var sequence [1]byte
	_, err = log.ReadAt(sequence[:], 15)
	require.NoError(t, err)
	return sequence[0]
}

func TestTheLogStartsAgainThoughLongReadsOverlap(t *testing.T) {
	const length = 600 * time.Millisecond
	path := tempPath(t)
	s := open(t, path, long)
	l := openLane(t, s)

	ctx, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	for _, reader := range []*store{s, open(t, path, long)} {
		wg.Go(func() {
			for ctx.Err() == nil {
				tx, err := reader.Begin(ctx, engine.TxOptions{ReadOnly: true})
				if err != nil {
					assert.ErrorIs(t, err, fault.Canceled)
					return
				}
				_, _ = tx.ExecContext(ctx, `SELECT count(*) FROM custody_heads`)
				time.Sleep(length)
				_ = tx.Rollback()
			}
		})
		time.Sleep(length / 2)
	}

	restartLogAt(t, s, 200)
	for v, before := int64(0), restarts(t, path); restarts(t, path)-before < 2; v++ {
		require.Less(t, v, int64(400), "the log only grows")
		l.apply(put("k/a", v, bytes.Repeat([]byte{byte(v)}, 20<<10)))
		time.Sleep(20 * time.Millisecond)
	}
}

func TestABackupKeepsNoReadWaiting(t *testing.T) {
	s := open(t, tempPath(t), long)
	restartLogAt(t, s, 5)
	l := openLane(t, s)
	require.NoError(t, s.Snapshot(t.Context(), func(engine.Scanner) error {
		for v := range int64(3) {
			l.apply(put("k/a", v, bytes.Repeat([]byte{byte(v)}, 20<<10)))
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			tx, err := s.Begin(ctx, engine.TxOptions{ReadOnly: true})
			require.NoError(t, err)
			require.NoError(t, tx.Rollback())
		}
		return nil
	}))
}

func init() {
	roles["save on a small disk"] = func(t *testing.T, path string) {
		const disk = 2 << 20
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: disk, Max: disk}))
		s := open(t, path, long)
		l := openLane(t, s)
		run(t, s, `CREATE TABLE blobs AS SELECT randomblob(100 << 10) AS data`)
		autocommit := func(int64) error {
			tx := begin(t, s, engine.TxOptions{Autocommit: true})
			defer tx.Rollback() //nolint:errcheck // the statement's error says more
			_, err := tx.ExecContext(t.Context(), `UPDATE blobs SET data = randomblob(100 << 10)`)
			return err
		}
		save := func(v int64) error { return l.try(put("k/a", v, bytes.Repeat([]byte{byte(v)}, 100<<10))) }
		for i, write := range []func(int64) error{autocommit, save} {
			failures := 0
			for v := range int64(60) {
				if write(v) != nil {
					failures++
					require.NoError(t, write(v), "the store is stuck")
				}
			}
			assert.Positive(t, failures+i, "the log never filled the disk")
			require.NoError(t, s.Close())
			s = open(t, path, long)
			l = openLane(t, s)
		}
	}
}

func TestALogThatFillsTheDiskIsEmptied(t *testing.T) {
	spawn(t, "save on a small disk", tempPath(t)).start().succeeds()
}

func TestTheFileAlwaysHasRoomForItsLog(t *testing.T) {
	path := tempPath(t)
	s := open(t, path, long)
	openLane(t, s).apply(put("k/a", 0, make([]byte, 1<<20)))
	assert.Greater(t, size(t, path), int64(1<<20))
	run(t, s, `CREATE TABLE blobs AS SELECT zeroblob(1 << 20) AS data`)
	run(t, s)
	assert.Greater(t, size(t, path), int64(2<<20))
	faults, err := s.Verify(t.Context(), 1)
	require.NoError(t, err)
	assert.Empty(t, faults)
}
