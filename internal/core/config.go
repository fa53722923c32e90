package core

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/retry"
)

// forever stands in for any longer duration, so that sums of them do not overflow.
const forever = 365 * 24 * time.Hour

// Config is custody.Options, and what only tools set. Zero values take the defaults.
type Config struct {
	Server                                      string
	Lease, Autosave, Grace, MaxUnsaved, MaxWait time.Duration
	Retry                                       retry.Policy
	Logger                                      *slog.Logger
	OnBatch                                     func(groups int) // told the size of each batch that commits

	Existing bool // fail unless the store is there already
	ReadOnly bool // keep no lease, for a tool that only reads
}

// complete validates the settings and fills in the defaults.
func (c *Config) complete() error {
	for name, d := range map[string]time.Duration{
		"Lease": c.Lease, "Autosave": c.Autosave, "Grace": c.Grace, "MaxUnsaved": c.MaxUnsaved, "MaxWait": c.MaxWait,
		"Retry.MaxElapsed": c.Retry.MaxElapsed, "Retry.MinDelay": c.Retry.MinDelay, "Retry.MaxDelay": c.Retry.MaxDelay,
		"Retry.MaxAttempts": time.Duration(c.Retry.MaxAttempts),
	} {
		if d < 0 {
			return fault.New(fault.Invalid, "Options.%s is negative", name)
		}
	}
	if c.Autosave > 0 && c.Autosave < time.Millisecond {
		return fault.New(fault.Invalid, "Options.Autosave is %v; the least is 1ms", c.Autosave)
	}
	if c.Server == "" {
		host, _ := os.Hostname()
		c.Server = fmt.Sprintf("%s:%d", host, os.Getpid())
	}
	c.Lease = min(cmp.Or(c.Lease, 10*time.Second), forever)
	c.Autosave = min(cmp.Or(c.Autosave, 5*time.Second), forever)
	c.Grace = min(cmp.Or(c.Grace, 5*time.Second), forever)
	c.MaxUnsaved = cmp.Or(c.MaxUnsaved, max(30*time.Second, 2*c.Autosave))
	c.MaxWait = min(cmp.Or(c.MaxWait, 10*time.Second), forever)
	c.Retry.MaxAttempts = cmp.Or(c.Retry.MaxAttempts, 100)
	c.Retry.MaxElapsed = cmp.Or(c.Retry.MaxElapsed, 10*time.Second)
	c.Retry.MinDelay = cmp.Or(c.Retry.MinDelay, 2*time.Millisecond)
	c.Retry.MaxDelay = max(cmp.Or(c.Retry.MaxDelay, 250*time.Millisecond), c.Retry.MinDelay)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.OnBatch == nil {
		c.OnBatch = func(int) {}
	}
	return lease.CheckHolder(c.Server, c.Lease)
}

// StallLimit is how long the game's code may keep what others need. It is longer than MaxWait, so that a call that
// waits for its own Tx fails first, and shorter than a claimant's wait.
func (c *Config) StallLimit() time.Duration { return c.Lease + c.MaxWait }
