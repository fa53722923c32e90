package sqlite

import (
	"context"
	"encoding/binary"
	"sync"
	"time"
)

// flag is a place in the queue file, after the writers' notice. Like that notice, it lapses unless it is raised again.
type flag int64

const (
	readOpen    flag = 16 // one of the game's reads has been open for a while
	readsPaused flag = 24 // the game's reads are not to begin
	signatureAt      = 32 // see queueFile.sign
)

func (b *queueFile) set(f flag, raised int64) {
	_, _ = b.file.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(raised)), int64(f))
}

func (b *queueFile) raise(f flag) { b.set(f, time.Now().UnixNano()) }
func (b *queueFile) clear(f flag) { b.set(f, 0) }

func (b *queueFile) shows(f flag) bool {
	var raised [8]byte
	_, _ = b.file.ReadAt(raised[:], int64(f))
	return time.Since(time.Unix(0, int64(binary.LittleEndian.Uint64(raised[:])))).Abs() < noticeLife
}

// keep raises a flag after a moment, and keeps it up until stop is called or limit has passed.
func (b *queueFile) keep(f flag, limit time.Duration) (stop func() bool) {
	const every = noticeLife / 5
	var (
		mu    sync.Mutex
		timer *time.Timer
	)
	mu.Lock()
	defer mu.Unlock()
	until := time.Now().Add(limit)
	timer = time.AfterFunc(every, func() {
		mu.Lock()
		defer mu.Unlock()
		if time.Now().Before(until) {
			b.raise(f)
			timer.Reset(every)
		}
	})
	return func() bool {
		mu.Lock()
		defer mu.Unlock()
		until = time.Time{}
		return timer.Stop()
	}
}

// await returns once a flag is down, or ctx has ended.
func (b *queueFile) await(ctx context.Context, f flag) error {
	for b.shows(f) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(noticeLife / 20):
		}
	}
	return nil
}
