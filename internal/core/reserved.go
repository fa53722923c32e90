package core

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/custody/custody/internal/commit"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

// The parts of the records of reserved kinds.
const (
	ValuePart   = "value"   // a letter, or the result of a Once
	RequestPart = "request" // the digest of a Once's request, from codec.Request
)

var lastLetter atomic.Int64

// NewLetterID returns 32 hex digits: the time in microseconds, which never repeats in one process, then random ones.
func NewLetterID() string {
	for {
		last := lastLetter.Load()
		if at := max(time.Now().UnixMicro(), last+1); lastLetter.CompareAndSwap(last, at) {
			return fmt.Sprintf("%016x%016x", at, engine.Random())
		}
	}
}

// LetterSent returns when the letter with this ID was sent, or the zero time if NewLetterID did not make the ID.
func LetterSent(id string) time.Time {
	at, err := strconv.ParseInt(id[:min(16, len(id))], 16, 64)
	if err != nil || len(id) != 32 {
		return time.Time{}
	}
	return time.UnixMicro(at)
}

// Prune removes the records of a reserved kind that are older than age, and returns how many it removed.
func (c *Core) Prune(ctx context.Context, kind string, age time.Duration) (removed int, err error) {
	if age < 0 {
		return 0, fault.New(fault.Invalid, "the age is negative")
	}
	r := engine.Range{Prefix: engine.NewKey(kind, ""), Before: max(time.Now().UnixMicro()-age.Microseconds(), 1), Limit: 500}
	for done := false; !done && err == nil; {
		err = c.Retry.Do(ctx, func() error {
			page, err := c.Page(ctx, r)
			if done = len(page.Records) == 0 && err == nil; len(page.Records) == 0 {
				return err
			}
			var g engine.Group
			for _, record := range page.Records {
				g.Ops = append(g.Ops, Purge(record.Key, record.Head))
			}
			if err = c.Writer.Commit(ctx, g, nil); errors.Is(err, commit.ErrStale) {
				return nil // another server is pruning too: read the page again
			} else if err == nil {
				removed, r.After = removed+len(page.Records), page.Last()
			}
			return err
		})
	}
	return removed, err
}
