package custody

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/observe"
	"github.com/custody/custody/internal/retry"
	"github.com/custody/custody/internal/search"
	"github.com/custody/custody/internal/session"
	"github.com/custody/custody/internal/shield"
	"github.com/custody/custody/internal/txn"
)

// Database is where a store lives. Get one from sqlite.File, postgres.URL or postgres.Pool.
type Database = interface {
	// Driver names the package that made it: "sqlite" or "postgres".
	Driver() string
}

// Store is one game server's use of a database. A process usually has one.
type Store struct {
	core     *core.Core
	runner   *txn.Runner
	sessions *session.Manager
	search   *search.Searcher
	observer *observe.Observer
	types    kindTypes

	stopMetrics func()
	closeOnce   sync.Once
	closeErr    error
}

// Open creates or migrates Custody's tables and starts this server's lease. ctx bounds only the opening.
// A database written by a newer version of Custody is refused with ErrSchema.
func Open(ctx context.Context, db Database, o Options) (*Store, error) {
	s, err := open(ctx, db, o)
	return s, fault.During(err, "Open", "", "")
}

func open(ctx context.Context, db Database, o Options) (*Store, error) {
	if o.SlowThreshold < 0 {
		return nil, fault.New(fault.Invalid, "Options.SlowThreshold is negative")
	}
	o.Logger = shield.Logger(cmp.Or(o.Logger, slog.Default()))
	observer := observe.New(o.Logger, cmp.Or(o.SlowThreshold, time.Second))
	c, err := core.Open(ctx, db, core.Config{
		Server: o.Server, Lease: o.Lease, Autosave: o.Autosave, Grace: o.Grace, MaxUnsaved: o.MaxUnsaved, MaxWait: o.MaxWait,
		Logger: o.Logger, OnBatch: observer.Batch,
		Retry: retry.Policy{
			MaxAttempts: o.Retry.MaxAttempts, MaxElapsed: o.Retry.MaxElapsed,
			MinDelay: o.Retry.MinDelay, MaxDelay: o.Retry.MaxDelay, OnRetry: observe.Retried,
		},
	})
	if err != nil {
		return nil, err
	}
	s := &Store{core: c, runner: txn.NewRunner(c), sessions: session.NewManager(c), search: search.New(c), observer: observer}
	if o.TracerProvider != nil {
		observer.Trace(o.TracerProvider)
	}
	if o.MeterProvider != nil {
		if s.stopMetrics, err = observer.Measure(o.MeterProvider, s.gauges); err != nil {
			return nil, errors.Join(fault.Wrap(fault.Config, err, "Options.MeterProvider"), s.Close())
		}
	}
	return s, nil
}

// Close saves and releases every session, and closes the store. A session whose Wanted was called gets Grace first.
// Close gives up when no session has ended for MaxWait; its error then names each session whose changes were not saved.
// Calling it again returns the same result.
func (s *Store) Close() error {
	s.closeOnce.Do(func() {
		unsaved := s.sessions.Close(s.runner.Interrupt)
		ctx, cancel := context.WithTimeout(context.Background(), s.core.MaxWait)
		defer cancel()
		if !s.core.Healthy() {
			cancel() // no transaction is about to finish
		}
		s.runner.Close(ctx)
		if s.stopMetrics != nil {
			s.stopMetrics()
		}
		s.closeErr = errors.Join(unsaved, fault.During(s.core.Close(), "Close", "", ""))
	})
	return s.closeErr
}

// operation is a call as errors and statistics name it.
type operation struct {
	name  string
	kind  string
	total *observe.Op
}

func (s *Store) operation(kind, name string) operation {
	return operation{name: name, kind: kind, total: s.observer.Op(cmp.Or(kind, "Store") + "." + name)}
}

// run observes fn, and names the call and the record in its error.
func (o operation) run(ctx context.Context, id string, fn func(context.Context) error) error {
	return fault.During(o.total.Run(ctx, fn), o.name, o.kind, id)
}
