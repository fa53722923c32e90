package torture

import (
	"context"
	"slices"
	"time"
)

// The crowd is players who mostly stay on one worker, as in a real game, and so fill its batches. Each of its clients
// plays a pair of them alone, and claims them back when a fault or another worker has taken them.

const (
	crowdPrefix = "c"
	crowdPoints = 16 // how many of the crowd have their restore points checked in a round
)

// crowdPlayers is how many the crowd has: a pair for each of its clients.
func (c Config) crowdPlayers() int { return 2 * c.Crowd * (c.Workers - len(c.Languages)) }

// crowd returns their IDs.
func (c Config) crowd() []string { return ids(crowdPrefix, c.crowdPlayers()) }

// everyone returns the IDs of all records.
func (c Config) everyone() []string { return slices.Concat(records, c.crowd()) }

// keepPair plays two players until the worker is told to rest.
func (c *client) keepPair(ids []string) {
	var pair [2]*held
	for c.playing.Err() == nil {
		i := c.r.IntN(2)
		switch h, other := pair[i], pair[1-i]; {
		case h == nil || h.Err() != nil:
			if pair[i] = c.claim(opClaim, ids[i]); pair[i] != nil {
				c.follow(pair[i], nil)
			} else {
				sleep(c.playing, 20*time.Millisecond)
			}
		case other != nil && c.r.IntN(16) == 0:
			c.tradeWith(opTrade, h, other)
		default:
			c.updateAndSave(h)
		}
	}
}

func (c *client) updateAndSave(h *held) {
	err := c.update(h)
	if err == nil {
		err = c.do(opSave, func(ctx context.Context, e *entry) error {
			e.Touches, e.Wrote = h.touches(), true
			return h.Save(ctx)
		})
	}
	if err != nil { // so that the crowd does not fill the history with refusals
		sleep(c.playing, upTo(c.r, 50*time.Millisecond))
	}
}
