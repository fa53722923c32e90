package testbed_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/testbed/pgserver"
)

func TestServerSurvivesFaultsAndFailsOver(t *testing.T) {
	ctx := t.Context()
	primary := testbed.Server(t, pgserver.Config{Settings: map[string]string{"cluster_name": `it's \ mine`}})
	url := primary.URL("postgres")
	conn := connect(t, url)
	require.Equal(t, `it's \ mine`, value[string](t, conn, "SHOW cluster_name"))
	execute(t, conn, createItems+"; INSERT INTO items VALUES ('axe')")

	n, err := primary.TerminateBackends(ctx)
	require.NoError(t, err)
	require.Equal(t, 1, n)
	require.ErrorContains(t, conn.PgConn().WaitForNotification(ctx), "administrator command")

	require.NoError(t, primary.Crash())
	_, err = primary.NewDatabase(ctx)
	require.Error(t, err)
	require.NoError(t, primary.Restart(ctx))
	log, err := primary.Log()
	require.NoError(t, err)
	require.Contains(t, log, "automatic recovery in progress")

	standby := func(sync bool) *pgserver.Server {
		s, err := primary.Standby(ctx, sync)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, s.Close()) })
		require.True(t, value[bool](t, connect(t, s.URL("postgres")), "SELECT pg_is_in_recovery()"))
		return s
	}
	current, behind := standby(true), standby(false)
	require.NoError(t, behind.Crash())
	execute(t, connect(t, url), "INSERT INTO items VALUES ('bow')")
	require.NoError(t, primary.Crash())
	require.NoError(t, behind.Restart(ctx))

	for s, want := range map[*pgserver.Server][]string{current: {"axe", "bow", "cap"}, behind: {"axe", "cap"}} {
		require.NoError(t, s.Promote(ctx))
		conn := connect(t, s.URL("postgres"))
		execute(t, conn, "INSERT INTO items VALUES ('cap')")
		require.Equal(t, want, value[[]string](t, conn, listItems))
	}
}

func TestProgramsDieWithTheirParent(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a parent-death signal")
	}
	const childVar = "CUSTODY_TESTBED_CHILD"
	if os.Getenv(childVar) != "" {
		server := testbed.Server(t, pgserver.Config{})
		bouncer, err := server.StartPgBouncer(t.Context())
		require.NoError(t, err)
		fmt.Println(server.Addr(), bouncer.Addr())
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	testbed.PgBouncer(t) // skips unless both are installed

	// Unlike t.TempDir, this is open to the user that the programs run as.
	tmp, err := os.MkdirTemp("", "custody-orphan-")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(tmp) })
	require.NoError(t, os.Chmod(tmp, 0o711))

	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childVar+"=1", "TMPDIR="+tmp)
	_, err = child.StdinPipe()
	require.NoError(t, err)
	out, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	var addrs [2]string
	_, err = fmt.Fscanln(bufio.NewReader(out), &addrs[0], &addrs[1])
	require.NoError(t, err)

	portIsFree := func(addr string) bool {
		listener, err := net.Listen("tcp", addr)
		return err == nil && listener.Close() == nil
	}
	require.False(t, portIsFree(addrs[0]) || portIsFree(addrs[1]))
	require.NoError(t, child.Process.Kill())
	require.Error(t, child.Wait())
	require.Eventually(t, func() bool { return portIsFree(addrs[0]) && portIsFree(addrs[1]) },
		time.Minute, 10*time.Millisecond)
}
