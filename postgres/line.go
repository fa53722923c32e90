package postgres

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/custody/custody/internal/background"
)

const (
	// linePatience is how long in each second all callers together wait for the line, before they open more connections.
	linePatience = 50 * time.Millisecond
	// beatPatience is how long each heartbeat waits, apart from that. It often meets an autosave, and no player waits for it.
	beatPatience = 200 * time.Millisecond
	// leaseShare caps both for a short lease.
	leaseShare = 50
	// connectShare is how many times a heartbeat's patience the line may take to connect, before its caller does without it.
	connectShare = 5
	// borrowPoll is how often a line without a connection looks for an idle one.
	borrowPoll = 5 * time.Millisecond
)

// errNoLine means that the line's connection was refused or not ready in time, and nothing was sent.
var errNoLine = errors.New("the shared connection is not ready")

// line is the one connection that a quiet server needs. Loads, batches, heartbeats and signals take turns on it, and
// in between it listens. A caller that cannot have it soon uses its own pool, so none can starve another.
type line struct {
	pool      *pool   // of one connection
	others    []*pool // those that share the line
	patience  time.Duration
	deafAfter time.Duration // how long a turn may last before signals are polled for
	setUp     time.Duration // how long a caller who has its turn waits for the connection
	turn      chan struct{} // full while a caller has the line
	urgent    chan struct{} // passes the turn to a heartbeat, ahead of those who have waited longer
	freed     chan struct{} // receives when a turn has ended
	wake      atomic.Pointer[func(topic int64)]
	overrun   overrun
	aside     overrun   // of the work on the others' own connections
	loans     chan loan // is received from while the line waits to borrow
	reclaimer reclaimer

	mu       sync.Mutex
	taken    time.Time // when the current turn began; zero between turns
	reading  net.Conn  // set while the listener waits on it
	listens  int64     // how many connections have listened
	hears    bool      // the current connection does
	window   time.Time // the start of the second in which callers have waited so long
	waited   time.Duration
	crowding time.Time // until then nobody waits whose pool has a connection open anyway
}

func newLine(lease time.Duration) *line {
	return &line{
		patience: min(linePatience, lease/leaseShare), deafAfter: min(pollInterval, lease/leaseShare),
		setUp: connectShare * min(beatPatience, lease/leaseShare), overrun: overrun{after: lease / 2}, aside: overrun{after: lease / 2},
		turn: make(chan struct{}, 1), urgent: make(chan struct{}), freed: make(chan struct{}, 1), loans: make(chan loan),
		reclaimer: reclaimer{after: lease / 4},
	}
}

// take reports whether the caller got its turn within the patience that is left, or within its pool's if that has any.
func (l *line) take(ctx context.Context, p *pool) bool {
	select {
	case l.turn <- struct{}{}:
		return true
	default:
	}
	start := time.Now()
	l.mu.Lock()
	if start.Sub(l.window) > time.Second {
		l.window, l.waited = start, 0
	}
	left, crowded := l.patience-l.waited, start.Before(l.crowding)
	l.mu.Unlock()
	if crowded && p.Stat().TotalConns() > 0 {
		return false
	}
	bounded, cancel := context.WithTimeout(ctx, cmp.Or(p.patience, left))
	defer cancel()
	got := l.await(bounded, p)
	if p.patience > 0 {
		return got
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waited += time.Since(start); l.waited >= l.patience {
		l.crowding = start.Add(idleTimeout)
	}
	return got
}

// await reports whether the caller got its turn before ctx ended. A pool with patience of its own goes first.
func (l *line) await(ctx context.Context, p *pool) bool {
	var urgent chan struct{}
	if p.patience > 0 {
		urgent = l.urgent
	}
	select {
	case l.turn <- struct{}{}:
		return true
	case <-urgent:
		return true
	case <-ctx.Done():
		return false
	}
}

// insist is await for a caller who can get no other connection. A heartbeat ends the turns that overrun meanwhile.
func (l *line) insist(ctx context.Context, p *pool) bool {
	if p.patience > 0 {
		waiting, stop := context.WithCancel(ctx)
		defer stop()
		go l.overrun.watch(waiting, p.patience)
	}
	return l.await(ctx, p)
}

// lend is pool.with for the caller whose turn it is, and ends that turn. Unless setUp is zero, it returns errNoLine
// if the connection takes longer than that to be ready, or the database is full.
func (l *line) lend(ctx context.Context, setUp time.Duration, fn func(connection) error) error {
	l.mu.Lock()
	l.taken = time.Now()
	l.interruptLocked()
	l.mu.Unlock()
	listening := false
	defer func() {
		l.mu.Lock()
		l.taken, l.hears = time.Time{}, l.hears && listening
		l.mu.Unlock()
		select {
		case l.urgent <- struct{}{}:
		default:
			<-l.turn
		}
		background.Nudge(l.freed)
	}()
	bounded := ctx
	if setUp > 0 {
		var cancel context.CancelFunc
		bounded, cancel = context.WithTimeout(ctx, setUp)
		defer cancel()
	}
	from := l.pool
	c, err := from.Acquire(bounded)
	if setUp == 0 && sqlState(err) == tooManyConnections {
		if p, borrowed := l.borrow(ctx); p != nil {
			from, c, err = p, borrowed, nil
		} else {
			c, err = l.reclaim(ctx, err)
		}
	}
	if err != nil && setUp > 0 && ctx.Err() == nil && (bounded.Err() != nil || sqlState(err) == tooManyConnections) {
		return errNoLine
	} else if err != nil {
		return failure(ctx, err)
	}
	l.reclaimer.served()
	canceled := false
	err = from.use(ctx, c, func(conn connection) (err error) {
		if from.lockWait != l.pool.lockWait && !conn.pooled {
			defer from.restore(conn)
			if err := conn.PgConn().Exec(ctx, set(false, lockTimeout(l.pool.lockWait))).Close(); err != nil {
				return err
			}
		}
		canceled = l.overrun.during(conn.PgConn(), func() { err = fn(conn) })
		listening = conn.listening && !conn.IsClosed()
		return err
	})
	if canceled {
		return explainCancel(err)
	}
	return err
}

// loan is a connection that another pool has acquired for the line.
type loan struct {
	from *pool
	conn *pgxpool.Conn
}

// offer reports whether the line was waiting to borrow a connection, and has taken c.
func (l *line) offer(from *pool, c *pgxpool.Conn) bool {
	select {
	case l.loans <- loan{from, c}:
		return true
	default:
		return false
	}
}

// borrow waits for a connection that another pool has open, and returns nil if none has. When the line loses its
// connection, that pool may take the last place in the database, and would keep it from the rest for as long as it has work.
// Heartbeats wait for the borrower, so it ends work that overruns, as they would on the line.
func (l *line) borrow(ctx context.Context) (*pool, *pgxpool.Conn) {
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	go l.aside.watch(waiting, l.setUp/connectShare)
	for tick := time.Tick(borrowPoll); ; {
		open := false
		for _, p := range l.others {
			stat := p.Stat()
			if stat.IdleConns() > 0 {
				if c, err := p.Acquire(ctx); err == nil {
					return p, c
				}
			}
			open = open || stat.IdleConns()+stat.AcquiredConns() > 0
		}
		if !open {
			return nil, nil
		}
		select {
		case lent := <-l.loans:
			return lent.from, lent.conn
		case <-tick:
		case <-ctx.Done():
			return nil, nil
		}
	}
}

// interruptLocked ends the listener's wait by a deadline. Ending a context could make pgx cancel the next statement.
func (l *line) interruptLocked() {
	if l.reading != nil {
		_ = l.reading.SetReadDeadline(time.Now()) // if it is closed, the wait has ended too
	}
}

// hearing is engine.Traits.Hearing. PostgreSQL holds notifications back during a transaction, so a long turn is deaf.
func (l *line) hearing() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.hears || !l.taken.IsZero() && time.Since(l.taken) > l.deafAfter {
		return 0
	}
	return l.listens
}

// notified passes on a notification, whoever read it from the connection.
func (l *line) notified(_ *pgconn.PgConn, n *pgconn.Notification) {
	topic, err := strconv.ParseInt(n.Payload, 10, 64)
	if wake := l.wake.Load(); wake != nil && err == nil {
		(*wake)(topic)
	}
}

// listen reads notifications between turns, until ctx ends or the connection fails. Heartbeats find out a dead one.
func (l *line) listen(ctx context.Context, wake func(topic int64)) error {
	l.wake.Store(&wake)
	defer l.wake.Store(nil)
	defer context.AfterFunc(ctx, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.interruptLocked()
	})()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.hears = false
	}()
	for {
		freed := l.freed
		err := l.pool.withOwn(ctx, func(conn connection) error {
			if conn.pooled {
				freed = nil // nothing can be heard through a pooler
				return nil
			}
			return l.listenOn(ctx, conn)
		})
		if err != nil {
			return err
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// listenOn returns nil when a caller wants the connection, or ctx has ended.
func (l *line) listenOn(ctx context.Context, conn connection) error {
	if !conn.listening {
		bounded, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		if err := conn.PgConn().Exec(bounded, "LISTEN "+channel).Close(); err != nil {
			return err
		}
	}
	socket := conn.PgConn().Conn()
	l.mu.Lock()
	if !conn.listening || !l.hears {
		conn.listening, l.hears, l.listens = true, true, l.listens+1
	}
	if !l.taken.IsZero() || ctx.Err() != nil {
		l.mu.Unlock()
		return nil
	}
	l.reading = socket
	l.mu.Unlock()
	var err error
	for err == nil {
		err = conn.PgConn().WaitForNotification(context.Background())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reading = nil; conn.IsClosed() || !pgconn.Timeout(err) && !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return socket.SetReadDeadline(time.Time{})
}
