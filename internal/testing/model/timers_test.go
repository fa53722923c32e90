package model

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/custody/custody"
	"github.com/custody/custody/sqlite"
)

const (
	lease      = 10 * time.Second
	autosave   = 4 * time.Second
	grace      = 3 * time.Second
	maxUnsaved = 9 * time.Second
	tick       = time.Second // of heartbeats and of the search for signals
)

// TestTimers plays one session through updates, pauses and outages on a simulated clock, and then ends it in each way.
func TestTimers(t *testing.T) {
	dir, files := t.TempDir(), 0
	rapid.Check(t, func(t *rapid.T) {
		files++
		db := sqlite.File(filepath.Join(dir, fmt.Sprint(files)))
		rapid.SyncTest(t, func(t *rapid.T) {
			open := func(name string) *server {
				return newServer(t, db, tick, custody.Options{Server: name, Lease: lease, Autosave: autosave, Grace: grace, MaxUnsaved: maxUnsaved})
			}
			c := &clock{holder: open("holder"), other: open("other")}
			defer c.other.store.Close()
			defer c.holder.store.Close()
			_, err := c.holder.records.Create(ctx, "r", value{})
			require.NoError(t, err)
			c.session, err = c.holder.records.Claim(ctx, "r")
			require.NoError(t, err)
			for range rapid.IntRange(0, 12).Draw(t, "steps") {
				draw(t, []func(*rapid.T){c.outage, c.pause, c.pause, c.update}, "step")(t)
				c.compare(t)
			}
			c.finish(t)
		})
	})
}

// clock is the model. Update n sets the value to n.
type clock struct {
	holder, other *server
	session       *custody.Session[value]
	updates       []time.Time
	saved         int       // the last update that was seen stored
	changed       time.Time // when the outage last began or ended
}

func (c *clock) pause(t *rapid.T) {
	time.Sleep(time.Duration(rapid.IntRange(1, 14).Draw(t, "pause")) * 937 * time.Millisecond)
}

func (c *clock) outage(*rapid.T) {
	c.holder.down.Store(!c.holder.down.Load())
	c.changed = time.Now()
}

func (c *clock) update(t *rapid.T) {
	var want error
	if c.saved < len(c.updates) && time.Since(c.updates[c.saved]) > maxUnsaved {
		want = custody.ErrUnavailable
	}
	err := c.session.Update(ctx, func(v *value) error { v.A++; return nil })
	if expect(t, err, want); err == nil {
		c.updates = append(c.updates, time.Now())
	}
}

func (c *clock) compare(t *rapid.T) {
	synctest.Wait()
	require.NoError(t, c.session.Err(), "a lapsed lease alone ends no session")
	r, err := c.other.records.Get(ctx, "r")
	require.NoError(t, err)
	require.True(t, c.saved <= r.Value.A && r.Value.A <= len(c.updates))
	c.saved = r.Value.A
	if c.saved < len(c.updates) && !c.holder.down.Load() && time.Since(c.changed) > autosave+tick {
		require.LessOrEqual(t, time.Since(c.updates[c.saved]), autosave, "an update has gone unsaved")
	}
}

func (c *clock) finish(t *rapid.T) {
	down, watched := c.holder.down.Load(), rapid.Bool().Draw(t, "the game has called Wanted")
	if watched {
		c.session.Wanted()
	}
	if !down {
		time.Sleep(2 * tick) // for a heartbeat, in case it has only just come back
	}
	began, want, ended := time.Now(), len(c.updates), custody.ErrHandedOff
	if rapid.Bool().Draw(t, "close") {
		ended = custody.ErrReleased
		if err := c.holder.store.Close(); down && c.saved < len(c.updates) {
			require.Error(t, err, "Close must name what it could not save")
		} else {
			require.NoError(t, err)
		}
	}
	next, err := c.other.records.Claim(ctx, "r")
	require.NoError(t, err)
	took := time.Since(began)
	switch {
	case down && errors.Is(ended, custody.ErrHandedOff):
		require.GreaterOrEqual(t, time.Since(*c.holder.lastBeat.Load()), lease, "the record was taken before the lease was over")
		require.LessOrEqual(t, took, 2*lease)
		c.holder.down.Store(false)
		<-c.session.Done()
		fallthrough
	case down:
		want, ended = c.saved, custody.ErrLost
	case watched:
		require.GreaterOrEqual(t, took, grace)
		require.LessOrEqual(t, took, grace+3*tick)
	default:
		require.LessOrEqual(t, took, 3*tick)
	}
	synctest.Wait()
	expect(t, c.session.Err(), ended)
	require.NoError(t, next.View(ctx, func(v *value) { require.Equal(t, want, v.A) }))
}
