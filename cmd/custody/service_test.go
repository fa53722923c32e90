package main

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"math/big"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// service is `custody serve` as a service manager runs it, with both of its outputs in one log.
type service struct {
	shell
	served
	process *os.Process
	wait    func() error
	lines   *bufio.Scanner
	log     string
}

func (s shell) asService(args ...string) *service {
	if runtime.GOOS == "windows" {
		s.Skip("the test needs signals and file modes")
	}
	cmd := s.command(append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	out, err := cmd.StdoutPipe()
	require.NoError(s, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(s, cmd.Start())
	s.Cleanup(func() { _ = cmd.Wait() })
	v := &service{shell: s, process: cmd.Process, lines: bufio.NewScanner(out)}
	v.wait = func() error { _, _ = io.Copy(io.Discard, out); return cmd.Wait() }
	v.await("custody: serving")
	v.URL = regexp.MustCompile(`https?://[\d.:]+`).FindString(v.log)
	return v
}

// await reads the log up to a line that has text.
func (v *service) await(text string) {
	v.Helper()
	for v.lines.Scan() {
		if v.log += v.lines.Text() + "\n"; strings.Contains(v.lines.Text(), text) {
			return
		}
	}
	v.Fatalf("the server ended before it said %q:\n%s", text, v.log)
}

func TestFirstTokenStaysOutOfTheLog(t *testing.T) {
	onBoth(t, func(s shell) {
		v := s.asService()
		require.NotContains(s, v.log, "custody_admin_")
		path := filepath.Join(s.folder, "custody-admin-token")
		assert.Contains(s, v.log, "custody-admin-token")
		info, err := os.Stat(path)
		require.NoError(s, err)
		assert.EqualValues(s, 0o600, info.Mode())
		token, err := os.ReadFile(path)
		require.NoError(s, err)
		assert.Equal(s, 200, v.status(s, http.DefaultClient, strings.TrimSpace(string(token))))

		s.db = filepath.Join(s.folder, "other.db")
		s.asService()
		kept, err := os.ReadFile(path)
		require.NoError(s, err)
		assert.Equal(s, token, kept, "another store's token goes to another file")
		files, _ := filepath.Glob(path + "*")
		assert.Len(s, files, 2)
	})
}

// issue writes a certificate and its key, and returns a client that trusts only that certificate.
func (s shell) issue() *http.Client {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(s, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(s, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(s, err)
	chain := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	require.NoError(s, os.WriteFile(filepath.Join(s.folder, "cert.pem"), chain, 0o600))
	require.NoError(s, os.WriteFile(filepath.Join(s.folder, "key.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(chain)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
}

func TestHangupRenewsTheCertificate(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	old := s.issue()
	v := s.asService("--tls-cert", "cert.pem", "--tls-key", "key.pem")

	require.NoError(t, os.WriteFile(filepath.Join(s.folder, "key.pem"), nil, 0o600))
	require.NoError(t, v.process.Signal(syscall.SIGHUP))
	v.await("stays in use")
	assert.Equal(t, 401, v.status(t, old, ""))

	renewed := s.issue()
	require.NoError(t, v.process.Signal(syscall.SIGHUP))
	v.await("renewed certificate")
	assert.Equal(t, 401, v.status(t, renewed, ""))
}

func TestHangupWithoutTLSAndThenACrash(t *testing.T) {
	t.Parallel()
	v := onSQLite(t).asService()
	require.NoError(t, v.process.Signal(syscall.SIGHUP))
	v.await("SIGHUP")
	assert.Equal(t, 401, v.status(t, http.DefaultClient, ""))

	require.NoError(t, v.process.Signal(syscall.SIGQUIT)) // the runtime exits as it does after a panic
	require.EqualError(t, v.wait(), "exit status 2")
}

func TestUnitRestartsAfterACrash(t *testing.T) {
	unit, err := os.ReadFile("../../release/custody.service")
	require.NoError(t, err)
	assert.Regexp(t, `(?m)^Restart=on-failure$`, string(unit))
	assert.NotRegexp(t, `(?m)^(RestartPrevent|Success)ExitStatus=.*\b2\b`, string(unit), "Go exits with 2 after a panic")
	assert.Regexp(t, `(?m)^StartLimitIntervalSec=0$`, string(unit), "or a long outage of the database ends the restarts")
}
