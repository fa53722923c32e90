package torture

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.uber.org/goleak"

	"github.com/custody/custody"
)

const (
	workerVariable = "CUSTODY_TORTURE_WORKER"
	playingClients = 8
	claimClients   = 2
	formerSessions = 64
)

// orders are what a worker is started with.
type orders struct {
	Number           int64 // no two processes of a run share one
	Updates          int
	Round            int
	Seed             uint64
	Lease            time.Duration // the run's, from which the worker's own follows
	Profile          int           // its index in profiles
	Address          string        // of the database, for a worker that uses the Go library
	Instances        []string      // the URLs of custody serve, for one that does not
	Token            string
	Pause            time.Duration // of each client between its operations
	Language         Language      // through which it calls them, if it has a name
	NoSQL            bool          // it leaves the vaults alone
	CrowdPlayers     int           // how many the whole crowd has
	FirstPair, Pairs int           // those of the crowd that the worker plays
	Errand           *errand       // if it is an operator
}

// worker is a game server. It reads commands from standard input, and writes its history to standard output.
type worker struct {
	orders
	driver       driver
	ids          counter
	live, former shelf
	crowd        []string

	playing           context.Context
	rest              context.CancelFunc
	clients, watchers sync.WaitGroup

	pausing     atomic.Bool // the harness is waiting for a transaction to halt
	canceling   atomic.Bool
	interrupted counter            // operations whose context ended
	pause       chan chan struct{} // a transaction that receives here waits for that channel to close
	resume      chan struct{}

	mu  sync.Mutex
	out *gob.Encoder
}

// WorkerMain returns at once, unless Run started this process as a worker. Then it never returns.
func WorkerMain() {
	text := os.Getenv(workerVariable)
	if text == "" {
		return
	}
	w := &worker{out: gob.NewEncoder(os.Stdout), pause: make(chan chan struct{}), former: shelf{limit: formerSessions}}
	err := json.Unmarshal([]byte(text), &w.orders)
	if err == nil && w.Errand != nil {
		err = w.operate()
	} else if err == nil {
		err = w.work()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// log returns once the entry has left the process, so that it survives a kill.
func (w *worker) log(e *entry) {
	e.Remote, e.Language = len(w.Instances) > 0 && w.Language.Name == "", w.Language.Name
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.out.Encode(e); err != nil {
		panic(err)
	}
}

func (w *worker) reply(struck bool) {
	e := entry{Name: noteReply}
	if struck {
		e.Outcome = acknowledged
	}
	w.log(&e)
}

func (w *worker) work() error {
	w.ids.Store(w.Number << 32)
	watchFileLimit()
	goroutines, descriptors := goleak.IgnoreCurrent(), openDescriptors()
	// The database may be down just now.
	if err := eventually(w.open); err != nil {
		return err
	}
	w.crowd = ids(crowdPrefix, w.CrowdPlayers)
	w.playing, w.rest = context.WithCancel(context.Background())
	for i := range playingClients + claimClients {
		c := &client{w, rand.New(rand.NewPCG(w.Seed, uint64(i)))}
		if i < playingClients {
			w.clients.Go(c.keepPlaying)
		} else {
			w.clients.Go(c.keepClaiming)
		}
	}
	for pair := w.FirstPair; pair < w.FirstPair+w.Pairs; pair++ {
		c := &client{w, rand.New(rand.NewPCG(^w.Seed, uint64(pair)))}
		w.clients.Go(func() { c.keepPair(w.crowd[2*pair:][:2]) })
	}
	w.reply(true)
	for commands := gob.NewDecoder(os.Stdin); ; {
		var c command
		if err := commands.Decode(&c); err != nil {
			return err
		}
		if c.Verb == doClose {
			break
		}
		struck, err := w.obey(c)
		if err != nil {
			return err
		}
		w.reply(struck)
	}
	if err := w.driver.close(); err != nil {
		return err
	}
	w.watchers.Wait()
	return eventually(func() error {
		if leaked := openDescriptors() - descriptors; leaked > 0 {
			return fmt.Errorf("%d connections or files are open after Close", leaked)
		}
		return goleak.Find(goroutines)
	})
}

func (w *worker) open() (err error) {
	name := fmt.Sprint("worker ", w.Number)
	if w.Language.Name != "" {
		f, err := openForeign(w.orders, name)
		if w.driver = f; err == nil {
			w.log(&entry{Name: noteDriver, Op: int64(f.PID())})
		}
		return err
	}
	if len(w.Instances) > 0 {
		w.driver, err = openRemote(w.orders, name)
		return err
	}
	o := w.options()
	o.Server = name
	w.driver, err = openLocal(context.Background(), w.Address, o)
	return err
}

// eventually calls fn until it returns nil, and gives up before the harness does.
func eventually(fn func() error) error {
	_, err := backoff.Retry(context.Background(), func() (struct{}, error) { return struct{}{}, fn() },
		backoff.WithBackOff(backoff.NewConstantBackOff(20*time.Millisecond)), backoff.WithMaxElapsedTime(patience/2))
	return err
}

// context returns the context of an operation: endless, or during that fault one that ends at a random moment.
func (w *worker) context(r *rand.Rand) (context.Context, context.CancelFunc) {
	if !w.canceling.Load() {
		return context.Background(), func() {}
	}
	after := upTo(r, 200*time.Microsecond<<r.IntN(8))
	if r.IntN(2) == 0 {
		return context.WithTimeout(context.Background(), after)
	}
	ctx, cancel := context.WithCancel(context.Background())
	time.AfterFunc(after, cancel)
	return ctx, cancel
}

func (w *worker) pauseIfAsked() {
	select {
	case resume := <-w.pause:
		<-resume
	default:
	}
}

// command is an order from the harness. The worker replies to each but doClose, saying whether it had an effect.
type command struct {
	Verb verb
	For  time.Duration
	Size uint64
}

type verb int

const (
	doCancel  verb = iota // end contexts at random For a time
	doExhaust             // keep every connection of the game's pool For a time
	doFill                // let no file grow past Size For a time
	doPause               // halt a transaction half way, if one comes within For
	doResume              // let it go on
	doRest                // start no more operations, but keep the sessions
	doClose               // close, look for leaks and exit
)

func (w *worker) obey(c command) (struck bool, err error) {
	switch c.Verb {
	case doCancel:
		before := w.interrupted.Load()
		w.canceling.Store(true)
		time.Sleep(c.For)
		w.canceling.Store(false)
		return w.interrupted.Load() > before, nil
	case doExhaust:
		return w.driver.(*local).exhaust(c.For, 10*w.Lease), nil
	case doFill:
		return limitFiles(c.Size, c.For)
	case doPause:
		w.pausing.Store(true)
		defer w.pausing.Store(false)
		w.resume = make(chan struct{})
		select {
		case w.pause <- w.resume:
			return true, nil
		case <-time.After(c.For):
		}
	case doResume:
		close(w.resume)
	case doRest:
		w.rest()
		w.clients.Wait()
		if l, ok := w.driver.(*local); ok {
			err = eventually(l.idle)
		}
	}
	return false, err
}

// exhaust keeps the game's pool busy for d, and reports whether it got every connection in time.
func (l *local) exhaust(d, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), limit+d)
	defer cancel()
	size := l.store.Stats().Pool.Size
	var hogs sync.WaitGroup
	var holding counter
	var full atomic.Bool
	for i := range size {
		transact := l.store.Read
		if i == 0 { // one of SQLite's connections only writes
			transact = l.store.Write
		}
		hogs.Go(func() {
			_ = transact(ctx, func(ctx context.Context, _ custody.Querier) error {
				defer holding.Add(-1)
				if holding.next() == int64(size) {
					full.Store(true)
					time.AfterFunc(d, cancel)
				}
				<-ctx.Done()
				return nil
			})
		})
	}
	hogs.Wait()
	return full.Load()
}

func (l *local) idle() error {
	if l.store.Stats().Pool.InUse > 0 {
		return errors.New("a connection of the game's pool is in use, and no transaction is running")
	}
	return nil
}

// held is a session of a worker's.
type held struct {
	session
	id     string
	number int64
}

func (h *held) touches() []touch { return []touch{{ID: h.id, Session: h.number}} }

// shelf is a set of sessions that clients share. With a limit, it forgets the oldest.
type shelf struct {
	limit int
	mu    sync.Mutex
	all   []*held
}

func (s *shelf) add(h *held) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all = append(s.all, h); s.limit > 0 && len(s.all) > s.limit {
		s.all = s.all[1:]
	}
}

func (s *shelf) remove(h *held) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = slices.DeleteFunc(s.all, func(other *held) bool { return other == h })
}

// pick returns nil if the shelf is empty.
func (s *shelf) pick(r *rand.Rand) *held {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.all) == 0 {
		return nil
	}
	return pick(r, s.all)
}
