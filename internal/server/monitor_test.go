package server

import (
	"bytes"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/postgres"
)

// The replies of gRPC's health service, as they are on the wire.
const serving, notServing = "\x00\x00\x00\x00\x02\x08\x01", "\x00\x00\x00\x00\x02\x08\x02"

// probe sends the bytes that a standard gRPC health probe sends.
func (in *instance) probe(token, method, service string) (status, body string) {
	var message []byte
	if service != "" {
		message = append([]byte{0x0a, byte(len(service))}, service...)
	}
	r, err := http.NewRequestWithContext(in.t.Context(), http.MethodPost, in.url+"/grpc.health.v1.Health/"+method,
		bytes.NewReader(append([]byte{0, 0, 0, 0, byte(len(message))}, message...)))
	require.NoError(in.t, err)
	r.Header.Set("Content-Type", "application/grpc")
	reply, err := in.http(token, true).Do(r)
	require.NoError(in.t, err)
	_, body = readReply(in.t, reply)
	return reply.Header.Get("Grpc-Status") + reply.Trailer.Get("Grpc-Status"), body
}

func TestHealthProbes(t *testing.T) {
	t.Parallel()
	a := start(t, newSQLite(t), Options{})
	for _, service := range []string{"", "custody.v1.CustodyService"} {
		status, body := a.probe(a.token, "Check", service)
		assert.Equal(t, "0", status)
		assert.Equal(t, serving, body)
	}
	status, _ := a.probe(a.token, "Check", "other")
	assert.Equal(t, "5", status, "not found")
	status, _ = a.probe(a.token, "Watch", "")
	assert.Equal(t, "12", status, "unimplemented, which tells a client not to watch")
	_, body := a.fetch(a.token, "/grpc.health.v1.Health/Check", `{"service": ""}`)
	assert.Contains(t, body, "SERVING")
}

func TestMonitoringReportsAnOutage(t *testing.T) {
	t.Parallel()
	proxy, url := testbed.Proxy(t, testbed.Postgres(t))
	a := start(t, postgres.URL(url), Options{})
	defer proxy.Restore()
	scraper, unseen, revoked := a.newToken(auth.ReadOnly), a.newToken(auth.ReadOnly), a.newToken(auth.ReadOnly)
	for _, token := range []string{scraper, revoked} {
		_, metrics := a.fetch(token, "/metrics", "")
		require.Contains(t, metrics, "\ncustody_database_up 1\n")
	}
	who, err := a.server.Tokens().Check(t.Context(), revoked)
	require.NoError(t, err)
	require.NoError(t, a.server.Tokens().Revoke(t.Context(), who.Name))
	status, _ := a.fetch(revoked, "/metrics", "")
	require.Equal(t, 401, status)

	proxy.Cut()
	require.Eventually(t, func() bool {
		status, _ := a.fetch(scraper, api+"Verify", "{}")
		return status == 503 && !a.core.Healthy()
	}, time.Minute, 50*time.Millisecond)
	scrape := func(token string, all bool) {
		status, metrics := a.fetch(token, "/metrics", "")
		assert.Equal(t, 200, status)
		assert.Contains(t, metrics, "\ncustody_database_up 0\n")
		assert.Equal(t, all, bytes.Contains([]byte(metrics), []byte("custody_calls_in_flight")))
	}
	scrape(scraper, true)
	for _, token := range []string{unseen, revoked, scraper + "A"} {
		scrape(token, false)
	}
	status, _ = a.fetch("", "/metrics", "")
	assert.Equal(t, 401, status)
	_, health := a.probe(unseen, "Check", "")
	assert.Equal(t, notServing, health)

	proxy.Blackhole()
	scrape(scraper, true)
}
