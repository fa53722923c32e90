package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// distance counts the requests that pass a proxy during each lone save. The median leaves out heartbeats and polls.
func distance(ctx context.Context, s *site) ([]finding, error) {
	proxy, err := s.behindProxy()
	if err != nil {
		return nil, err
	}
	r, err := heldRealm(ctx, s, usual, 1)
	if err != nil {
		return nil, err
	}
	var trips []int64
	t := &trial{workers: 1, op: func(ctx context.Context, i int) error {
		before := proxy.RoundTrips()
		err := r.save(ctx, i)
		trips = append(trips, proxy.RoundTrips()-before)
		return err
	}}
	near, err := t.round(ctx, s.lab, s.duration)
	if err != nil {
		return nil, err
	}
	trips = nil
	proxy.SetLatency(time.Millisecond)
	far, err := t.round(ctx, s.lab, s.duration)
	if err != nil {
		return nil, err
	}
	proxy.SetLatency(0)
	slices.Sort(trips)
	median := trips[len(trips)/2]
	return []finding{
		{"Round trips in a save", fmt.Sprint(median), "1", median == 1},
		{what: "p50 without and with the delay", measured: brief(near.p50) + ", " + brief(far.p50)},
	}, r.verify(ctx)
}
