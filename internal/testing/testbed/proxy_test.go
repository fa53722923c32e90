package testbed_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/testbed/faultproxy"
)

// rig is a table of items, reached both directly and through a proxy.
type rig struct {
	*faultproxy.Proxy
	t              *testing.T
	url            string
	direct, client *pgx.Conn
}

func newRig(t *testing.T, url string) *rig {
	r := &rig{t: t, direct: connect(t, url)}
	execute(t, r.direct, createItems)
	r.Proxy, r.url = testbed.Proxy(t, url)
	r.client = connect(t, r.url)
	return r
}

const insertItem = "INSERT INTO items VALUES ($1)"

func (r *rig) insert(name string) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := r.client.Exec(context.Background(), insertItem, name)
		result <- err
	}()
	return result
}

func (r *rig) items() []string { return value[[]string](r.t, r.direct, listItems) }

func TestDropReplyCommitsUnheard(t *testing.T) {
	r := newRig(t, testbed.Postgres(t))
	dropped := r.DropReply(faultproxy.Contains("bow"))
	require.NoError(t, <-r.insert("axe"))
	require.Error(t, <-r.insert("bow"))
	<-dropped
	require.Equal(t, []string{"axe", "bow"}, r.items())

	r.client = connect(t, r.url)
	require.NoError(t, <-r.insert("bow"), "a fault strikes once")
}

func TestDropReplySparesEarlierAnswersInAPipeline(t *testing.T) {
	r := newRig(t, testbed.Postgres(t))
	r.DropReply(faultproxy.Contains("bow"))
	pipeline := r.client.PgConn().StartPipeline(t.Context())
	for _, name := range []string{"axe", "bow"} {
		pipeline.SendQueryParams(insertItem, [][]byte{[]byte(name)}, nil, nil, nil)
		pipeline.SendPipelineSync()
	}
	require.NoError(t, pipeline.Flush())
	_, err := pipeline.GetResults()
	require.NoError(t, err)
	require.Error(t, pipeline.Close())
	require.Equal(t, []string{"axe", "bow"}, r.items())
}

func TestHoldRequestArrivesAfterItsRetry(t *testing.T) {
	for name, database := range map[string]func(testing.TB) string{
		"direct": testbed.Postgres, "pooled": testbed.PgBouncer,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, database(t))
			execute(t, r.client, "BEGIN; INSERT INTO items VALUES ('old')")
			held := r.HoldRequest(faultproxy.Contains("COMMIT"))
			_, err := r.client.Exec(t.Context(), "COMMIT")
			require.Error(t, err)
			<-held.Caught()
			r.Cut()
			r.Restore()

			execute(t, connect(t, r.url), "BEGIN; INSERT INTO items VALUES ('retry'); COMMIT")
			require.Equal(t, []string{"retry"}, r.items())
			held.Release()
			<-held.Done()
			require.Equal(t, []string{"old", "retry"}, r.items())
		})
	}
}

func TestStallDelaysOneConnection(t *testing.T) {
	r := newRig(t, testbed.Postgres(t))
	disarmed := r.Stall(faultproxy.Contains("axe"))
	disarmed.Release()
	<-disarmed.Done()

	stalled := r.Stall(faultproxy.Contains("axe"))
	result := r.insert("axe")
	<-stalled.Caught()
	require.Empty(t, value[[]string](t, connect(t, r.url), listItems))
	stalled.Release()
	require.NoError(t, <-result)
	<-stalled.Done()
	require.Equal(t, []string{"axe"}, r.items())
}

func TestCloseDiscardsAStalledRequest(t *testing.T) {
	r := newRig(t, testbed.Postgres(t))
	stalled := r.Stall(faultproxy.Contains("axe"))
	result := r.insert("axe")
	<-stalled.Caught()
	r.Close()
	<-stalled.Done()
	require.Error(t, <-result)
	require.Empty(t, r.items())
}

func TestCutClosesAndRefuses(t *testing.T) {
	r := newRig(t, testbed.Postgres(t))
	r.Cut()
	require.Error(t, <-r.insert("axe"))
	_, err := pgx.Connect(t.Context(), r.url)
	require.Error(t, err)
	r.Restore()
	require.Empty(t, value[[]string](t, connect(t, r.url), listItems))
}

func TestBlackholeIsSilentUntilRestored(t *testing.T) {
	r := newRig(t, testbed.Postgres(t))
	r.Blackhole()
	result := r.insert("axe")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := pgx.Connect(ctx, r.url)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.Empty(t, result)
	require.Empty(t, r.items())
	r.Restore()
	require.NoError(t, <-result)
}

func TestLatencyAppliesEachWay(t *testing.T) {
	const latency = 50 * time.Millisecond
	r := newRig(t, testbed.Postgres(t))
	r.SetLatency(latency)
	start := time.Now()
	execute(t, r.client, "SELECT")
	require.GreaterOrEqual(t, time.Since(start), 2*latency)
}

func TestALargeBatchIsOneRoundTrip(t *testing.T) {
	r := newRig(t, testbed.Postgres(t))
	require.NoError(t, <-r.insert("axe"))
	require.EqualValues(t, 2, r.RoundTrips(), "one to prepare and one to execute")

	large := strings.Repeat("x", 1<<20)
	var batch pgx.Batch
	batch.Queue(insertItem, large)
	batch.Queue(insertItem, "bow")
	require.NoError(t, r.client.SendBatch(t.Context(), &batch).Close())
	require.EqualValues(t, 3, r.RoundTrips())
	require.Equal(t, []string{"axe", "bow", large}, value[[]string](t, r.client, listItems))
}
