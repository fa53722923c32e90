package main

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/custody/custody"
)

const population = 2000 // records that are migrated, or that sit out an outage

// migrateKind adds a migration in each round, which raises Gold by one.
func migrateKind(ctx context.Context, s *site) (*trial, error) {
	n := s.scaled(population)
	r, err := freeRealm(ctx, s, earner, n)
	if err != nil {
		return nil, err
	}
	var options custody.KindOptions[character]
	deploy := func(context.Context) (err error) {
		options.Migrations = append(options.Migrations, func(parts map[string]json.RawMessage) error {
			gold, err := strconv.ParseInt(string(parts["Gold"]), 10, 64)
			parts["Gold"] = strconv.AppendInt(nil, gold+1, 10)
			return err
		})
		r.kind, err = custody.NewKind(r.store, kindName, options)
		return err
	}
	migrate := func(ctx context.Context, _ int) error {
		done, err := r.kind.Migrate(ctx)
		for i := range n {
			err = r.note(i, 1, err)
		}
		if err != nil {
			return err
		}
		return expect("records migrated", done.Migrated, n)
	}
	// A load would migrate again, so the witness has as many migrations, which change nothing.
	verify := func(ctx context.Context) error {
		idle := func(map[string]json.RawMessage) error { return nil }
		witness, err := custody.NewKind(r.store, kindName, custody.KindOptions[character]{
			Migrations: slices.Repeat([]func(map[string]json.RawMessage) error{idle}, len(options.Migrations)),
		})
		if err != nil {
			return err
		}
		return r.audit(witness.List(ctx, custody.ListOptions{}))
	}
	return &trial{workers: 1, units: n, quota: 1, prepare: deploy, op: migrate, verify: verify}, nil
}

// recovery cuts the database off for longer than the autosave period, so that every session is due when it returns.
// The time includes the store's noticing that it has.
func recovery(ctx context.Context, s *site) (*trial, error) {
	proxy, err := s.behindProxy()
	if err != nil {
		return nil, err
	}
	n := s.scaled(population)
	r, err := heldRealmIn(ctx, s, s.database(), custody.Options{Autosave: s.duration}, usual, n)
	if err != nil {
		return nil, err
	}
	outage := func(ctx context.Context) error {
		proxy.Cut()
		if err := parallel(ctx, n, 1, r.update); err != nil {
			return err
		}
		return sleep(ctx, s.duration*3/2)
	}
	return &trial{workers: 1, units: n, quota: 1, prepare: outage, verify: r.verify, op: func(ctx context.Context, _ int) error {
		proxy.Restore()
		return r.autosaved(ctx)
	}}, nil
}
