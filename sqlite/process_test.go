//go:build unix

package sqlite

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

// roles are what a child process can do. Each starts when it reads a line, and reports in lines.
var roles = map[string]func(t *testing.T, path string){
	"count": func(t *testing.T, path string) {
		s := open(t, path, long)
		l := openLane(t, s)
		for done := 0; done < 20; {
			if err := l.try(put("k/counter", version(t, s, "k/counter"), []byte("1"))); err == nil {
				done++
			} else {
				require.ErrorIs(t, err, errStale)
			}
		}
	},
	"save for ever": func(t *testing.T, path string) {
		s := open(t, path, long)
		restartLogAt(t, s, 20)
		l := openLane(t, s)
		for v := version(t, s, "k/a"); ; v++ {
			l.apply(put("k/a", v, make([]byte, 9000+v)), put("k/b", v, make([]byte, 9000+v)))
			fmt.Println(v + 1)
		}
	},
	"hog": func(t *testing.T, path string) {
		s := open(t, path, long)
		hog := func() {
			for {
				require.NoError(t, s.writer.write(t.Context(), inOrder, volatile, func(c *conn) error {
					time.Sleep(20 * time.Millisecond)
					return c.Exec(`INSERT INTO ledger VALUES (NULL)`)
				}))
			}
		}
		go hog()
		fmt.Println("hogging")
		hog()
	},
	"hold": func(t *testing.T, path string) {
		begin(t, open(t, path, long), engine.TxOptions{}, `INSERT INTO ledger VALUES (1)`)
		fmt.Println("holding")
		time.Sleep(long)
	},
	"fail to write": func(t *testing.T, path string) {
		s := open(t, path, long)
		l := openLane(t, s)
		run(t, s, `CREATE TABLE blobs (data)`)
		var limit syscall.Rlimit
		require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 256 << 10, Max: limit.Max}))
		op := put("k/a", 0, make([]byte, 1<<20))
		applyErr := l.try(op)
		tx := begin(t, s, engine.TxOptions{Autocommit: true})
		_, execErr := tx.ExecContext(t.Context(), `INSERT INTO blobs VALUES (zeroblob(1 << 20))`)
		require.NoError(t, tx.Rollback())
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))

		assert.ErrorIs(t, applyErr, fault.OutcomeUnknown)
		assert.ErrorIs(t, execErr, fault.OutcomeUnknown)
		committed, _, err := s.Resolve(t.Context(), l.id, l.seq)
		require.NoError(t, err)
		assert.False(t, committed)
		l.apply(op)
	},
}

// TestChild is the body of a child process.
func TestChild(t *testing.T) {
	role := roles[os.Getenv("CUSTODY_TEST_ROLE")]
	if role == nil {
		t.Skip("runs only as a child of another test")
	}
	input := bufio.NewReader(os.Stdin)
	_, err := input.ReadString('\n')
	require.NoError(t, err)
	go func() {
		_, _ = input.ReadByte() // returns when the parent has gone
		os.Exit(1)
	}()
	role(t, os.Getenv("CUSTODY_TEST_FILE"))
}

type child struct {
	t   *testing.T
	cmd *exec.Cmd
	in  io.Writer
	out *bufio.Reader
}

func spawn(t *testing.T, role, path string) *child {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestChild$")
	cmd.Env = append(os.Environ(), "CUSTODY_TEST_ROLE="+role, "CUSTODY_TEST_FILE="+path, "GORACE=atexit_sleep_ms=0")
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return &child{t, cmd, in, bufio.NewReader(out)}
}

func (c *child) start() *child {
	_, err := fmt.Fprintln(c.in)
	require.NoError(c.t, err)
	return c
}

func (c *child) line() string {
	line, err := c.out.ReadString('\n')
	require.NoError(c.t, err)
	return line[:len(line)-1]
}

func (c *child) succeeds() {
	output, _ := io.ReadAll(c.out)
	require.NoError(c.t, c.cmd.Wait(), string(output))
}

func (c *child) kill() {
	require.NoError(c.t, c.cmd.Process.Kill())
	_ = c.cmd.Wait()
}

func TestProcessesCreateAndShareOneFile(t *testing.T) {
	path := tempPath(t)
	var children []*child
	for range 4 {
		children = append(children, spawn(t, "count", path))
	}
	for _, c := range children {
		c.start()
	}
	for _, c := range children {
		c.succeeds()
	}
	assert.EqualValues(t, 4*20, version(t, open(t, path, long), "k/counter"))
}

func TestAKilledProcessLosesNothingAcknowledged(t *testing.T) {
	path := tempPath(t)
	for _, saves := range []int{1, 12, 25} {
		c := spawn(t, "save for ever", path).start()
		var last string
		for range saves {
			last = c.line()
		}
		c.kill()
		acknowledged, err := strconv.ParseInt(last, 10, 64)
		require.NoError(t, err)

		s := open(t, path, long)
		assert.GreaterOrEqual(t, version(t, s, "k/a"), acknowledged)
		assert.Equal(t, version(t, s, "k/a"), version(t, s, "k/b"))
		faults, err := s.Verify(t.Context(), 1)
		require.NoError(t, err)
		assert.Empty(t, faults)
		require.NoError(t, s.Close())
	}
}

// Waits are counted in the other processes' transactions, which a slow machine does not make more.
func TestBusyProcessesStarveNobody(t *testing.T) {
	path := tempPath(t)
	s := open(t, path, long)
	run(t, s, ledger)
	l := openLane(t, s)
	for range 2 {
		require.Equal(t, "hogging", spawn(t, "hog", path).start().line())
	}
	const rounds = 10
	passedBy := func(write func(round int64)) (total int) {
		for round := range int64(rounds) {
			before := scalar[int](t, s, entries)
			eventually(t, func() bool { return scalar[int](t, s, entries) > before })
			write(round)
			total += scalar[int](t, s, entries) - before - 1
		}
		return total
	}
	beats := passedBy(func(int64) {
		_, err := s.Beat(t.Context(), engine.Beat{Holder: 1, Lease: long})
		require.NoError(t, err)
	})
	saves := passedBy(func(v int64) { l.apply(put("k/a", v, []byte("1"))) })
	t.Logf("%d beats were passed by %d transactions, and as many saves by %d", rounds, beats, saves)
	assert.LessOrEqual(t, beats, 3*rounds, "a beat waits only for the transaction that is running")
	assert.LessOrEqual(t, saves, 8*rounds, "a save waits only for the four that came before it")
}

func TestAFrozenWriterIsAnOutageWithoutLoss(t *testing.T) {
	path := tempPath(t)
	plainly(t, path, ledger)
	s := open(t, path, time.Second)
	l := openLane(t, s)
	l.apply(put("k/a", 0, []byte("1")))
	c := spawn(t, "hold", path).start()
	require.Equal(t, "holding", c.line())
	require.NoError(t, c.cmd.Process.Signal(syscall.SIGSTOP))

	beat := make(chan error)
	go func() {
		_, err := s.Beat(t.Context(), engine.Beat{Holder: 1, Lease: long})
		beat <- err
	}()
	for _, err := range []error{l.try(put("k/a", 1, []byte("2"))), <-beat} {
		assert.True(t, fault.Transient(err), err)
		assert.ErrorContains(t, err, "another process has held the write lock on "+path)
	}
	assert.EqualValues(t, 1, version(t, open(t, path, long), "k/a"), "opening and reading go on")

	c.kill()
	l.apply(put("k/a", 1, []byte("2")))
	assert.Zero(t, scalar[int](t, s, entries))
}

func TestAnIOErrorDuringACommitLeavesItInDoubt(t *testing.T) {
	spawn(t, "fail to write", tempPath(t)).start().succeeds()
}
