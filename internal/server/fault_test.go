package server

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/testing/faulty"
	pb "github.com/custody/custody/proto/custody/v1"
)

// faults can lose the fate of a commit for good, or fail heartbeats.
type faults struct{ forgetful, down atomic.Bool }

func (f *faults) on(db engine.Database) engine.Database {
	return faulty.Database{Database: db, Intercept: func(ctx context.Context, c *faulty.Call) error {
		switch {
		case c.Method == faulty.Resolve:
			return engine.ErrFenced
		case c.Method == faulty.Beat && f.down.Load():
			return faulty.CutOff()
		}
		err := c.Send(ctx)
		if c.Method == faulty.Apply && f.forgetful.Load() {
			return faulty.ReplyLost()
		}
		return err
	}}
}

func TestAnotherInstanceSettlesWhatOneCannot(t *testing.T) {
	onEachEngine(t, func(t *testing.T, _, b *instance) {
		var db faults
		a := start(t, db.on(b.db), Options{})
		a.create("ada")
		request := claimOf(a.register("one"), "ada", 0)
		db.forgetful.Store(true)
		_, err := a.Claim(t.Context(), request)
		assert.Equal(t, "outcome_unknown", detailOf(t, err).Code)
		ada, err := b.Claim(t.Context(), request)
		require.NoError(t, err)
		assert.EqualValues(t, 2, ada.Record.Version)

		tx := &pb.Transaction{Writes: []*pb.Write{set(held(ada, 0), parts{"gold": "9"})}, Sends: gift("ada", "1")}
		doubt := a.commit(tx).Error
		assert.Equal(t, "outcome_unknown", doubt.GetCode())
		assert.True(t, doubt.GetRepeat())
		outcome, letters := b.must(tx), b.letters("ada")
		require.Len(t, letters, 1)
		assert.Equal(t, []string{letters[0].Id}, outcome.LetterIds)

		assert.Equal(t, "outcome_unknown", a.code(writes(&pb.Write{On: held(ada, 0), Release: true})), "a refusal counts only once it is on record")
	})
}

func TestReadinessFollowsTheDatabase(t *testing.T) {
	t.Parallel()
	var db faults
	a := start(t, db.on(newSQLite(t)), Options{})
	for _, want := range []int{503, 200} {
		db.down.Store(want == 503)
		require.Eventually(t, func() bool { return a.core.Healthy() == (want == 200) }, time.Minute, 10*time.Millisecond)
		status, _ := a.fetch("", "/readyz", "")
		assert.Equal(t, want, status)
		status, _ = a.fetch("", "/healthz", "")
		assert.Equal(t, 200, status)
	}
}
