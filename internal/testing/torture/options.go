package torture

import (
	"time"

	"github.com/custody/custody"
)

// profiles are the options of workers that play side by side, given the run's lease. Workers take them in turn,
// starting one further on in each round.
var profiles = []func(lease time.Duration) custody.Options{
	func(d time.Duration) custody.Options {
		return custody.Options{Lease: d, Autosave: d / 4, Grace: d / 4, MaxWait: 2 * d, Retry: custody.RetryPolicy{MaxElapsed: d}}
	},
	func(d time.Duration) custody.Options { // hasty
		return custody.Options{
			Lease: d / 2, Autosave: d / 20, Grace: d / 20, MaxUnsaved: d / 2, MaxWait: d, Retry: custody.RetryPolicy{MaxAttempts: 5},
		}
	},
	func(d time.Duration) custody.Options { // leisurely
		return custody.Options{Lease: 2 * d, Autosave: 3 * d, Grace: d / 2, MaxWait: 3 * d, Retry: custody.RetryPolicy{MaxElapsed: 2 * d}}
	},
}

// options returns those of a worker. One that plays through custody serve uses only the lease.
func (o orders) options() custody.Options { return profiles[o.Profile](o.Lease) }
