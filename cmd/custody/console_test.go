package main

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestServeHasTheConsole(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	s.fails(2, "takes a name such as", "serve", "--listen", "127.0.0.1:0", "--console-host", "https://ops.example.com/")
	server := s.serving("--console-host", "ops.example.com")
	defer server.stop()
	for host, status := range map[string]int{"ops.example.com": 200, "other.example.com": 421} {
		r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/login", nil)
		require.NoError(t, err)
		r.Host = host
		reply, err := http.DefaultClient.Do(r)
		require.NoError(t, err)
		require.NoError(t, reply.Body.Close())
		assert.Equal(t, status, reply.StatusCode, host)
	}
}
