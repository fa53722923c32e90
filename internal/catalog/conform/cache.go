package conform

import (
	"context"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/custody/custody/internal/catalog"
	"github.com/custody/custody/internal/core"
)

// maxAge is how long a Cache goes without asking which servers are live.
const maxAge = time.Second

// Cache keeps rules for a process that checks many writes. Its methods do not retry.
type Cache struct {
	core  *core.Core
	rules *lru.Cache[catalog.Subject, cached]
}

type cached struct {
	*Rules
	read time.Time
}

// NewCache returns an empty cache.
func NewCache(c *core.Core) *Cache {
	rules, _ := lru.New[catalog.Subject, cached](4096) // it fails only for a size below 1
	return &Cache{c, rules}
}

// Freshness says how much a caller will pay for rules that are up to date.
type Freshness uint8

const (
	// Recent rules may be a second old, and mostly cost no I/O.
	Recent Freshness = iota
	// Declared rules have every declaration so far, and mostly cost the read of one head.
	Declared
	// Exact rules also know which servers are live now.
	Exact
)

// Rules returns a subject's rules.
func (c *Cache) Rules(ctx context.Context, s catalog.Subject, f Freshness) (*Rules, error) {
	var last *catalog.Entry
	old, known := c.rules.Get(s)
	young := known && time.Since(old.read) < maxAge
	if young && f == Recent {
		return old.Rules, nil
	} else if known {
		last = old.Entry
	}
	if known && !young { // so that the writes in flight do not all ask at once
		c.rules.Add(s, cached{old.Rules, time.Now()})
	}
	e, err := catalog.Read(ctx, c.core, s, last)
	if err != nil {
		return nil, err
	}
	if young && e == last && f != Exact {
		return old.Rules, nil
	}
	r, err := newRules(ctx, c.core, e)
	if err == nil {
		c.rules.Add(s, cached{r, time.Now()})
	}
	return r, err
}

// Check returns the Refusal of what misfits finds. Only Exact rules refuse.
func (c *Cache) Check(ctx context.Context, s catalog.Subject, f Freshness, misfits func(*Rules) []string) error {
	r, err := c.Rules(ctx, s, f)
	if err != nil {
		return err
	}
	found := misfits(r)
	if found != nil && f != Exact {
		return c.Check(ctx, s, Exact, misfits)
	}
	return Refusal(found)
}
