package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/custody/custody"
)

const bystanders = 64 // writers who save beside a disturbance

// savesBesideLock keeps one more session locked from outside for the whole round, with its save waiting.
func savesBesideLock(ctx context.Context, s *site) (*trial, error) {
	return savesBesideTx(ctx, s, `SELECT FROM custody_heads WHERE key LIKE '%' || $1 FOR UPDATE`)
}

// savesBesideIdleTx locks nothing. Any open transaction keeps PostgreSQL from removing old row versions, which slows
// rows that change hundreds of times a second.
func savesBesideIdleTx(ctx context.Context, s *site) (*trial, error) {
	return savesBesideTx(ctx, s, `SELECT pg_current_xact_id(), $1::text`)
}

// savesBesideTx runs statement, given the ID of one more session, in a transaction that stays open for the round.
func savesBesideTx(ctx context.Context, s *site, statement string) (*trial, error) {
	n := s.scaled(bystanders)
	patient := noAutosave
	patient.MaxWait = time.Hour
	r, err := heldRealmIn(ctx, s, s.database(), patient, usual, n+1)
	if err != nil {
		return nil, err
	}
	conn, err := pgx.Connect(ctx, s.url)
	if err != nil {
		return nil, err
	}
	s.onClose(func() error { return conn.Close(ctx) })
	var open pgx.Tx
	t := r.saving()
	t.workers, t.stretch = n, 5
	t.prepare = func(ctx context.Context) (err error) {
		if open, err = conn.Begin(ctx); err != nil {
			return err
		}
		return affect(ctx, open, 1, statement, r.ids[n])
	}
	t.beside = func(ctx context.Context, over <-chan struct{}) error {
		var waiting errgroup.Group
		waiting.Go(func() error { return r.save(ctx, n) })
		<-over
		return errors.Join(open.Rollback(ctx), waiting.Wait())
	}
	return t, nil
}

// savesBesideLarge saves one record of nearly 16 MiB, all of it changed and none of it compressible, in each round.
func savesBesideLarge(ctx context.Context, s *site) (*trial, error) {
	type world struct{ Terrain string }
	r, err := heldRealm(ctx, s, usual, s.scaled(bystanders))
	if err != nil {
		return nil, err
	}
	worlds, err := custody.NewKind(r.store, "world", custody.KindOptions[world]{})
	if err != nil {
		return nil, err
	}
	saved, err := worlds.Create(ctx, "world", world{})
	if err != nil {
		return nil, err
	}
	noise, source := make([]byte, min(s.scaled(12<<20), 12<<20-64)), rand.NewChaCha8([32]byte{})
	t := r.saving()
	t.prepare = func(context.Context) error {
		_, err := source.Read(noise)
		saved.Value.Terrain = base64.StdEncoding.EncodeToString(noise)
		return err
	}
	t.beside = func(ctx context.Context, _ <-chan struct{}) (err error) {
		saved, err = worlds.Put(ctx, saved)
		return err
	}
	t.verify = all(r.verify, func(ctx context.Context) error {
		stored, err := worlds.Get(ctx, saved.ID)
		if err == nil && stored.Value.Terrain != base64.StdEncoding.EncodeToString(noise) {
			return fmt.Errorf("%w: the large record differs", errNotStored)
		}
		return err
	})
	return t, nil
}
