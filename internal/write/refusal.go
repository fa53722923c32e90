package write

import (
	"context"
	"fmt"

	"github.com/custody/custody/internal/batch"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// ErrStale matches every Refusal. A Watcher gets it bare.
var ErrStale = batch.ErrStale

// Refusal says which condition of a commit failed.
type Refusal struct {
	Name string     // of the operation
	Key  record.Key // empty if the record could not be found out
	Why  string
}

func (r *Refusal) Error() string {
	if r.Key == "" {
		return fmt.Sprintf("%s was refused: %s", r.Name, r.Why)
	}
	return fmt.Sprintf("%s was refused for %.300q: %s", r.Name, r.Key, r.Why)
}

// Unwrap returns ErrStale.
func (*Refusal) Unwrap() error { return ErrStale }

// refusal finds the step whose condition has failed. Of several, it has to read the heads again.
func (c *Committer) refusal(ctx context.Context, cause Cause, steps []*Step) *Refusal {
	if len(steps) == 1 {
		return &Refusal{Name: cause.Name, Key: steps[0].Key, Why: "it has changed since it was read"}
	}
	queries := make([]engine.Query, len(steps))
	for i, s := range steps {
		queries[i].Key = s.Key
	}
	now, _ := c.loader.Load(ctx, queries...) // the refusal stands without its details
	for i, r := range now {
		if read := steps[i].Before.Head; !r.Same(read) {
			return &Refusal{Name: cause.Name, Key: r.Key, Why: difference(read, r.Head)}
		}
	}
	return &Refusal{Name: cause.Name, Why: "a record had changed since it was read"}
}

func difference(read, now record.Head) string {
	switch {
	case !read.Exists() && now.Exists():
		return "it exists already"
	case read.Exists() && !now.Exists():
		return "it has been deleted"
	case now.Holder != 0 && now.Token != read.Token:
		return "someone else has claimed it"
	}
	return fmt.Sprintf("it was read at version %d, and is at %d", read.Version, now.Version)
}
