package conformance

import (
	"errors"
	"time"

	"github.com/custody/custody"
)

// mixedCases put stores with very different options side by side.
var mixedCases = []func(*world){
	outageThatTheWitnessMissesRobsNoShortLease,
	shortLeaseExpiresBesideALongOne,
	longLeaseOutlastsAShortWitness,
	receiptsLastByTheirHoldersLease,
}

func leaseOf(d time.Duration) func(*custody.Options) { return func(o *custody.Options) { o.Lease = d } }

// The witness beats once a second, so an outage can fall between two of its beats.
func outageThatTheWitnessMissesRobsNoShortLease(w *world) {
	const lease = 600 * time.Millisecond
	b := w.open("b", leaseOf(10*time.Second))
	b.create("alice", 0)
	a := w.open("a", leaseOf(lease))
	alice := a.claim("alice")
	w.earn(alice, 5)
	b.awaitBeats(1)
	a.awaitBeats(1)
	a.cutOff()
	w.until("the outage has outlasted the lease", func() bool { return a.row().Age > lease })

	back := time.Now()
	_, err := b.players.TryClaim(w.ctx, "alice")
	if !errors.Is(err, custody.ErrHeld) {
		w.NoError(err)
		w.GreaterOrEqual(time.Since(back), lease, "the holder had no full lease in which to return")
		return
	}
	a.heal()
	w.NoError(alice.Release(w.ctx))
	w.Equal(5, b.stored("alice").Value.Gold)
}

func shortLeaseExpiresBesideALongOne(w *world) {
	w.open("b", leaseOf(never))
	for _, s := range []*server{w.open("a", shortLease), w.open("c", leaseOf(700*time.Millisecond))} {
		s.expire()
	}
}

func longLeaseOutlastsAShortWitness(w *world) {
	const lease = 1500 * time.Millisecond
	b := w.open("b", leaseOf(100*time.Millisecond))
	a := w.open("a", leaseOf(lease))
	a.join("alice", 7)
	a.cutOff()
	w.Equal(7, w.view(b.claim("alice")).Gold)
	w.GreaterOrEqual(a.row().Age, lease)
}

func receiptsLastByTheirHoldersLease(w *world) {
	const brief = 20 * time.Millisecond
	w.open("witness", watchful)
	sweeper := w.open("sweeper", leaseOf(brief))
	a := w.open("a", watchful)
	a.join("alice", 7)
	a.expire()
	w.until("a has been silent for 100 of the sweeper's leases, and many sweeps", func() bool { return a.row().Age > 130*brief })
	w.NoError(sweeper.Close())
	w.Positive(w.census().Lanes, "only a has written")
}
