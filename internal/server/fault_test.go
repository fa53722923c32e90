package server

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	pb "github.com/custody/custody/proto/custody/v1"
)

// faulty is a real database that can lose the fate of a commit for good, or fail heartbeats.
type faulty struct {
	engine.Database
	forgetful, down atomic.Bool
}

type faultyEngine struct {
	engine.Engine
	*faulty
}

func (f *faulty) Open(ctx context.Context, c engine.Config) (engine.Engine, error) {
	e, err := f.Database.Open(ctx, c)
	return faultyEngine{e, f}, err
}

func (e faultyEngine) Apply(ctx context.Context, b engine.Batch) ([]engine.Verdict, error) {
	verdicts, err := e.Engine.Apply(ctx, b)
	if e.forgetful.Load() {
		return nil, fault.New(fault.OutcomeUnknown, "the reply was lost")
	}
	return verdicts, err
}

func (faultyEngine) Resolve(context.Context, engine.Lane, int64) (bool, []int, error) {
	return false, nil, engine.ErrFenced
}

func (e faultyEngine) Beat(ctx context.Context, b engine.Beat) (engine.Pulse, error) {
	if e.down.Load() {
		return engine.Pulse{}, fault.New(fault.Unavailable, "the link is down")
	}
	return e.Engine.Beat(ctx, b)
}

func TestAnotherInstanceSettlesWhatOneCannot(t *testing.T) {
	onEachEngine(t, func(t *testing.T, _, b *instance) {
		db := &faulty{Database: b.db}
		a := start(t, db, Options{})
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

		assert.Equal(t, "outcome_unknown", a.code(writes(set(held(ada, 0), nil))), "a refusal counts only once it is on record")
	})
}

func TestReadinessFollowsTheDatabase(t *testing.T) {
	t.Parallel()
	db := &faulty{Database: newSQLite(t)}
	a := start(t, db, Options{})
	for _, want := range []int{503, 200} {
		db.down.Store(want == 503)
		require.Eventually(t, func() bool { return a.core.Healthy() == (want == 200) }, time.Minute, 10*time.Millisecond)
		status, _ := a.fetch("", "/readyz", "")
		assert.Equal(t, want, status)
		status, _ = a.fetch("", "/healthz", "")
		assert.Equal(t, 200, status)
	}
}
