// Command run tortures Custody for as long as asked. See docs/torture.md.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/custody/custody/internal/testing/torture"
)

func main() {
	torture.WorkerMain()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	c := torture.Config{Log: os.Stdout}
	engines := flag.String("engines", "sqlite,postgres", "which to run, one after another: sqlite, postgres, pgbouncer, standby")
	serve := flag.Bool("serve", false, "have half the workers play through two instances of custody serve")
	flag.Int64Var(&c.Operations, "operations", 0, "least number of operations on each engine")
	flag.Int64Var(&c.Commits, "commits", 0, "least number of commits on each engine")
	flag.IntVar(&c.Crowd, "crowd", 0, "further clients of each worker, which save and trade two players of their own")
	flag.Int64Var(&c.Injected, "faults", 0, "least number of faults on each engine")
	flag.DurationVar(&c.Duration, "duration", 0, "least time on each engine")
	flag.Uint64Var(&c.Seed, "seed", 0, "seed of the faults and the clients (default random)")
	flag.IntVar(&c.Workers, "workers", 0, "game processes (default 4)")
	flag.IntVar(&c.Updates, "updates", 0, "percent of a client's calls that are updates of a session (default 70)")
	flag.DurationVar(&c.Lease, "lease", 0, "middle lease of the workers; others have half and twice as long (default 1s)")
	flag.DurationVar(&c.Gap, "gap", 0, "mean pause between two faults on one worker (default 600ms)")
	flag.DurationVar(&c.Round, "round", 0, "longest time between two checks of the history (default 20s)")
	flag.DurationVar(&c.Slack, "slack", 0, "for a busy machine: extra time to claim every record, and to make progress")
	if flag.Parse(); flag.NArg() > 0 {
		return fmt.Errorf("%q is not a flag; see -help", flag.Arg(0))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if *serve {
		dir, err := os.MkdirTemp("", "custody-torture-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if c.Serve, err = torture.BuildServer(ctx, dir); err != nil {
			return err
		}
	}
	var commits, faults int64
	for name := range strings.SplitSeq(*engines, ",") {
		c.Engine = torture.Engine(name)
		report, err := torture.Run(ctx, c)
		if report.Operations > 0 {
			fmt.Printf("\n%v\n", report)
		}
		if err != nil {
			return err
		}
		commits, faults = commits+report.Commits, faults+report.Injected
	}
	fmt.Printf("no violation in %d commits and %d faults\n", commits, faults)
	return nil
}
