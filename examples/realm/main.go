// Realm is a small game world on Custody. Bots play on three server processes that share a database, one server is
// killed midway, and an audit then checks that nothing was duplicated and nothing acknowledged was lost.
// Last, a cheat copies an item, an operator rolls the cheat back, and the audit passes again.
//
//	go run ./examples/realm
//	go run ./examples/realm --db postgres://user@host/database
//
// The game is in world.go, zone.go and economy.go. The other files run it and check it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

func main() {
	if err := command(); err != nil {
		fmt.Fprintln(os.Stderr, "realm:", err)
		os.Exit(1)
	}
}

func command() error {
	if name := os.Getenv(zoneVariable); name != "" {
		return serve(name)
	}
	flags := flag.NewFlagSet("realm", flag.ExitOnError)
	url := flags.String("db", "", "a postgres:// `URL`, where a schema is created and dropped again (default: a temporary SQLite file)")
	if _ = flags.Parse(os.Args[1:]); flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; the only option is --db URL", flags.Arg(0))
	}
	signal.Ignore(syscall.SIGPIPE) // a reader that leaves early must not prevent the clean-up
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	r := &realm{bots: 300, turns: 50, pace: 240 * time.Millisecond, book: newBook(), out: os.Stdout}
	return r.run(ctx, *url)
}

// realm is one run of the world.
type realm struct {
	bots, turns int
	pace        time.Duration // of a bot's turns
	book        *book
	out         io.Writer

	zones        []*process
	reachHalfway func()
}

// run creates a world, plays it, audits it and removes it.
func (r *realm) run(ctx context.Context, url string) (err error) {
	db, err := createDatabase(ctx, url)
	if err != nil {
		return err
	}
	defer func() {
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		err = errors.Join(err, db.remove())
	}()
	fmt.Fprintf(r.out, "%d bots, 3 servers, one database: %v\n\n", r.bots, db)
	if err := db.use(ctx, "setup", func(w *world) error { return w.populate(ctx, r.bots) }); err != nil {
		return err
	}
	if err := r.play(ctx, db); err != nil {
		return err
	}
	fmt.Fprintln(r.out, "\nAudit, read from the database:")
	if err := db.use(ctx, "audit", func(w *world) error { return w.audit(ctx, r.bots, r.book, r.out) }); err != nil {
		return err
	}
	return r.exploit(ctx, db)
}

// play runs the zones for as long as the bots play.
func (r *realm) play(ctx context.Context, db database) (err error) {
	for _, name := range []string{"forest", "harbor", "mines"} {
		zone := &process{name: name, db: db}
		if err := zone.start(ctx); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, zone.stop()) }()
		r.zones = append(r.zones, zone)
	}
	halfway, finished := make(chan struct{}), make(chan error, 1)
	r.reachHalfway = sync.OnceFunc(func() { close(halfway) })
	bots, playing := errgroup.WithContext(ctx)
	for n := range r.bots {
		b := &bot{realm: r, n: n, id: playerID(n)}
		bots.Go(func() error { return b.play(playing) })
	}
	go func() { finished <- bots.Wait() }()
	return r.direct(ctx, halfway, finished)
}

// direct shows progress until the bots have finished. Halfway, it kills a zone and then starts it again.
func (r *realm) direct(ctx context.Context, halfway <-chan struct{}, finished <-chan error) error {
	began := time.Now()
	say := func(text string) { fmt.Fprintf(r.out, "%4.1fs%s\n", time.Since(began).Seconds(), text) }
	fmt.Fprintf(r.out, " time%s\n", header())
	second := time.NewTicker(time.Second)
	defer second.Stop()
	victim := r.zones[1]
	var restart <-chan time.Time
	for {
		select {
		case <-second.C:
			say(r.book.totals())
		case <-halfway:
			if err := victim.kill(); err != nil {
				return err
			}
			say(" ** " + victim.name + " is killed; its players move when its lease runs out")
			halfway, restart = nil, time.After(5*r.pace)
		case <-restart:
			if err := victim.start(ctx); err != nil {
				return err
			}
			say(" ** " + victim.name + " is started again")
		case err := <-finished:
			say(r.book.totals())
			return err
		}
	}
}
