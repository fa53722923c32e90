package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/pprof"
	"slices"
	"time"
)

// A row compares Custody with baselines on one kind of work, or else is a study of Custody alone.
type row struct {
	name, title string
	unit        string // what the rate counts
	long        bool   // runs only when chosen
	byLatency   bool   // the ratio is Custody's p99 over the baseline's p50, so less is better
	fair        bool   // no writer may be starved

	custody   setup
	baselines []baseline
	study     func(context.Context, *site) ([]finding, error)
}

// A setup stores one side's data and returns its work.
type setup func(context.Context, *site) (*trial, error)

type baseline struct {
	name  string
	setup setup
	target
}

// A target bounds a ratio. Zero means that there is no such bound.
type target struct{ floor, goal float64 }

type outcome struct {
	row
	results  []result // Custody's, then each baseline's
	findings []finding
}

// A finding is a figure that is no rate, with its limit if it has one.
type finding struct {
	what, measured, limit string
	met                   bool
}

func (o outcome) ratio(baseline int) float64 {
	ours, theirs := o.results[0], o.results[1+baseline]
	if o.byLatency {
		return float64(ours.p99) / float64(theirs.p50)
	}
	return ours.rate / theirs.rate
}

func (o outcome) meets(baseline int, bound float64) bool {
	if o.byLatency {
		return o.ratio(baseline) <= bound
	}
	return o.ratio(baseline) >= bound
}

// sides returns Custody and then the baselines.
func (r row) sides() []baseline {
	return append([]baseline{{name: "Custody", setup: r.custody}}, r.baselines...)
}

func (r row) run(ctx context.Context, l *lab) (o outcome, err error) {
	defer func() { err = errors.Join(err, l.clear(ctx)) }()
	o.row = r
	if r.study == nil {
		o.results, err = r.compare(ctx, l)
		if err == nil && r.fair {
			share := o.results[0].leastShare
			o.findings = []finding{{"The least served writer, against the mean", percent(share), "at least 10%", share >= 0.1}}
		}
		return o, err
	}
	s, err := l.newSite(ctx)
	if err != nil {
		return o, err
	}
	err = l.profiled(func() (err error) {
		o.findings, err = r.study(ctx, s)
		return err
	})
	return o, err
}

// compare lets the sides take turns, so that a slow spell of the machine falls on all of them.
func (r row) compare(ctx context.Context, l *lab) ([]result, error) {
	sides := r.sides()
	trials, rounds := make([]*trial, len(sides)), make([][]result, len(sides))
	each := func(step string, fn func(i int) error) error {
		for i, side := range sides {
			if err := fn(i); err != nil {
				return fmt.Errorf("%s, %s: %w", side.name, step, err)
			}
		}
		return nil
	}
	err := each("setting up", func(i int) error {
		s, err := l.newSite(ctx)
		if err != nil {
			return err
		}
		if trials[i], err = sides[i].setup(ctx, s); err != nil {
			return err
		}
		return trials[i].warmUp(ctx, l)
	})
	for n := 0; n < l.rounds && err == nil; n++ {
		err = each("running", func(i int) error {
			round, err := trials[i].round(ctx, l, l.duration)
			rounds[i] = append(rounds[i], round)
			return err
		})
	}
	if err == nil && l.profile != "" {
		err = l.profiled(func() error {
			_, err := trials[0].round(ctx, l, l.duration*time.Duration(l.rounds))
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	medians := make([]result, len(sides))
	return medians, each("verifying", func(i int) error {
		slices.SortFunc(rounds[i], func(a, b result) int { return cmp.Compare(a.rate, b.rate) })
		medians[i] = rounds[i][len(rounds[i])/2]
		return trials[i].verify(ctx)
	})
}

// profiled runs fn, under the CPU profiler if -cpuprofile is set.
func (c config) profiled(fn func() error) (err error) {
	if c.profile == "" {
		return fn()
	}
	f, err := os.Create(c.profile)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if err := pprof.StartCPUProfile(f); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	return fn()
}
