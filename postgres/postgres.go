// Package postgres keeps a store in PostgreSQL 15 or later: directly, behind PgBouncer, or spread over Citus.
//
// The tables are named custody_*, and are created in the first schema of the connection's search_path.
package postgres

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

// URL returns the database at a URL or a keyword/value connection string, as pgxpool.ParseConfig reads them.
// Of several hosts it picks the one that accepts writes. pool_max_conns sizes the pool for the game's own SQL.
func URL(dsn string) custody.Database { return source{dsn: dsn} }

// Pool returns the database that p connects to. The game's own SQL runs on p, which stays the caller's to close.
// Custody opens connections of its own with p's settings, so that a busy pool cannot hold up saves or heartbeats.
// p's tracer does not see those.
func Pool(p *pgxpool.Pool) custody.Database { return source{pool: p, borrowed: true} }

// source is a database that has not been opened.
type source struct {
	dsn      string
	pool     *pgxpool.Pool
	borrowed bool
	byBucket bool // work a few buckets at a time even if the tables are not distributed
}

// String keeps the password out of anything that prints a Database.
func (source) String() string { return "postgres" }

// GoString does the same for %#v.
func (s source) GoString() string { return s.String() }

const (
	plainLanes   = 2
	shardedLanes = 8
	// The other users of the records pool: other kinds of batches, loads and resolves.
	spareConns   = 16
	beatConns    = 2
	signalConns  = 3
	adminConns   = 3
	defaultLease = 10 * time.Second
	closeTimeout = 3 * time.Second
	pollInterval = 200 * time.Millisecond
)

// store is an open database.
type store struct {
	line    *line // shared by the next three
	records *pool // loads and batches
	beats   *pool // heartbeats alone, so that nothing can delay one
	signals *pool // signals and the other work on holders
	admin   *pool // migration and inspection, which may take long
	game    *gamePool
	lease   time.Duration
	traits  engine.Traits
	format1 bool // it has not been upgraded, and is only read

	pollSQL, routineSQL string
	afterLocking        statement
	cutAfter            time.Duration // how long a statement may outlast its transaction's context

	layout  layout      // read at Open, and when Citus refuses a statement
	standby atomic.Bool // set once the server has been seen to wait for a standby
	unquiet atomic.Bool // the last heartbeat found a holder overdue
	doubts  sync.Map    // the shards of each lane's unresolved commit, if it has several

	closing context.Context
	close   context.CancelFunc
}

// Driver implements [custody.Database].
func (source) Driver() string { return "postgres" }

// Open implements [engine.Opener].
func (src source) Open(ctx context.Context, c engine.Config) (engine.Engine, error) {
	s, err := src.open(ctx, c)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (src source) open(ctx context.Context, c engine.Config) (*store, error) {
	s := &store{lease: c.Lease, afterLocking: afterLocking(c.Stall)}
	if s.lease <= 0 {
		s.lease = defaultLease
	}
	s.line = newLine(s.lease)
	s.cutAfter = s.line.setUp
	if maxWait := c.Stall - s.lease; maxWait > 0 { // Close waits only that long for the locks of what it has interrupted
		s.cutAfter = min(s.cutAfter, maxWait/4)
	}
	s.closing, s.close = context.WithCancel(context.Background())
	if err := s.connect(ctx, src, c); err != nil {
		_ = s.Close() // it cannot fail
		return nil, err
	}
	return s, nil
}

func (s *store) connect(ctx context.Context, src source, c engine.Config) error {
	config, err := src.config()
	if err != nil {
		return err
	}
	if s.admin, err = s.newPool(config, adminConns, 0, nil); err != nil {
		return err
	}
	server, err := s.describe(ctx)
	if err != nil {
		return err
	}
	if err := s.migrate(ctx, server.format, c); err != nil {
		return err
	}
	s.traits = engine.Traits{Dialect: engine.PostgreSQL, Lanes: plainLanes, Poll: pollInterval, Replicated: s.replicated, Hearing: s.line.hearing}
	if src.byBucket {
		server.shards = newShards(func(bucket int16) int64 { return int64(bucket % 16) })
	}
	if server.shards != nil {
		s.layout.Store(server.shards)
		s.traits.Lanes, s.traits.Shard = shardedLanes, s.layout.shardOf
	}
	s.pollSQL, s.routineSQL = pollSQL(server.schema), routineSQL(server.schema)
	s.format1 = c.Existing && server.format == 1
	// From here on, nothing falls through to the tables of another schema.
	s.admin.Close()
	if s.admin, err = s.newPool(config, adminConns, 0, []setting{server.schema.path()}); err != nil {
		return err
	}
	settings := append([]setting{server.schema.path()}, byIndex...)
	if s.records, err = s.newPool(config, shardedLanes+spareConns, batchWait, settings); err != nil {
		return err
	}
	if s.beats, err = s.newPool(config, beatConns, 0, settings); err != nil {
		return err
	}
	if s.signals, err = s.newPool(config, signalConns, s.lease, settings); err != nil {
		return err
	}
	ageless := config.Copy()
	ageless.MaxConnLifetime = 0 // in a full database, the line might not get its place back
	if s.line.pool, err = s.newPool(ageless, 1, batchWait, settings); err != nil {
		return err
	}
	s.records.line, s.beats.line, s.signals.line = s.line, s.line, s.line
	s.line.others = []*pool{s.records, s.signals, s.beats}
	for _, p := range s.line.others {
		p.lendsTo = s.line
	}
	if s.game, err = newGamePool(src, config, server.pooled); err != nil {
		return err
	}
	s.line.reclaimer.from = []*pgxpool.Pool{s.game.Pool, s.admin.Pool}
	return nil
}

func (src source) config() (*pgxpool.Config, error) {
	if src.borrowed {
		if src.pool == nil {
			return nil, fault.New(fault.Config, "postgres.Pool was given a nil pool")
		}
		return src.pool.Config(), nil
	}
	config, err := pgxpool.ParseConfig(src.dsn)
	if err != nil {
		return nil, unparsable(err)
	}
	return config, nil
}

func (s *store) Traits() engine.Traits { return s.traits }

// Close does not wait long for a connection that is in use or unreachable. That one closes when it is given back.
func (s *store) Close() error {
	s.close()
	var wg sync.WaitGroup
	for _, p := range []*pool{s.line.pool, s.records, s.beats, s.signals, s.admin} {
		if p != nil {
			wg.Go(p.Close)
		}
	}
	if s.game != nil {
		wg.Go(s.game.close)
	}
	ctx, done := context.WithTimeout(context.Background(), closeTimeout)
	go func() {
		wg.Wait()
		done()
	}()
	<-ctx.Done()
	return nil
}
