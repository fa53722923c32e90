package core

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/retry"
	"github.com/custody/custody/internal/write"
)

const (
	// historyPeriod is the longest between two looks at the settings of history, and at what has expired.
	historyPeriod = time.Minute
	pruneStep     = 500 // restore points and commits
)

// Attempt runs a read with a time limit, and again after a transient fault.
func (c *Core) Attempt(ctx context.Context, read func(context.Context) error) error {
	return c.Retry.Do(ctx, func() error {
		if c.Background.Context().Err() != nil {
			return fault.Closed()
		}
		return retry.Within(ctx, c.Timeout()+c.MaxWait, read)
	})
}

// Sizes is engine.History.Sizes, tried again after a transient fault.
func (c *Core) Sizes(ctx context.Context, moments []engine.Moment) (sizes []int64, err error) {
	err = c.Attempt(ctx, func(ctx context.Context) error {
		sizes, err = c.db.Sizes(ctx, moments)
		return err
	})
	return sizes, err
}

// startHistory makes commits follow the store's settings, and keeps both those and the pruning up to date.
func (c *Core) startHistory(ctx context.Context) error {
	settings, err := c.History.Settings(ctx)
	if err != nil {
		return err
	}
	c.FollowHistory(settings)
	c.Background.Go(func() {
		for ctx := c.Background.Context(); ; {
			period := min(max(settings.Interval, time.Second), historyPeriod)
			select {
			case <-ctx.Done():
				return
			case <-time.After(period - rand.N(period/2)): // so that servers which start together do not prune together
			}
			latest, err := c.History.Settings(ctx)
			if err == nil {
				settings = latest
				c.FollowHistory(settings)
				_, err = c.PruneHistory(ctx)
			}
			if err == nil {
				_, err = c.Prune(ctx, record.RefusedKind, settings.Keep)
			}
			if err != nil && ctx.Err() == nil && !fault.Transient(err) && fault.CodeOf(err) != fault.Busy {
				c.Logger.Warn("custody: history could not be pruned", slog.Any("error", err))
			}
		}
	})
	return nil
}

// ChangeHistory stores what change makes of the settings, and returns that. It may call change several times.
func (c *Core) ChangeHistory(ctx context.Context, change func(*history.Settings) error) (s history.Settings, err error) {
	for {
		err = c.Retry.Do(ctx, func() error {
			r, err := c.Load(ctx, engine.Query{Key: history.SettingsKey, Parts: true})
			if err != nil {
				return err
			}
			if s, err = history.SettingsOf(r); err != nil {
				return err
			}
			if err := change(&s); err != nil {
				return err
			}
			parts, err := s.Parts()
			if err != nil {
				return err
			}
			return c.CommitSteps(ctx, write.Cause{Name: "ChangeHistory"}, write.Replace(r.Key, write.StateOf(r), r.Written(0), parts))
		})
		if err == nil {
			c.FollowHistory(s)
		}
		if !errors.Is(err, write.ErrStale) {
			return s, err
		}
	}
}

// HoldHorizon keeps everything that is needed to read the store at a time until ReleaseHorizon is called with the same name.
// The hold is durable and does not expire. A time before the horizon is fault.Invalid.
func (c *Core) HoldHorizon(ctx context.Context, name string, at int64) error {
	_, err := c.ChangeHistory(ctx, func(s *history.Settings) error {
		if err := s.Reaches(at); err != nil {
			return err
		}
		if s.Holds == nil {
			s.Holds = map[string]int64{}
		}
		s.Holds[name] = at
		return nil
	})
	return err
}

// ReleaseHorizon ends a hold, if there is one.
func (c *Core) ReleaseHorizon(ctx context.Context, name string) error {
	_, err := c.ChangeHistory(ctx, func(s *history.Settings) error {
		delete(s.Holds, name)
		return nil
	})
	return err
}

// PruneHistory removes the restore points and commits that have expired, in small steps, and returns how many.
func (c *Core) PruneHistory(ctx context.Context) (removed int, err error) {
	// The newest point not after the horizon can have ended up to an interval before it.
	expired := func(s history.Settings, horizon int64) ([]engine.Note, error) {
		return c.oldestNotes(ctx, horizon-s.Interval.Microseconds(), pruneStep)
	}
	s, err := c.History.Settings(ctx)
	if err != nil {
		return 0, err
	}
	if notes, err := expired(s, s.Horizon(time.Now())); err != nil || len(notes) == 0 {
		return 0, err
	}
	// Storing the floor first settles any race with a hold, or with a server whose clock differs.
	s, err = c.ChangeHistory(ctx, func(s *history.Settings) error {
		s.Floor = s.Horizon(time.Now())
		return nil
	})
	for err == nil {
		var notes []engine.Note
		if notes, err = expired(s, s.Floor); len(notes) == 0 {
			break
		}
		if err = c.Attempt(ctx, func(ctx context.Context) error { return c.db.PruneNotes(ctx, notes) }); err == nil {
			removed += len(notes)
		}
	}
	return removed, err
}

func (c *Core) oldestNotes(ctx context.Context, before int64, limit int) (notes []engine.Note, err error) {
	err = c.Attempt(ctx, func(ctx context.Context) error {
		notes, err = c.db.OldestNotes(ctx, before, limit)
		return err
	})
	return notes, err
}

// HistoryExtent returns the disk space that history takes, and the time of the oldest change in it, or 0 if it is empty.
func (c *Core) HistoryExtent(ctx context.Context) (bytes, oldest int64, err error) {
	notes, err := c.oldestNotes(ctx, math.MaxInt64, 1)
	if err != nil {
		return 0, 0, err
	}
	if len(notes) > 0 {
		oldest = notes[0].At
	}
	bytes, err = c.db.HistoryBytes(ctx)
	return bytes, oldest, err
}
