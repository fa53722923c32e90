package txn

import (
	"context"

	"github.com/custody/custody/internal/fault"
)

// awaitStandby is for an attempt that ends without a commit. Its caller may take what it found, such as a used key or
// a taken name, for proof that an earlier call is done. The reads must be validated afterwards, in case of a failover.
func (t *Tx) awaitStandby(ctx context.Context) error {
	if t.kind == reading || !t.runner.core.Replicated() {
		return nil
	}
	var buckets []int16
	for key, r := range t.records {
		if !r.fresh {
			buckets = append(buckets, key.Bucket())
		}
	}
	if len(buckets) == 0 && t.db == nil { // a session knows only of commits that were acknowledged
		return nil
	}
	return t.runner.core.AwaitStandby(ctx, buckets...)
}

// mayMeanDone reports whether a caller could take this refusal for proof that an earlier call is done.
// Any error of the game's own could be, such as "already owned".
func mayMeanDone(err error) bool {
	switch fault.CodeOf(err) {
	case fault.Invalid, fault.TxScope, fault.Held, fault.Busy:
		return false
	}
	return true
}

// confirmReads is awaitStandby, and then validate.
func (t *Tx) confirmReads(ctx context.Context, sessions bool) error {
	if err := t.awaitStandby(ctx); err != nil {
		return err
	}
	return t.validate(ctx, sessions)
}
