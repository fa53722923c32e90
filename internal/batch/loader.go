package batch

import (
	"context"
	"slices"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// Loader answers concurrent loads in shared round trips. Each load starts after it was asked for.
type Loader struct {
	loads reads[engine.Query, record.Record]
}

// NewLoader starts a loader that allows timeout for a round trip.
func NewLoader(db engine.Engine, timeout time.Duration) *Loader {
	l := new(Loader)
	if db.Traits().Sharded() {
		l.loads.key = func(q engine.Query) record.Key { return q.Key }
	}
	l.loads.start(db, db.Load, timeout)
	return l
}

// Close fails what is queued and waits for what is in flight.
func (l *Loader) Close() { l.loads.close() }

// One is Load for a single record.
func (l *Loader) One(ctx context.Context, q engine.Query) (record.Record, error) {
	return only(l.Load(ctx, q))
}

// Load returns a record for each query, in order, within the budget of ctx if it has one.
func (l *Loader) Load(ctx context.Context, queries ...engine.Query) ([]record.Record, error) {
	var (
		refused error
		sending func()
	)
	if b := engine.BudgetOf(ctx); b != nil {
		queries = slices.Clone(queries)
		totals := make([]int, len(queries))
		sending = func() { clear(totals) } // a load that is sent again starts from nothing
		for i := range queries {
			q := &queries[i]
			q.Admit = func(size int) bool {
				if totals[i] += size; refused == nil {
					refused = b.Hold(q.Key, totals[i])
				}
				return refused == nil
			}
		}
	}
	records, err := l.loads.await(ctx, queries, sending)
	if err == nil && refused != nil {
		return nil, refused
	}
	return records, err
}
