package lease

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/custody/custody/internal/engine"
)

func TestAWitnessVouchesForEachLeaseByItsOwnMeasure(t *testing.T) {
	const short, long = time.Second, 10 * time.Second
	var w witness
	now, pulse := time.Now(), engine.Pulse{Overdue: []time.Duration{short, long}}
	beat := func(n int, apart time.Duration) (leases []time.Duration) {
		for range n {
			now = now.Add(apart)
			w.note(now, pulse, false)
		}
		for _, watch := range w.watches(now) {
			leases = append(leases, watch.Lease)
		}
		return leases
	}
	w.note(now, pulse, true)
	assert.Equal(t, short/5, w.interval(time.Hour))
	assert.Empty(t, beat(9, time.Second))
	assert.Equal(t, []time.Duration{long}, beat(1, time.Second))
	assert.Equal(t, []time.Duration{long}, beat(4, short/5))
	assert.Equal(t, []time.Duration{short, long}, beat(1, short/5))
	assert.Equal(t, []time.Duration{long}, beat(1, 1600*time.Millisecond))
	assert.Empty(t, beat(1, 2500*time.Millisecond))
	assert.Equal(t, []time.Duration{short}, beat(5, short/5))

	w.note(now, engine.Pulse{}, false)
	assert.Equal(t, time.Second, w.interval(time.Hour))
}
