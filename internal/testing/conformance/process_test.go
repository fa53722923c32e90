package conformance

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/testbed/pgserver"
	"github.com/custody/custody/postgres"
	"github.com/custody/custody/sqlite"
)

// victimEnv makes the test binary a game server on the database that it names.
const victimEnv = "CUSTODY_TEST_VICTIM"

func databaseAt(place string) custody.Database {
	if strings.HasPrefix(place, "postgres://") {
		return postgres.URL(place)
	}
	return sqlite.File(place)
}

// onEachEngine runs a test that needs the path or URL of its database. The runs are not parallel.
func onEachEngine(t *testing.T, test func(w *world, place string)) {
	for name, create := range map[string]func(*testing.T) string{
		"SQLite": sqlitePath, "Postgres": func(t *testing.T) string { return testbed.Postgres(t) },
	} {
		t.Run(name, func(t *testing.T) {
			place := create(t)
			test(newWorld(t, databaseAt(place)), place)
		})
	}
}

// writeUntilKilled gives "left" and "right" a coin each, over and over, and prints a line for each commit.
func writeUntilKilled(place string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	store, err := custody.Open(ctx, databaseAt(place), custody.Options{Lease: 500 * time.Millisecond})
	if err != nil {
		return err
	}
	players, err := custody.NewKind(store, "player", custody.KindOptions[player]{})
	if err != nil {
		return err
	}
	left, err := players.Claim(ctx, "left")
	for err == nil {
		err = store.Tx(ctx, func(ctx context.Context) error {
			right, err := players.Edit(ctx, "right")
			if err != nil {
				return err
			}
			// The bulk makes SQLite checkpoint every few commits.
			right.Gold++
			right.Name = strings.Repeat(fmt.Sprintf("%8d", right.Gold), 32<<10)
			return credit(ctx, left, 1)
		})
		if err == nil {
			_, err = fmt.Println("committed")
		}
	}
	return err
}

func TestKilledProcessLosesNoAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	onEachEngine(t, func(w *world, place string) {
		survivor := w.open("survivor", watchful)
		survivor.create("left", 0)
		survivor.create("right", 0)
		gold := 0
		for _, killAfter := range []int{1, 24} {
			victim := exec.CommandContext(w.Context(), os.Args[0])
			victim.Env, victim.Stderr = append(os.Environ(), victimEnv+"="+place), os.Stderr
			lines := bufio.NewScanner(must(victim.StdoutPipe())(w))
			w.NoError(victim.Start())
			acknowledged := 0
			for lines.Scan() {
				if acknowledged++; acknowledged == killAfter {
					w.NoError(victim.Process.Kill())
				}
			}
			w.Error(victim.Wait())
			w.GreaterOrEqual(acknowledged, killAfter)

			left := survivor.claim("left")
			stored := w.view(left).Gold
			w.Contains([]int{acknowledged, acknowledged + 1}, stored-gold, "one commit may have been in flight")
			w.Equal(stored, survivor.stored("right").Value.Gold)
			w.NoError(left.Release(w.ctx))
			gold = stored
		}
	})
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	onEachEngine(t, func(w *world, _ string) {
		w.census() // so that the world's own engine has started all that it will
		before := goleak.IgnoreCurrent()
		a, b, cut := w.open("a", eagerAutosave), w.open("b"), w.open("cut", impatient)
		sessions := a.busyCrowd(20)
		b.claim(nth(0))
		a.trap(loseReply, "")
		w.NoError(a.trade(sessions[1], sessions[2], 1))
		w.NoError(b.Write(w.ctx, func(ctx context.Context, q custody.Querier) error {
			return cmp.Or(errOf(q.ExecContext(ctx, "SELECT 1")), errOf(b.gifts.Send(ctx, nth(1), "rose")))
		}))

		unsaved := cut.join("unsaved", 0)
		w.earn(unsaved, 1)
		cut.failResolves.Store(true)
		cut.trap(loseReply, "")
		w.ErrorIs(unsaved.Release(w.ctx), custody.ErrOutcomeUnknown)
		cut.down.Store(true)

		w.Error(cut.Close())
		w.NoError(cmp.Or(a.Close(), b.Close()))
		goleak.VerifyNone(w.T, before, goleak.IgnoreAnyFunction(pgserver.Goroutine))
	})
}

func TestOutageKeepsMemoryBounded(t *testing.T) {
	w := newWorld(t, onSQLite(t))
	a := w.open("a", shortLease, eagerAutosave)
	sessions := a.crowd(20, 0)
	a.cutOff()
	liveAfter := func(rounds int) int64 {
		for round := range rounds {
			for _, s := range sessions {
				w.NoError(s.TryUpdate(w.ctx, func(p *player) error { p.Name = fmt.Sprintf("%4096d", round); return nil }))
			}
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	early := liveAfter(1)
	w.Less(liveAfter(200)-early, int64(2<<20), "of 16 MB of updates")
}
