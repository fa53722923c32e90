package torture

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/search"
)

// No worker declares these, so each must learn of them. The first stays, and the second is built again in every round.
var (
	wealthIndex = index.Definition{Kind: kindName, Name: "wealth", Paths: []string{"$.Purse", "$.Stash"}, Types: []index.Type{index.Number, index.Number}}
	itemsIndex  = index.Definition{Kind: kindName, Name: "items", Paths: []string{"$.*[*]"}, Types: []index.Type{index.Number}}
)

// withIndexes calls fn as an operator whom no proxy or signal touches.
func (r *round) withIndexes(ctx context.Context, fn func(*core.Core, *search.Searcher) error) error {
	c, err := core.Open(ctx, database(r.address), core.Config{Server: "indexer", Lease: r.Lease, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer c.Close() // its lease expires instead
	return fn(c, search.New(c))
}

func declareIndexes(ctx context.Context, s *search.Searcher) error {
	for _, d := range []index.Definition{wealthIndex, itemsIndex} {
		if _, err := s.Declare(ctx, search.Declaration{Definition: d}); err != nil {
			return err
		}
	}
	return nil
}

// rebuildIndex drops an index and builds it amid the faults, until it succeeds or the storm is over.
func (r *round) rebuildIndex(ctx context.Context) {
	for dropped := false; sleep(ctx, 50*time.Millisecond); {
		err := r.withIndexes(ctx, func(_ *core.Core, s *search.Searcher) error {
			if !dropped {
				if err := s.Drop(ctx, kindName, itemsIndex.Name, true); err != nil && fault.CodeOf(err) != fault.NotFound {
					return err
				}
			}
			dropped = true
			return declareIndexes(ctx, s)
		})
		if err == nil {
			return
		}
	}
}

// checkIndexes finishes any build that the end of the storm cut short, and holds the indexes to the records.
func (r *round) checkIndexes(ctx context.Context) error {
	return r.withIndexes(ctx, func(c *core.Core, s *search.Searcher) error {
		if err := declareIndexes(ctx, s); err != nil {
			return fmt.Errorf("building the indexes: %w", err)
		}
		var faults []string
		err := c.Retry.Do(ctx, func() (err error) {
			faults, err = search.Verify(ctx, c, 5)
			return err
		})
		if len(faults) > 0 {
			return violation("%s", strings.Join(faults, "\n"))
		}
		return err
	})
}
