package main

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/postgres"
)

const (
	kindName = "player"
	crowd    = 512 // goroutines that create or claim records during set-up
)

// noAutosave keeps an autosave from storing a write that the call which acknowledged it had not.
var noAutosave = custody.Options{Autosave: time.Hour}

// A realm is Custody's side of a row: a store, its records, and the sessions that it holds.
type realm[T any] struct {
	*ledger[T]
	site     *site
	db       custody.Database
	store    *custody.Store
	kind     *custody.Kind[T]
	sessions []*custody.Session[T]
}

// freeRealm stores n records in the site's PostgreSQL schema.
func freeRealm[T any](ctx context.Context, s *site, sh shape[T], n int) (*realm[T], error) {
	r, err := openRealm(ctx, s, s.database(), noAutosave, newLedger(sh, n))
	if err != nil {
		return nil, err
	}
	return r, r.create(ctx, 0, n)
}

// heldRealm stores n records in the site's PostgreSQL schema, and claims them.
func heldRealm[T any](ctx context.Context, s *site, sh shape[T], n int) (*realm[T], error) {
	return heldRealmIn(ctx, s, s.database(), noAutosave, sh, n)
}

func heldRealmIn[T any](ctx context.Context, s *site, db custody.Database, o custody.Options, sh shape[T], n int) (*realm[T], error) {
	r, err := openRealm(ctx, s, db, o, newLedger(sh, n))
	if err != nil {
		return nil, err
	}
	if err := r.create(ctx, 0, n); err != nil {
		return nil, err
	}
	return r, r.claim(ctx, 0, n)
}

func openRealm[T any](ctx context.Context, s *site, db custody.Database, o custody.Options, l *ledger[T]) (r *realm[T], err error) {
	o.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	r = &realm[T]{ledger: l, site: s, db: db, sessions: make([]*custody.Session[T], len(l.ids))}
	if r.store, err = custody.Open(ctx, db, o); err != nil {
		return nil, err
	}
	s.onClose(r.store.Close)
	r.kind, err = custody.NewKind(r.store, kindName, custody.KindOptions[T]{Types: itemTypes})
	return r, err
}

// peer opens another server on the same records.
func (r *realm[T]) peer(ctx context.Context) (*realm[T], error) {
	return openRealm(ctx, r.site, r.db, noAutosave, r.ledger)
}

func (r *realm[T]) create(ctx context.Context, from, to int) error {
	return parallel(ctx, to-from, crowd, func(ctx context.Context, i int) error {
		_, err := r.kind.Create(ctx, r.ids[from+i], r.build(from+i))
		return err
	})
}

func (r *realm[T]) claim(ctx context.Context, from, to int) error {
	return parallel(ctx, to-from, crowd, func(ctx context.Context, i int) (err error) {
		r.sessions[from+i], err = r.kind.Claim(ctx, r.ids[from+i])
		return err
	})
}

// update changes session i in memory.
func (r *realm[T]) update(ctx context.Context, i int) error {
	return r.note(i, 1, r.sessions[i].Update(ctx, func(v *T) error {
		r.add(v, 1)
		return nil
	}))
}

func (r *realm[T]) save(ctx context.Context, i int) error {
	if err := r.update(ctx, i); err != nil {
		return err
	}
	return r.sessions[i].Save(ctx)
}

// saving is the trial in which each session has a writer that changes and saves it.
func (r *realm[T]) saving() *trial {
	return &trial{workers: len(r.sessions), op: r.save, verify: r.verify}
}

// edit changes session i inside a Tx.
func (r *realm[T]) edit(ctx context.Context, i int, n int64) error {
	v, err := r.sessions[i].Edit(ctx)
	if err == nil {
		r.add(v, n)
	}
	return err
}

// editFree changes record i, which nobody holds, in a Tx of its own.
func (r *realm[T]) editFree(ctx context.Context, i int) error {
	return r.note(i, 1, r.store.Tx(ctx, func(ctx context.Context) error {
		v, err := r.kind.Edit(ctx, r.ids[i])
		if err == nil {
			r.add(v, 1)
		}
		return err
	}))
}

// verify reads through another store, while the sessions are still held: a release would save them.
func (r *realm[T]) verify(ctx context.Context) error {
	witness, err := r.peer(ctx)
	if err != nil {
		return err
	}
	return r.audit(witness.kind.List(ctx, custody.ListOptions{}))
}

// autosaved waits until no update is only in memory.
func (r *realm[T]) autosaved(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute+10*r.site.duration)
	defer cancel()
	for r.store.Stats().OldestUnsaved > 0 {
		if err := sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func (s *site) database() custody.Database { return postgres.URL(s.url) }
