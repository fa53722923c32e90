package core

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

// bells wake those who poll before their time. A topic is a holder that has signals, or a token that was released.
// Nothing depends on a bell being heard.
type bells struct {
	mu       sync.Mutex
	watchers map[int64][]chan struct{}
	outbox   chan int64
}

func (b *bells) init() {
	b.watchers, b.outbox = map[int64][]chan struct{}{}, make(chan int64, 4096)
}

func (b *bells) ring(topic int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, ch := range b.watchers[topic] {
		background.Nudge(ch)
	}
}

// Watch returns a channel that receives when anyone announces topic, and a function that stops it.
func (c *Core) Watch(topic int64) (<-chan struct{}, func()) {
	b, ch := &c.bells, make(chan struct{}, 1)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watchers[topic] = append(b.watchers[topic], ch)
	return ch, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.watchers[topic] = slices.DeleteFunc(b.watchers[topic], func(other chan struct{}) bool { return other == ch })
		if len(b.watchers[topic]) == 0 {
			delete(b.watchers, topic)
		}
	}
}

// Announce wakes the watchers of a topic in every process. It does not wait.
func (c *Core) Announce(topic int64) {
	c.bells.ring(topic)
	select {
	case c.bells.outbox <- topic:
	default:
	}
}

func (c *Core) keepNotifying() {
	ctx := c.Background.Context()
	for {
		select {
		case <-ctx.Done():
			return
		case topic := <-c.bells.outbox:
			topics := []int64{topic}
			for range len(c.bells.outbox) {
				topics = append(topics, <-c.bells.outbox)
			}
			_ = c.Call(ctx, func(ctx context.Context) error { return c.Engine.Notify(ctx, topics) })
		}
	}
}

func (c *Core) keepListening() {
	ctx := c.Background.Context()
	pause := retry.NewPause(10*time.Millisecond, time.Second)
	for {
		_ = c.Engine.Listen(ctx, c.bells.ring)
		if !pause.Sleep(ctx) {
			return
		}
	}
}

// AlertAgain leaves, in the background and without retrying, a signal for whoever holds each alert's record now.
func (c *Core) AlertAgain(alerts []engine.Alert) {
	queries := make([]engine.Query, len(alerts))
	for i, a := range alerts {
		queries[i].Key = a.Key
	}
	c.Background.Go(func() {
		ctx := c.Background.Context()
		records, _ := c.Loader.Load(ctx, queries...)
		for i, r := range records {
			s := engine.Signal{ID: record.Random(), Holder: r.Holder, Key: r.Key, Token: r.Token, Reason: alerts[i].Reason}
			if r.Holder != 0 && c.Call(ctx, func(ctx context.Context) error { return c.Engine.Post(ctx, s) }) != nil {
				return
			}
		}
	})
}

// MaxSignals is the most signals that Signals returns at once.
const MaxSignals = 1000

// Signals returns signals that wait for a holder. They come again until they are dismissed.
func (c *Core) Signals(ctx context.Context, holder int64) (signals []engine.Signal, err error) {
	err = c.Call(ctx, func(ctx context.Context) error {
		signals, err = c.Engine.Signals(ctx, holder, MaxSignals)
		return err
	})
	return signals, err
}

// Dismiss removes signals.
func (c *Core) Dismiss(ctx context.Context, signals ...engine.Signal) error {
	if len(signals) == 0 {
		return nil
	}
	return c.Call(ctx, func(ctx context.Context) error { return c.Engine.Dismiss(ctx, signals) })
}
