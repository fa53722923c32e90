package clients

import (
	"flag"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/torture"
)

// languages has a row for each client. build prepares its driver, with dir for whatever must last as long as TestClients,
// and returns the command that starts it. It skips the test, through testbed.Need, if a toolchain is missing.
var languages = []struct {
	name  string
	build func(t *testing.T, dir string) []string
}{
	{"typescript", buildTypeScript},
	{"csharp", csharpDriver},
	{"jvm", buildJVM},
}

// These lengthen the mixed run. See docs/torture.md.
var (
	mixedEngine   = flag.String("mixed.engine", string(torture.Postgres), "the database of the mixed run")
	mixedDuration = flag.Duration("mixed.duration", 0, "the least time of the mixed run")
	mixedCrowd    = flag.Int("mixed.crowd", 0, "further clients of its Go worker")
)

func TestMain(m *testing.M) {
	torture.WorkerMain()
	os.Exit(testbed.Main(m))
}

func TestClients(t *testing.T) {
	serve, err := torture.BuildServer(t.Context(), t.TempDir())
	require.NoError(t, err)
	dirs, commands := map[string]string{}, map[string][]string{}
	for _, l := range languages {
		dirs[l.name] = t.TempDir()
	}
	// built builds a language's driver, unless that has been done.
	built := func(t *testing.T, i int) torture.Language {
		l := languages[i]
		if commands[l.name] == nil {
			commands[l.name] = l.build(t, dirs[l.name])
		}
		return torture.Language{Name: l.name, Command: commands[l.name]}
	}
	for i, l := range languages {
		t.Run(l.name, func(t *testing.T) {
			language := built(t, i)
			t.Run("cases", func(t *testing.T) { runCases(t, language) })
			t.Run("values", func(t *testing.T) { runValues(t, newGame(t, language)) })
			t.Run("updates", func(t *testing.T) { runUpdates(t, language) })
			t.Run("torture", func(t *testing.T) { play(t, torture.Config{Engine: torture.SQLite, Serve: serve}, language) })
		})
	}
	t.Run("mixed", func(t *testing.T) {
		var present []torture.Language
		for i, l := range languages {
			t.Run(l.name, func(t *testing.T) {
				present = append(present, built(t, i))
			})
		}
		if len(present) == 0 {
			t.Skip("no client's toolchain is installed")
		}
		play(t, torture.Config{Engine: torture.Engine(*mixedEngine), Serve: serve, Duration: *mixedDuration, Crowd: *mixedCrowd}, present...)
	})
}

// play runs the torture harness with a worker in each language, and one in Go.
func play(t *testing.T, c torture.Config, players ...torture.Language) {
	c.Languages, c.Workers, c.Log = players, len(players)+1, t.Output()
	c.Lease, c.Gap, c.Slack = 600*time.Millisecond, 150*time.Millisecond, time.Minute
	c.Operations = 3000
	report, err := torture.Run(t.Context(), c)
	t.Log(report)
	testbed.Check(t, err)
	require.Positive(t, report.Faults["spoil replies"])
}

// run returns what a program printed, and fails the test unless it succeeds.
func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s %s\n%s", program, args, out)
	return string(out)
}
