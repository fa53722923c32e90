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
	l.loads.start(db.Load, timeout)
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
	var refused error
	if b := engine.BudgetOf(ctx); b != nil {
		queries = slices.Clone(queries)
		for i := range queries {
			q, total := &queries[i], 0
			q.Admit = func(size int) bool {
				if total += size; refused == nil {
					refused = b.Hold(q.Key, total)
				}
				return refused == nil
			}
		}
	}
	records, err := l.loads.await(ctx, queries...)
	if err == nil && refused != nil {
		return nil, refused
	}
	return records, err
}
