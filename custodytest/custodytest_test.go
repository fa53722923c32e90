package custodytest_test

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/custodytest"
	"github.com/custody/custody/internal/testing/doctest"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/postgres"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

func TestManual(t *testing.T) { doctest.Same(t, "../docs/testing.md", "manual_test.go") }

// scene is two servers. East holds ada, who has 10 gold, and the table log is empty.
type scene struct {
	east, west *custodytest.Server
	ada        *custody.Session[Player]
	inWest     *custody.Kind[Player]
}

func newScene(t *testing.T, c *custodytest.Cluster, o custody.Options) scene {
	s := scene{east: c.Open(o), west: c.Open(o)}
	s.inWest = playersOf(t, s.west.Store)
	_, err := s.inWest.Create(t.Context(), "ada", Player{Gold: 10})
	require.NoError(t, err)
	s.ada, err = playersOf(t, s.east.Store).Claim(t.Context(), "ada")
	require.NoError(t, err)
	require.NoError(t, s.west.Write(t.Context(), run("CREATE TABLE log (n integer)")))
	return s
}

func onBothEngines(t *testing.T, test func(*testing.T, scene)) {
	t.Run("sqlite", func(t *testing.T) { test(t, newScene(t, custodytest.NewCluster(t), custody.Options{})) })
	t.Run("postgres", func(t *testing.T) {
		test(t, newScene(t, custodytest.NewClusterOn(t, postgres.URL(testbed.Postgres(t))), custody.Options{}))
	})
}

func run(query string) func(context.Context, custody.Querier) error {
	return func(ctx context.Context, q custody.Querier) error {
		_, err := q.ExecContext(ctx, query)
		return err
	}
}

var insert = run("INSERT INTO log VALUES (1)")

func earn(p *Player) error {
	p.Gold++
	return nil
}

// earnInTx gives ada one gold, and also logs a row if told to.
func (s scene) earnInTx(ctx context.Context, withSQL bool) error {
	return s.east.Tx(ctx, func(ctx context.Context) error {
		p, err := s.ada.Edit(ctx)
		if err == nil && withSQL {
			err = s.east.Write(ctx, insert)
		}
		if err != nil {
			return err
		}
		return earn(p)
	})
}

func (s scene) requireStored(t *testing.T, gold, rows int) {
	t.Helper()
	r, err := s.inWest.Get(t.Context(), "ada")
	require.NoError(t, err)
	var n int
	require.NoError(t, s.west.Read(t.Context(), func(ctx context.Context, q custody.Querier) error {
		return q.QueryRowContext(ctx, "SELECT count(*) FROM log").Scan(&n)
	}))
	require.Equal(t, [2]int{gold, rows}, [2]int{r.Value.Gold, n}, "gold and rows")
}

func TestTxRunsTwiceAndCommitsOnce(t *testing.T) {
	onBothEngines(t, func(t *testing.T, s scene) {
		runs := 0
		require.NoError(t, s.east.Tx(t.Context(), func(ctx context.Context) error {
			runs++
			return s.earnInTx(ctx, true)
		}))
		assert.Equal(t, 2, runs)
		s.requireStored(t, 11, 1)
	})
}

func TestCutOffAndRestore(t *testing.T) {
	onBothEngines(t, func(t *testing.T, s scene) {
		ctx := t.Context()
		s.east.CutOff()
		s.east.CutOff()
		require.NoError(t, s.ada.Update(ctx, earn))
		assert.ErrorIs(t, s.ada.Save(ctx), custody.ErrUnavailable)
		assert.ErrorIs(t, s.east.Health(ctx), custody.ErrUnavailable)
		assert.ErrorIs(t, s.east.Write(ctx, insert), custody.ErrUnavailable)
		assert.ErrorIs(t, s.east.Read(ctx, run("SELECT 1")), custody.ErrUnavailable)
		_, err := s.inWest.TryClaim(ctx, "ada")
		assert.ErrorIs(t, err, custody.ErrHeld)
		s.requireStored(t, 10, 0)

		s.east.Restore()
		require.NoError(t, s.east.Health(ctx))
		require.NoError(t, s.ada.Save(ctx))
		s.requireStored(t, 11, 0)
	})
}

func TestCutOffLosesAnOpenTransaction(t *testing.T) {
	for name, next := range map[string]func(context.Context, custody.Querier) error{
		"commit": func(context.Context, custody.Querier) error { return nil },
		"exec":   insert,
		"row": func(ctx context.Context, q custody.Querier) error {
			return q.QueryRowContext(ctx, "SELECT 1").Scan(new(int))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothEngines(t, func(t *testing.T, s scene) {
				runs := 0
				err := s.east.Write(t.Context(), func(ctx context.Context, q custody.Querier) error {
					require.NoError(t, insert(ctx, q))
					if runs++; runs == 2 {
						s.east.CutOff()
						require.NoError(t, s.west.Write(t.Context(), insert), "the cut frees the transaction's locks")
					}
					return next(ctx, q)
				})
				assert.ErrorIs(t, err, custody.ErrUnavailable)
				s.requireStored(t, 10, 1)
			})
		})
	}
}

func TestExpire(t *testing.T) {
	onBothEngines(t, func(t *testing.T, s scene) {
		ctx := t.Context()
		s.east.Expire()
		s.east.Restore()
		_, err := s.inWest.TryClaim(ctx, "ada")
		require.ErrorIs(t, err, custody.ErrHeld)

		require.NoError(t, s.ada.Update(ctx, earn))
		s.east.CutOff()
		s.east.Expire()
		_, err = s.inWest.TryClaim(ctx, "ada")
		require.NoError(t, err)
		require.NoError(t, s.ada.Err(), "east cannot know yet")
		s.east.Restore()
		require.ErrorIs(t, s.ada.Err(), custody.ErrLost)
		s.requireStored(t, 10, 0)
	})
}

func TestLeaseDoesNotRunOutByItself(t *testing.T) {
	s := newScene(t, custodytest.NewCluster(t), custody.Options{Lease: 20 * time.Millisecond})
	s.east.CutOff()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := s.inWest.Claim(ctx, "ada")
	require.Error(t, err)
	_, err = s.inWest.TryClaim(t.Context(), "ada")
	require.ErrorIs(t, err, custody.ErrHeld)
}

func TestLoseNextReply(t *testing.T) {
	onBothEngines(t, func(t *testing.T, s scene) {
		for rows, withSQL := range []bool{false, true} {
			s.east.LoseNextReply()
			require.NoError(t, s.earnInTx(t.Context(), withSQL))
			s.requireStored(t, 11+rows, rows)
		}
	})
}

func TestLoseNextOutcome(t *testing.T) {
	for rows, withSQL := range []bool{false, true} {
		t.Run(fmt.Sprint("sql=", withSQL), func(t *testing.T) {
			onBothEngines(t, func(t *testing.T, s scene) {
				require.ErrorIs(t, s.earnInTx(s.east.LoseNextOutcome(t.Context()), withSQL), custody.ErrOutcomeUnknown)
				s.requireStored(t, 11, rows)

				// The receipt outlives the lease, so the session learns the outcome and ends cleanly.
				s.east.Expire()
				s.east.Restore()
				require.NoError(t, s.ada.View(t.Context(), func(p *Player) { assert.Equal(t, 11, p.Gold) }))
				require.NoError(t, s.ada.Release(t.Context()))
				s.requireStored(t, 11, rows)
			})
		})
	}
}

// witness notes the failures that the kit reports.
type witness struct {
	testing.TB
	failures []string
}

func (w *witness) Errorf(format string, args ...any) {
	w.failures = append(w.failures, fmt.Sprintf(format, args...))
}

func failuresOf(t *testing.T, game func(*testing.T, scene)) []string {
	w := &witness{}
	t.Run("game", func(t *testing.T) {
		w.TB = t
		game(t, newScene(t, custodytest.NewCluster(w), custody.Options{}))
	})
	return w.failures
}

func TestChangeInViewFailsTheTest(t *testing.T) {
	failures := failuresOf(t, func(t *testing.T, s scene) {
		_ = s.ada.View(t.Context(), func(*Player) {})
		_ = s.ada.View(t.Context(), func(p *Player) { p.Gold++ })
	})
	require.Len(t, failures, 1)
	assert.Regexp(t, `"ada".*View changed the value`, failures[0])
}

func TestUnusedLossFailsTheTest(t *testing.T) {
	failures := failuresOf(t, func(_ *testing.T, s scene) { s.east.LoseNextReply() })
	require.Len(t, failures, 1)
	assert.Contains(t, failures[0], "server-1 was to lose a reply")
}

func TestCleanUpAcceptsAnyState(t *testing.T) {
	assert.Empty(t, failuresOf(t, func(t *testing.T, s scene) {
		require.NoError(t, s.ada.Update(t.Context(), earn))
		s.east.CutOff()
		require.NoError(t, s.west.Close())
		s.west.Restore()
	}))
}
