package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

const (
	enduranceRecords = 1_000_000
	enduranceSteps   = 20
	growingSteps     = 10
	enduranceTurns   = 9
)

// endurance edits random records without a pause. Each step is 30 rounds long, and the first half of them begin by
// creating a share of the records.
func endurance(ctx context.Context, s *site) ([]finding, error) {
	n, stored := s.scaled(enduranceRecords), 0
	r, err := openRealm(ctx, s, s.database(), noAutosave, newLedger(tiny, n))
	if err != nil {
		return nil, err
	}
	var rates, sizes, history [enduranceSteps]float64
	for step := range enduranceSteps {
		start, from := time.Now(), stored
		stored = min(n, 1+n*(step+1)/growingSteps)
		if err := r.create(ctx, from, stored); err != nil {
			return nil, err
		}
		round, err := editing(r, stored).round(ctx, s.lab, max(30*s.duration-time.Since(start), 10*s.duration))
		if err != nil {
			return nil, err
		}
		rates[step] = round.rate
		// History grows until its horizon, which the row history-disk measures.
		err = s.admin.QueryRow(ctx, `SELECT sum(mb) FILTER (WHERE NOT past), sum(mb) FILTER (WHERE past)
			FROM (SELECT pg_total_relation_size(oid) / 1e6 AS mb, relname = 'custody_history' AS past FROM pg_class
			WHERE relnamespace = $1::text::regnamespace AND relkind = 'r') tables`, s.schema).Scan(&sizes[step], &history[step])
		if err != nil {
			return nil, err
		}
	}
	beside, err := besideFresh(ctx, s.lab, editing(r, stored), 1+n/growingSteps)
	if err != nil {
		return nil, err
	}
	const last = enduranceSteps - 1
	kept, growth := rates[last]/rates[0], sizes[last]/sizes[last-enduranceSteps/4]-1
	return []finding{
		{"Edits a second in the last step, against the first", percent(kept), "at least 75%", kept >= 0.75},
		{"The same, in turns with a new store of the first step's size", percent(beside), "at least 75%", beside >= 0.75},
		{"Growth of tables and indexes in the last quarter, history apart", percent(growth), "at most 5%", growth <= 0.05},
		{what: "Edits a second in each step", measured: series(rates[:])},
		{what: "MB after each step", measured: series(sizes[:])},
		{what: "MB of history after each step", measured: series(history[:])},
	}, r.verify(ctx)
}

// editing is the trial that edits random records among the first n.
func editing(r *realm[account], n int) *trial {
	return &trial{workers: r.site.scaled(players), op: func(ctx context.Context, _ int) error { return r.editFree(ctx, rand.IntN(n)) }}
}

// besideFresh returns the median of aged's rate over that of a new store of n records. They take turns, since the
// machine's speed can drift over ten minutes by more than the store's does.
func besideFresh(ctx context.Context, l *lab, aged *trial, n int) (float64, error) {
	s, err := l.newSite(ctx)
	if err != nil {
		return 0, err
	}
	r, err := freeRealm(ctx, s, tiny, n)
	if err != nil {
		return 0, err
	}
	fresh, ratios := editing(r, n), make([]float64, enduranceTurns)
	for i := range ratios {
		var rates [2]float64
		for side, t := range []*trial{aged, fresh} {
			round, err := t.round(ctx, l, 3*l.duration)
			if err != nil {
				return 0, err
			}
			rates[side] = round.rate
		}
		ratios[i] = rates[0] / rates[1]
	}
	slices.Sort(ratios)
	return ratios[len(ratios)/2], r.verify(ctx)
}

func series(values []float64) string { return strings.Trim(fmt.Sprintf("%.0f", values), "[]") }
