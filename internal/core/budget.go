package core

import (
	"context"
	"slices"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// Budget bounds the memory that loads take. As a record's parts arrive, it is told how many bytes they have so far.
// Its error fails the load. It is called from other goroutines, and may be called after the load was given up.
type Budget interface {
	Hold(key record.Key, size int) error
}

type budgetKey struct{}

// WithBudget returns a context in which Load asks b before it keeps a record's parts.
func WithBudget(ctx context.Context, b Budget) context.Context {
	return context.WithValue(ctx, budgetKey{}, b)
}

// BudgetOf returns the budget of ctx, or nil.
func BudgetOf(ctx context.Context) Budget {
	b, _ := ctx.Value(budgetKey{}).(Budget)
	return b
}

// LoadAll reads records in one snapshot, without retrying, and within the budget of ctx if it has one.
func (c *Core) LoadAll(ctx context.Context, queries ...engine.Query) ([]record.Record, error) {
	var refused error
	if b := BudgetOf(ctx); b != nil {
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
	records, err := c.Loader.Load(ctx, queries...)
	if err == nil {
		err = refused
	}
	return records, err
}
