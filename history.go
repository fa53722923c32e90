package custody

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/txn"
)

// Point is a restore point: a stored state of a record that the store keeps. Those are the last state of each interval,
// the one that a session started from, the one that a deletion removed, and those just before and after a logged commit.
type Point struct {
	Version int64
	At      time.Time // when it was stored
	// Commit is the ID of the logged commit that stored it, if one did. Name is the operation and Server its server,
	// as far as they are known.
	Commit, Name, Server string
	Deleted              bool
}

// History streams a record's restore points, newest first, starting with its current state. It yields nothing for an ID
// that was never used. It works only outside a Tx.
func (k *Kind[T]) History(ctx context.Context, id string) iter.Seq2[Point, error] {
	return func(yield func(Point, error) bool) {
		if err := cmp.Or(txn.Outside(ctx), record.CheckID("the ID", id)); err != nil {
			yield(Point{}, fault.During(err, "History", k.name, id))
			return
		}
		for s, err := range k.store.core.History.Restorable(ctx, record.NewKey(k.name, id), 0) {
			p := Point{s.Version, history.Time(s.Began), s.From.Commit, s.From.Name, s.From.Server, s.Deleted}
			if !yield(valueOr(p, fault.During(err, "History", k.name, id))) {
				return
			}
		}
	}
}

// At returns a record at its newest restore point not after t. It returns ErrNotFound if the record had no value then or
// has no point that old, and ErrInvalid if t is further back than the store keeps history. It works only outside a Tx.
//
// The result has no Stamp, so Put refuses it. To bring an old value back, put it in a snapshot from Get.
func (k *Kind[T]) At(ctx context.Context, id string, t time.Time) (Record[T], error) {
	var past Record[T]
	err := k.on(ctx, k.store.operation(k.name, "At"), id, func(ctx context.Context, key record.Key) error {
		if err := txn.Outside(ctx); err != nil {
			return err
		}
		stored, err := k.store.core.History.At(ctx, key, t.UnixMicro())
		if err == nil {
			past, err = k.snapshot(ctx, stored)
			past.Stamp = ""
		}
		return err
	})
	return valueOr(past, err)
}

// HistorySettings belong to a store, and hold for all its servers.
type HistorySettings struct {
	Off      bool          // keep no history and no log; what there is expires as usual
	Keep     time.Duration // how far back history reaches; the default is 7 days
	Interval time.Duration // the last state of each is kept; the default is 10 minutes
	Except   []string      // kinds without history, whoever writes them
}

// HistorySettings returns the store's settings.
func (s *Store) HistorySettings(ctx context.Context) (HistorySettings, error) {
	h, err := s.core.History.Settings(ctx)
	return valueOr(HistorySettings{h.Off, h.Keep, h.Interval, h.Except}, fault.During(err, "HistorySettings", "", ""))
}

// SetHistorySettings replaces the store's settings. A zero duration takes its default. This server follows them at once,
// and the others within a minute. It works only outside a Tx.
func (s *Store) SetHistorySettings(ctx context.Context, to HistorySettings) error {
	err := txn.Outside(ctx)
	if defaults := history.Defaults(); err == nil {
		_, err = s.core.ChangeHistory(ctx, func(h *history.Settings) error {
			h.Off, h.Keep, h.Interval, h.Except = to.Off, cmp.Or(to.Keep, defaults.Keep), cmp.Or(to.Interval, defaults.Interval), to.Except
			return nil
		})
	}
	return fault.During(err, "SetHistorySettings", "", "")
}
