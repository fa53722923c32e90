package main

import (
	"bufio"
	"net/http"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/auth"
)

// served is a running `custody serve`.
type served struct {
	URL   string `json:"url"`
	Token string `json:"token"`
	stop  func() (logs string)
}

func (s shell) serving(args ...string) served {
	if runtime.GOOS == "windows" {
		s.Skip("the test stops the server with SIGTERM")
	}
	var logs strings.Builder
	cmd := s.command(append([]string{"serve", "--json"}, args...)...)
	cmd.Env, cmd.Stderr = append(cmd.Env, "CUSTODY_LISTEN=127.0.0.1:0"), &logs
	out, err := cmd.StdoutPipe()
	require.NoError(s, err)
	require.NoError(s, cmd.Start())
	s.Cleanup(func() { _ = cmd.Wait() })
	line, err := bufio.NewReader(out).ReadBytes('\n')
	if err != nil {
		s.Fatal(cmd.Wait(), logs.String())
	}
	var server served
	require.NoError(s, json.Unmarshal(line, &server))
	server.stop = func() string {
		require.NoError(s, cmd.Process.Signal(syscall.SIGTERM))
		require.NoError(s, cmd.Wait())
		return logs.String()
	}
	return server
}

func (v served) status(t testing.TB, client *http.Client, token string) int {
	r, err := http.NewRequest(http.MethodPost, v.URL+"/custody.v1.CustodyService/Commit", strings.NewReader("{}"))
	require.NoError(t, err)
	r.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	reply, err := client.Do(r)
	require.NoError(t, err)
	require.NoError(t, reply.Body.Close())
	return reply.StatusCode
}

func TestServeNeedsNoSetUp(t *testing.T) {
	t.Parallel()
	s := onSQLite(t).with("CUSTODY_DB=")
	first := s.serving("--log-level", "debug")
	assert.FileExists(t, filepath.Join(s.folder, "custody.db"))
	assert.Equal(t, 200, first.status(t, http.DefaultClient, first.Token))
	logs := first.stop()
	assert.Contains(t, logs, `"method":"Commit"`)
	assert.Contains(t, logs, "draining")
	assert.NotContains(t, logs, first.Token)

	second := s.serving()
	assert.Empty(t, second.Token)
	assert.Equal(t, 200, second.status(t, http.DefaultClient, first.Token))
	s.ok("check")
}

func TestTokenCommands(t *testing.T) {
	onBoth(t, func(s shell) {
		s.exits(exitUsage, "token", "create", "early")
		server := s.serving()
		game, reader := strings.TrimSpace(s.ok("token", "create", "game", "--role", "server")), strings.TrimSpace(s.ok("token", "create", "reader"))
		assert.Equal(s, 200, server.status(s, http.DefaultClient, game))
		assert.Equal(s, 403, server.status(s, http.DefaultClient, reader))
		s.fails(exitRefused, "revoke it", "token", "create", "game")
		s.fails(exitUsage, "none of", "token", "create", "other", "--role", "root")
		s.fails(exitNotFound, "no token named", "token", "revoke", "nobody")

		s.ok("token", "revoke", "game")
		assert.Eventually(s, func() bool { return server.status(s, http.DefaultClient, game) == 401 }, time.Minute, 50*time.Millisecond)
		var listed []string
		for _, token := range decoded[auth.Identity](s, "token", "list") {
			listed = append(listed, token.Name+" "+string(token.Role))
		}
		assert.Equal(s, []string{"admin admin", "reader read-only"}, listed)
	})
}

func TestServeWithTLS(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	client := writeCertificate(t, s.folder)
	server := s.serving("--tls-cert", "cert.pem", "--tls-key", "key.pem")
	assert.True(t, strings.HasPrefix(server.URL, "https://"))
	assert.Equal(t, 200, server.status(t, client, server.Token))
}

func TestServeRefusesBadFlags(t *testing.T) {
	t.Parallel()
	s := onSQLite(t).with("CUSTODY_LISTEN=127.0.0.1:0")
	s.fails(exitUsage, "HOST:PORT", "serve", "--listen", "7480")
	s.fails(exitUsage, "tls-key", "serve", "--tls-cert", "cert.pem")
	s.fails(exitUsage, "cert.pem", "serve", "--tls-cert", "cert.pem", "--tls-key", "key.pem")
	s.fails(exitUsage, "--max-calls", "serve", "--max-calls", "0")
	s.fails(exitUsage, "--max-bytes", "serve", "--max-bytes", "1000")
	s.fails(exitUsage, "--log-level", "serve", "--log-level", "loud")
	assert.NoFileExists(t, s.db)
}

// This calls the check alone, so that nothing could listen beyond loopback even if the check were wrong.
func TestPlaintextStaysOnLoopback(t *testing.T) {
	for listen, allowed := range map[string]bool{"127.0.0.1:0": true, "[::1]:0": true, ":0": false, "0.0.0.0:0": false, "[::]:0": false} {
		f := serveFlags{listen: listen}
		f.options.MaxCalls, f.options.MaxBytes, f.options.ReadTimeout, f.options.Drain = 1, 1<<30, 1, 1
		if _, err := f.check(); allowed {
			assert.NoError(t, err, listen)
		} else {
			assert.ErrorContains(t, err, "--allow-plaintext", listen)
		}
		f.plaintext = true
		_, err := f.check()
		assert.NoError(t, err, listen)
	}
}
