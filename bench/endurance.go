package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

const (
	enduranceRecords = 1_000_000
	enduranceSteps   = 20
	growingSteps     = 10
)

// endurance edits random records without a pause. Each step is 30 rounds long, and the first half of them begin by
// creating a share of the records.
func endurance(ctx context.Context, s *site) ([]finding, error) {
	n, stored := s.scaled(enduranceRecords), 0
	r, err := openRealm(ctx, s, s.database(), noAutosave, newLedger(tiny, n))
	if err != nil {
		return nil, err
	}
	t := &trial{workers: s.scaled(players), op: func(ctx context.Context, _ int) error { return r.editFree(ctx, rand.IntN(stored)) }}
	var rates, sizes [enduranceSteps]float64
	for step := range enduranceSteps {
		start, from := time.Now(), stored
		stored = min(n, 1+n*(step+1)/growingSteps)
		if err := r.create(ctx, from, stored); err != nil {
			return nil, err
		}
		round, err := t.round(ctx, s.lab, max(30*s.duration-time.Since(start), 10*s.duration))
		if err != nil {
			return nil, err
		}
		rates[step] = round.rate
		err = s.admin.QueryRow(ctx, `SELECT sum(pg_total_relation_size(oid)) / 1e6 FROM pg_class
			WHERE relnamespace = $1::text::regnamespace AND relkind = 'r'`, s.schema).Scan(&sizes[step])
		if err != nil {
			return nil, err
		}
	}
	const last = enduranceSteps - 1
	kept, growth := rates[last]/rates[0], sizes[last]/sizes[last-enduranceSteps/4]-1
	return []finding{
		{"Edits a second in the last step, against the first", percent(kept), "at least 75%", kept >= 0.75},
		{"Growth of tables and indexes in the last quarter", percent(growth), "at most 5%", growth <= 0.05},
		{what: "Edits a second in each step", measured: series(rates[:])},
		{what: "MB after each step", measured: series(sizes[:])},
	}, r.verify(ctx)
}

func series(values []float64) string { return strings.Trim(fmt.Sprintf("%.0f", values), "[]") }
