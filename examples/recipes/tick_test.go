package recipes_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/custody/custody"
)

// Run calls step on each tick, until the session ends, another server wants the hero or ctx ends.
func Run(ctx context.Context, s *custody.Session[Hero], ticks <-chan time.Time, step func(*Point)) error {
	wanted := s.Wanted()
	var at Point // the engine's copy
	if err := s.View(ctx, func(h *Hero) { at = h.At }); err != nil {
		return err
	}
	write := func(h *Hero) error {
		h.At = at
		return nil
	}
	leave := func() error {
		ctx := context.WithoutCancel(ctx)
		return errors.Join(s.Update(ctx, write), s.Release(ctx))
	}
	for {
		select {
		case <-ticks:
			step(&at)
			// While a Tx has the hero or the database is away, a later tick catches up.
			err := s.TryUpdate(ctx, write)
			if err != nil && !errors.Is(err, custody.ErrBusy) && !errors.Is(err, custody.ErrUnavailable) {
				return err
			}
		case <-wanted:
			return leave()
		case <-ctx.Done():
			return leave()
		case <-s.Done():
			return s.Err()
		}
	}
}

func Example_tickLoop() {
	ctx := context.Background()
	east, west, cleanUp := twoServers()
	defer cleanUp()

	ada := sure(east.Login(ctx, "account-1", "Ada"))
	ticks, result := make(chan time.Time), make(chan error)
	go func() { result <- Run(ctx, ada, ticks, func(at *Point) { at.X += 1.5 }) }()
	for range 3 {
		ticks <- time.Now()
	}

	moved := sure(west.Login(ctx, "account-1", "Ada"))
	orDie(<-result)
	orDie(moved.View(ctx, func(h *Hero) { fmt.Printf("%+v\n", h.At) }))
	// Output: {X:4.5 Y:0}
}
