package lease

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/custody/custody/internal/background"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
)

// topics wakes those who poll before their time. A topic is a holder that has signals, or a token that was released.
// Nothing depends on a wake-up arriving.
type topics struct {
	mu       sync.Mutex
	watchers map[int64][]chan struct{}
	outbox   chan int64
}

func (t *topics) init() {
	t.watchers, t.outbox = map[int64][]chan struct{}{}, make(chan int64, 4096)
}

func (t *topics) wake(topic int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, ch := range t.watchers[topic] {
		background.Nudge(ch)
	}
}

// Watch returns a channel that receives when anyone announces topic, and a function that stops it.
func (k *Keeper) Watch(topic int64) (<-chan struct{}, func()) {
	t, ch := &k.topics, make(chan struct{}, 1)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watchers[topic] = append(t.watchers[topic], ch)
	return ch, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.watchers[topic] = slices.DeleteFunc(t.watchers[topic], func(other chan struct{}) bool { return other == ch })
		if len(t.watchers[topic]) == 0 {
			delete(t.watchers, topic)
		}
	}
}

// Announce wakes the watchers of a topic in every process. It does not wait.
func (k *Keeper) Announce(topic int64) {
	k.topics.wake(topic)
	select {
	case k.topics.outbox <- topic:
	default:
	}
}

func (k *Keeper) keepNotifying() {
	ctx := k.background.Context()
	for {
		select {
		case <-ctx.Done():
			return
		case topic := <-k.topics.outbox:
			topics := []int64{topic}
			for range len(k.topics.outbox) {
				topics = append(topics, <-k.topics.outbox)
			}
			_ = k.call(ctx, func(ctx context.Context) error { return k.db.Notify(ctx, topics) })
		}
	}
}

func (k *Keeper) keepListening() {
	ctx := k.background.Context()
	fresh := retry.NewPause(10*time.Millisecond, time.Second)
	pause := fresh
	for {
		began := time.Now()
		if _ = k.db.Listen(ctx, k.topics.wake); time.Since(began) > time.Second {
			pause = fresh
		}
		if !pause.Sleep(ctx) {
			return
		}
	}
}

// AlertAgain leaves, in the background and without retrying, a signal for whoever holds each alert's record now.
func (k *Keeper) AlertAgain(alerts []engine.Alert) {
	queries := make([]engine.Query, len(alerts))
	for i, a := range alerts {
		queries[i].Key = a.Key
	}
	k.background.Go(func() {
		ctx := k.background.Context()
		records, _ := k.loader.Load(ctx, queries...)
		for i, r := range records {
			s := engine.Signal{ID: record.Random(), Holder: r.Holder, Key: r.Key, Token: r.Token, Reason: alerts[i].Reason}
			if r.Holder != 0 && k.call(ctx, func(ctx context.Context) error { return k.db.Post(ctx, s) }) != nil {
				return
			}
		}
	})
}

// MaxSignals is the most signals that Signals returns at once.
const MaxSignals = 1000

// Signals returns signals that wait for a holder. They come again until they are dismissed.
func (k *Keeper) Signals(ctx context.Context, holder int64) (signals []engine.Signal, err error) {
	err = k.call(ctx, func(ctx context.Context) error {
		signals, err = k.db.Signals(ctx, holder, MaxSignals)
		return err
	})
	return signals, err
}

// Dismiss removes signals.
func (k *Keeper) Dismiss(ctx context.Context, signals ...engine.Signal) error {
	if len(signals) == 0 {
		return nil
	}
	return k.call(ctx, func(ctx context.Context) error { return k.db.Dismiss(ctx, signals) })
}
