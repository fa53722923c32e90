package custody

import (
	"context"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/observe"
)

// Stats describes a store since it was opened.
type Stats struct {
	// Operations are by name. A Tx, Once, Read or Write is named for the function that called it, unless [Name] says
	// otherwise. Other calls are named like "player.Claim". View, Update and TryUpdate do no I/O and are not counted.
	Operations    map[string]OperationStats
	Pool          PoolStats
	Batches       BatchStats
	Sessions      int           // held now
	OldestUnsaved time.Duration // age of the oldest update that is only in memory
}

// OperationStats describes the calls of one name. Times are exact to 1%.
type OperationStats struct {
	Count, Errors, Retries int64
	Unbalanced             int64 // of the errors, those that were ErrUnbalanced
	P50, P95, P99, Max     time.Duration
}

// PoolStats describes the connections that run the game's SQL.
type PoolStats struct {
	Size, Open, InUse int
	Waits             int64         // how often a caller had to wait for a connection
	Waited            time.Duration // and for how long in all
}

// BatchStats describes how many saves and transactions have shared each commit.
type BatchStats struct {
	Count         int64
	Mean          float64
	P50, P99, Max int64
}

// Stats returns the store's figures. It does no I/O.
func (s *Store) Stats() Stats {
	stats := Stats{Operations: map[string]OperationStats{}, Pool: PoolStats(s.core.Pool()), Batches: BatchStats(s.observer.Batches())}
	for name, op := range s.observer.Ops() {
		stats.Operations[name] = OperationStats(op)
	}
	stats.Sessions, stats.OldestUnsaved = s.sessions.Stats()
	return stats
}

func (s *Store) gauges() (g observe.Gauges) {
	g.Sessions, g.OldestUnsaved = s.sessions.Stats()
	g.Connections = s.core.Pool().InUse
	return g
}

// Health returns nil if the database answers now, the last heartbeat was stored, and no update has gone unsaved
// for longer than MaxUnsaved. It does not retry.
func (s *Store) Health(ctx context.Context) error {
	_, err := s.core.Load(ctx, engine.Query{Key: "$health/"})
	if err == nil && !s.core.Healthy() {
		err = fault.New(fault.Unavailable, "the last heartbeat could not be stored")
	}
	if _, oldest := s.sessions.Stats(); err == nil && oldest > s.core.MaxUnsaved {
		err = fault.New(fault.Unavailable, "an update has gone unsaved for %v", oldest.Round(time.Millisecond))
	}
	return fault.During(err, "Health", "", "")
}
