package main

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"html"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/testing/testbed"
)

// The name stands for the proxy's socket alone. The port shows whether Host is passed on whole.
const publicHost, publicURL = "custody.example.com", "https://custody.example.com:8443"

// visitor is a browser that reaches the console through nginx.
type visitor struct {
	*testing.T
	client   *http.Client
	instance string // that answered last
}

// behindNginx runs the manual's configuration in front of the instances.
func (s shell) behindNginx(instances ...served) *visitor {
	nginx := testbed.Need(s, "nginx", "install nginx, for instance with apt-get install nginx")
	folder, err := os.MkdirTemp("", "nginx") // short, for the socket's path
	require.NoError(s, err)
	s.Cleanup(func() { _ = os.RemoveAll(folder) })
	socket := filepath.Join(folder, "socket")
	client := writeCertificate(s.T, folder)

	manual, err := os.ReadFile("../../docs/proxy.md")
	require.NoError(s, err)
	site := regexp.MustCompile("(?s)```nginx\n(.*?)```").FindStringSubmatch(string(manual))[1]
	var upstreams string
	for _, instance := range instances {
		upstreams += "server " + strings.TrimPrefix(instance.URL, "http://") + ";"
	}
	for from, to := range map[string]string{"server 127.0.0.1:7480;": upstreams, "server 127.0.0.1:7481;": "", "listen 443": "listen unix:" + socket, "/etc/custody": folder} {
		require.Contains(s, site, from)
		site = strings.ReplaceAll(site, from, to)
	}
	for _, use := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		site += fmt.Sprintf("%s_temp_path %s;", use, folder)
	}
	config := "daemon off; master_process off; pid pid; error_log stderr; events {} http { access_log off; add_header X-Instance $upstream_addr always;" + site + "}"
	require.NoError(s, os.WriteFile(filepath.Join(folder, "nginx.conf"), []byte(config), 0o600))
	cmd := exec.CommandContext(s.Context(), nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr")
	cmd.Stderr = s.Output()
	require.NoError(s, cmd.Start())
	s.Cleanup(func() { _ = cmd.Wait() })

	client.Transport.(*http.Transport).DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	client.Jar, _ = cookiejar.New(nil)
	require.Eventually(s, func() bool {
		reply, err := client.Get(publicURL + "/readyz")
		return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
	}, time.Minute, 10*time.Millisecond)
	return &visitor{T: s.T, client: client}
}

// writeCertificate puts cert.pem and key.pem in a folder, and returns a client that trusts them.
func writeCertificate(t *testing.T, folder string) *http.Client {
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	for name, block := range map[string]*pem.Block{"cert.pem": {Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}, "key.pem": {Type: "PRIVATE KEY", Bytes: key}} {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), pem.EncodeToMemory(block), 0o600))
	}
	return donor.Client()
}

// visit gets a page, or sends it a form from origin, and follows redirects.
func (v *visitor) visit(origin string, status int, path string, pairs ...string) string {
	v.Helper()
	method, form := http.MethodGet, url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		method, form[pairs[i]] = http.MethodPost, pairs[i+1:i+2]
	}
	r, err := http.NewRequestWithContext(v.Context(), method, publicURL+path, strings.NewReader(form.Encode()))
	require.NoError(v, err)
	if method == http.MethodPost {
		r.Header = http.Header{"Origin": {origin}, "Content-Type": {"application/x-www-form-urlencoded"}}
	}
	reply, err := v.client.Do(r)
	require.NoError(v, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(v, err)
	require.Equal(v, status, reply.StatusCode, "%.3000s", body)
	require.Equal(v, publicURL, reply.Request.URL.Scheme+"://"+reply.Request.URL.Host, "a redirect stays on the public address")
	v.instance = reply.Header.Get("X-Instance")
	return html.UnescapeString(string(body))
}

func (v *visitor) open(path string, pairs ...string) string {
	v.Helper()
	return v.visit(publicURL, http.StatusOK, path, pairs...)
}

var stampField = regexp.MustCompile(`name="read" value="([^"]*)"`)

const goldPage = "/record/edit?kind=player&id=alice&part=gold"

func TestHTTPSBehindAProxy(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	server := s.serving("--console-host", publicHost)
	v := s.behindNginx(server)
	assert.Contains(t, v.open("/"), "Sign in")
	start := v.open("/login", "token", "export CUSTODY_TOKEN="+server.Token)
	assert.Contains(t, start, "CUSTODY_URL="+publicURL)
	assert.Contains(t, start, "No game server is connected")
	assert.Len(t, v.client.Jar.Cookies(&url.URL{Scheme: "https", Host: publicHost}), 1)
	assert.Empty(t, v.client.Jar.Cookies(&url.URL{Scheme: "http", Host: publicHost}), "the cookie never travels in the clear")
	assert.Equal(t, http.StatusOK, served{URL: publicURL}.status(t, v.client, server.Token))

	g := s.game()
	g.join("alice")
	form := []string{"read", stampField.FindStringSubmatch(v.open(goldPage))[1], "step", "save", "reason", "T-1",
		"text", strings.Repeat("\r\n", 200_000) + "500"} // past nginx's default size of a body
	v.visit("https://other.example.com", http.StatusForbidden, goldPage, form...)
	assert.Contains(t, v.open(goldPage, form...), "The edit is saved")
	assert.EqualValues(t, 500, g.free("alice").Gold)
}

func TestTwoInstancesBehindABalancer(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	first, second := s.serving("--console-host", publicHost), s.serving("--console-host", publicHost)
	v := s.behindNginx(first, second)
	g := s.game()
	g.join("alice")
	v.open("/login", "token", first.Token)

	editor, opened := v.open(goldPage), v.instance
	edit := []string{"read", stampField.FindStringSubmatch(editor)[1], "text", "500", "reason", "T-1"}
	assert.Contains(t, v.open(goldPage, append(edit, "step", "review")...), "Review the edit")
	require.NotEqual(t, opened, v.instance, "the instances take turns")
	letter := []string{"mailbox", "gifts", "text", `"a rose"`, "reason", "T-1"}
	for _, outcome := range [][2]string{{"The edit is saved", "The letter is sent"}, {"done already", "done already"}} {
		assert.Contains(t, v.open(goldPage, append(edit, "step", "save")...), outcome[0])
		assert.Contains(t, v.open("/record/send?kind=player&id=alice", letter...), outcome[1])
		assert.Regexp(t, `id="games"[^>]*>1<`, v.open("/"), "and this odd request sends the repeats to the other instance")
	}
	assert.Len(t, decoded[admin.Entry](s, "audit"), 2)
	assert.Len(t, decoded[admin.Letter](s, "mail", "player", "alice"), 1)

	first.stop()
	for range 2 {
		assert.Contains(t, v.open("/audit"), "T-1")
	}
	cookies := v.client.Jar.Cookies(&url.URL{Scheme: "https", Host: publicHost})
	v.open("/logout", "", "")
	v.client.Jar.SetCookies(&url.URL{Scheme: "https", Host: publicHost}, cookies)
	assert.NotContains(t, v.open("/audit"), "T-1")
}
