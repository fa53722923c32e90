package enginetest

import (
	"context"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

var openCases = []testCase{
	{"many may create a store at once", func(f *fixture) {
		var wg sync.WaitGroup
		for id := range int64(4) {
			wg.Go(func() {
				e, err := engine.Open(f.ctx, f.db, engine.Config{Lease: patience})
				if assert.NoError(f, err) {
					_, err = e.Beat(f.ctx, engine.Beat{Holder: id + 1, Lease: time.Hour})
					assert.NoError(f, err)
					assert.NoError(f, e.Close())
				}
			})
		}
		wg.Wait()
		f.e = f.other()
		assert.Len(f, f.holders(), 4)
	}},
	{"Existing creates nothing, and finds what was stored", func(f *fixture) {
		for range 2 {
			_, err := engine.Open(f.ctx, f.db, engine.Config{Lease: patience, Existing: true})
			require.ErrorIs(f, err, fault.Config)
		}
		first, err := engine.Open(f.ctx, f.db, engine.Config{Lease: patience})
		require.NoError(f, err)
		f.e = first
		h := f.create(alice, part("gold", "1"))
		require.NoError(f, first.Close())

		f.e = f.open(engine.Config{Lease: patience, Existing: true})
		f.holds(alice, h, part("gold", "1"))
	}},
	{"traits are usable", func(f *fixture) {
		traits := f.other().Traits()
		assert.Contains(f, []engine.Dialect{engine.PostgreSQL, engine.SQLite}, traits.Dialect)
		assert.Positive(f, traits.Lanes)
		assert.Positive(f, traits.Poll)
	}},
	{"an ended context stops every call", func(f *fixture) {
		f.e = f.other()
		b := f.w().batch(group(write(alice, record.Head{})))
		canceled, cancel := context.WithCancel(f.ctx)
		cancel()
		late, cancel := context.WithDeadline(f.ctx, time.Unix(1, 0))
		defer cancel()
		for name, call := range calls(f.e, b) {
			assert.Equal(f, fault.Canceled, fault.CodeOf(call(canceled)), name)
			assert.Equal(f, fault.Timeout, fault.CodeOf(call(late)), name)
		}
		f.holds(alice, record.Head{})
	}},
	{"a closed engine refuses every call", func(f *fixture) {
		e, err := engine.Open(f.ctx, f.db, engine.Config{Lease: patience})
		require.NoError(f, err)
		b := f.writer(e).batch(group(write(alice, record.Head{})))
		require.NoError(f, e.Close())
		for name, call := range calls(e, b) {
			assert.Equal(f, fault.Unavailable, fault.CodeOf(call(f.ctx)), name)
		}
		f.e = f.other()
		f.holds(alice, record.Head{})
	}},
}

// calls returns each method that must reach the database.
func calls(e engine.Engine, b engine.Batch) map[string]func(context.Context) error {
	signal := engine.Signal{ID: 1, Holder: 1, Key: alice, Reason: engine.Wanted}
	return map[string]func(context.Context) error{
		"Load":     func(ctx context.Context) error { return errOf(e.Load(ctx, []engine.Query{{Key: alice}})) },
		"Scan":     func(ctx context.Context) error { return errOf(e.Scan(ctx, engine.Range{Limit: 1})) },
		"Apply":    func(ctx context.Context) error { return errOf(e.Apply(ctx, b)) },
		"OpenLane": func(ctx context.Context) error { return e.OpenLane(ctx, engine.Lane{ID: 1}, 1) },
		"Resolve": func(ctx context.Context) error {
			_, _, err := e.Resolve(ctx, b.Lane, b.Seq)
			return err
		},
		"Beat":    func(ctx context.Context) error { return errOf(e.Beat(ctx, engine.Beat{Holder: 1, Lease: time.Hour})) },
		"Holders": func(ctx context.Context) error { return errOf(e.Holders(ctx)) },
		"Retire":  func(ctx context.Context) error { return e.Retire(ctx, 1) },
		"Sweep":   func(ctx context.Context) error { return e.Sweep(ctx, 100) },
		"Post":    func(ctx context.Context) error { return e.Post(ctx, signal) },
		"Signals": func(ctx context.Context) error { return errOf(e.Signals(ctx, 1, 1)) },
		"Dismiss": func(ctx context.Context) error { return e.Dismiss(ctx, []engine.Signal{signal}) },
		"Begin":   func(ctx context.Context) error { return errOf(e.Begin(ctx, engine.TxOptions{})) },
		"Begin read-only": func(ctx context.Context) error {
			return errOf(e.Begin(ctx, engine.TxOptions{ReadOnly: true}))
		},
		"Census": func(ctx context.Context) error { return errOf(e.Census(ctx)) },
		"Verify": func(ctx context.Context) error { return errOf(e.Verify(ctx, 1)) },
	}
}

func errOf[T any](_ T, err error) error { return err }
