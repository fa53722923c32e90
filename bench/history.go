package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/core"
)

func historyRow(name, title, unit string, work setup, floor float64) row {
	off := func(ctx context.Context, s *site) (*trial, error) {
		store, err := custody.Open(ctx, s.database(), custody.Options{})
		if err != nil {
			return nil, err
		}
		if err := errors.Join(store.SetHistorySettings(ctx, custody.HistorySettings{Off: true}), store.Close()); err != nil {
			return nil, err
		}
		return work(ctx, s)
	}
	return row{name: name, title: title, unit: unit, custody: work, baselines: []baseline{{"history off", off, target{floor: floor}}}}
}

// A player's day is two hours in one session: twelve intervals, with a trade in each.
const (
	dayIntervals = 12
	dailyPlayers = 64
	keptDays     = 7
	playedDays   = 4 * keptDays
)

// historyDisk plays four weeks without waiting for them. An interval lasts a millisecond, and after each day the horizon is
// moved to the start of the seventh day back, the store is pruned, and its history is vacuumed.
func historyDisk(ctx context.Context, s *site) ([]finding, error) {
	n := 2 * s.scaled(dailyPlayers/2)
	r, err := freeRealm(ctx, s, usual, n)
	if err != nil {
		return nil, err
	}
	tool, err := core.Open(ctx, s.database(), core.Config{})
	if err != nil {
		return nil, err
	}
	s.onClose(tool.Close)
	var sizes [playedDays]float64
	for day := range playedDays {
		// A hold on each day's start is what keeps it.
		if err := tool.HoldHorizon(ctx, fmt.Sprint(day), time.Now().UnixMicro()); err != nil {
			return nil, err
		}
		err := r.store.SetHistorySettings(ctx, custody.HistorySettings{Keep: time.Millisecond, Interval: time.Millisecond})
		if err = errors.Join(err, playDay(ctx, r), tool.ReleaseHorizon(ctx, fmt.Sprint(day-keptDays))); err != nil {
			return nil, err
		}
		if _, err := tool.PruneHistory(ctx); err != nil {
			return nil, err
		}
		if _, err := s.admin.Exec(ctx, "VACUUM "+s.schema+".custody_history"); err != nil {
			return nil, err
		}
		bytes, _, err := tool.HistoryExtent(ctx)
		if err != nil {
			return nil, err
		}
		sizes[day] = float64(bytes) / 1e3
	}
	const last = playedDays - 1
	growth := sizes[last]/sizes[last-keptDays] - 1
	return []finding{
		{what: "Disk for each player-day, in the fourth week", measured: fmt.Sprintf("%.0f KB", sizes[last]/float64(n*keptDays))},
		{"Growth of history in the fourth week", percent(growth), "at most 5%", growth <= 0.05},
		{what: "KB after each day", measured: series(sizes[:])},
	}, r.verify(ctx)
}

// playDay has each player save a 1 KB part and trade from it in every interval.
func playDay(ctx context.Context, r *realm[character]) error {
	if err := r.claim(ctx, 0, len(r.ids)); err != nil {
		return err
	}
	return parallel(ctx, len(r.ids)/2, crowd, func(ctx context.Context, pair int) error {
		giver, taker := 2*pair, 2*pair+1
		for range dayIntervals {
			if err := errors.Join(r.save(ctx, giver), r.save(ctx, taker), r.trade(ctx, giver, taker)); err != nil {
				return err
			}
		}
		return errors.Join(r.sessions[giver].Release(ctx), r.sessions[taker].Release(ctx))
	})
}
