package engine

import (
	"context"

	"github.com/custody/custody/internal/record"
)

// Budget bounds the memory that loads take. As a record's parts arrive, it is told how many bytes they have so far.
// Its error fails the load. It is called from other goroutines, and may be called after the load was given up.
type Budget interface {
	Hold(key record.Key, size int) error
}

type budgetKey struct{}

// WithBudget returns a context in which a load asks b before it keeps a record's parts.
func WithBudget(ctx context.Context, b Budget) context.Context {
	return context.WithValue(ctx, budgetKey{}, b)
}

// BudgetOf returns the budget of ctx, or nil.
func BudgetOf(ctx context.Context) Budget {
	b, _ := ctx.Value(budgetKey{}).(Budget)
	return b
}
