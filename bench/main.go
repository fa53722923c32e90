// Command bench measures Custody beside what a Go studio would write instead.
//
//	go run -C bench .                                     every short row
//	go run -C bench . -list                               the names of the rows
//	go run -C bench . -rows 'fleet-500|scale|endurance'   the long ones
//	go run -C bench . -rows trade -cpuprofile cpu.prof
//
// It starts its own durable PostgreSQL, runs Custody and each baseline in turn on the same data, and prints the
// median round of each as Markdown. It fails if an acknowledged write is not stored, but not if a floor is missed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

type config struct {
	rows     string
	duration time.Duration
	rounds   int
	size     float64
	profile  string
	chart    string
}

// scaled applies -size to a number of records or writers.
func (c config) scaled(n int) int { return max(int(float64(n)*c.size), min(n, 4)) }

func main() {
	var c config
	flag.StringVar(&c.rows, "rows", "", "a `regexp` that the whole name of a row must match (default: all but the long rows)")
	flag.DurationVar(&c.duration, "duration", time.Second, "the length of a round; the long rows last a multiple of it")
	flag.IntVar(&c.rounds, "rounds", 3, "how often Custody and each baseline take turns")
	flag.Float64Var(&c.size, "size", 1, "multiplies every number of records and writers")
	flag.StringVar(&c.profile, "cpuprofile", "", "profile one more run of Custody's side of the one chosen row into this `file`")
	flag.StringVar(&c.chart, "chart", "", "write an SVG chart of the ratios to this `file`")
	list := flag.Bool("list", false, "print the rows and run none")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "bench: unexpected argument %q; choose rows with -rows\n", flag.Arg(0))
		os.Exit(2)
	}
	if *list {
		for _, r := range rows() {
			fmt.Printf("%-18s %s\n", r.name, r.title)
		}
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, c, os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run goes on after a row has failed, so that one fault does not cost the other figures.
func run(ctx context.Context, c config, out, progress io.Writer) (err error) {
	chosen, err := choose(c.rows)
	switch {
	case err != nil:
		return err
	case c.duration <= 0 || c.rounds <= 0 || !(c.size > 0):
		return errors.New("-duration, -rounds and -size must be above zero")
	case c.profile != "" && len(chosen) != 1:
		return fmt.Errorf("-cpuprofile needs exactly one row, and -rows chooses %d", len(chosen))
	}
	l, err := openLab(ctx, c)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.close()) }()

	var outcomes []outcome
	for _, r := range chosen {
		start := time.Now()
		o, failure := r.run(ctx, l)
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", r.name, failure))
			if ctx.Err() != nil {
				break
			}
			fmt.Fprintf(progress, "%s: FAILED: %v\n", r.name, failure)
			continue
		}
		fmt.Fprintf(progress, "%s: verified after %.1f s\n", r.name, time.Since(start).Seconds())
		outcomes = append(outcomes, o)
	}
	_, failure := io.WriteString(out, report(l, outcomes))
	if c.chart != "" {
		err = errors.Join(err, writeChart(c.chart, outcomes))
	}
	return errors.Join(err, failure)
}
