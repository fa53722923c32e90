package torture

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/testing/testbed"
)

func TestMain(m *testing.M) {
	WorkerMain()
	os.Exit(testbed.Main(m))
}

// short runs until every operation has succeeded and every fault has struck. How soon records can be claimed
// depends on the machine, so here it need only happen.
func short(t *testing.T, c Config) (Report, error) {
	if errUnsupported != nil {
		t.Skip(errUnsupported)
	}
	t.Parallel()
	c.Workers, c.Lease, c.Gap, c.Slack, c.Log = 2, 600*time.Millisecond, 150*time.Millisecond, patience, t.Output()
	report, err := Run(t.Context(), c)
	t.Log(report)
	return report, err
}

func TestShortRun(t *testing.T) {
	for engine, kinds := range map[Engine]int{SQLite: 7, Postgres: 11, PgBouncer: 12, Standby: 12} {
		t.Run(string(engine), func(t *testing.T) {
			c := Config{Engine: engine}
			if engine == PgBouncer {
				c.Crowd = 2
			}
			report, err := short(t, c)
			testbed.Check(t, err)
			require.Zero(t, report.Outcomes[opCheat][acknowledged])
			require.Len(t, report.Faults, kinds)
			for name, n := range report.Faults {
				require.Positive(t, n, name)
			}
		})
	}
}

func TestShortRunThroughServers(t *testing.T) {
	program, err := BuildServer(t.Context(), t.TempDir())
	require.NoError(t, err)
	report, err := short(t, Config{Engine: Postgres, Serve: program})
	testbed.Check(t, err)
	require.Positive(t, report.Faults["kill -9 custody serve"])
	require.Positive(t, report.Outcomes["remote trade"][acknowledged])
}

func TestCallersFaultEndsTheRun(t *testing.T) {
	broken := errors.New("the fault could not be undone")
	fault := Fault{"mine", func(context.Context, *rand.Rand) error { return broken }}
	report, err := short(t, Config{URL: testbed.Postgres(t), Sharded: true, Faults: []Fault{fault}})
	require.ErrorIs(t, err, broken)
	require.NotErrorIs(t, err, ErrViolation)
	require.Empty(t, report.Outcomes[opAudit])
}

func TestRunWithoutFaultsFails(t *testing.T) {
	if errUnsupported != nil {
		t.Skip(errUnsupported)
	}
	_, err := Run(t.Context(), Config{Engine: SQLite, Workers: 2, Gap: 1e5 * time.Hour, Round: 100 * time.Millisecond})
	require.ErrorContains(t, err, "0 faults struck")
}

func TestOnlyLoopbackIsAccepted(t *testing.T) {
	require.NoError(t, checkLoopback("postgres://u:p@127.0.0.1:5/db"))
	require.NoError(t, checkLoopback("postgres://u:p@[::1]:5/db"))
	for _, url := range []string{
		"postgres://db.invalid/db", "postgres://127.0.0.1/db?host=db.invalid", "postgres://127.0.0.1:5,db.invalid:5/db", "host=127.0.0.1",
	} {
		require.Error(t, checkLoopback(url), url)
	}
}
