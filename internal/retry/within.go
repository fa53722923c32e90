package retry

import (
	"context"
	"errors"
	"time"

	"github.com/custody/custody/internal/fault"
)

// Within runs one call to the database under a time limit, since a dead link gives no error of its own.
// Reaching the limit is a transient fault.
func Within(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := call(bounded)
	if code := fault.CodeOf(err); (code == fault.Timeout || code == fault.Canceled) && bounded.Err() != nil && ctx.Err() == nil {
		silent := fault.New(fault.Unavailable, "the database did not answer within %v", limit)
		if e, _ := errors.AsType[*fault.Error](err); e.Detail != "" { // the engine knows what it waited for
			silent.Detail += ": " + e.Detail
		}
		return silent
	}
	return err
}
