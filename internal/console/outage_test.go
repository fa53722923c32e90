package console

import (
	"context"
	"net/url"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/retry"
	"github.com/custody/custody/internal/testing/faulty"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/testbed/faultproxy"
	"github.com/custody/custody/postgres"
	"github.com/custody/custody/sqlite"
)

// behindProxy returns a site whose database can be cut off, and which soon gives up on it.
func behindProxy(t *testing.T) (*site, *faultproxy.Proxy, string) {
	proxy, address := testbed.Proxy(t, testbed.Postgres(t))
	return newSiteWith(t, postgres.URL(address), core.Config{Retry: retry.Policy{MaxElapsed: 300 * time.Millisecond}}), proxy, address
}

func (u user) awaitDatabase() {
	require.Eventually(u, func() bool { return u.get("/records").StatusCode != 503 }, time.Minute, 20*time.Millisecond)
}

func TestAnOutageKeepsTheSignInAndTellsStrangersNothing(t *testing.T) {
	t.Parallel()
	s, proxy, address := behindProxy(t)
	db, err := url.Parse(address)
	require.NoError(t, err)
	u := s.as(auth.Admin)
	proxy.Cut()
	stranger := user{site: s, cookie: "made-up"}
	for range 2 { // the first round may only find the open connections closed
		for _, r := range []reply{stranger.get("/"), stranger.post("/logout"), s.stranger().post("/login", "token", "custody_a_b")} {
			r.is(503)
			for _, secret := range []string{db.Hostname(), db.Path[1:], "user="} {
				assert.NotContains(t, r.body, secret)
			}
		}
	}

	assert.Empty(t, u.post("/logout").is(503, "still signed in").Cookies())
	proxy.Restore()
	u.awaitDatabase()
	assert.Negative(t, u.post("/logout").is(303).Cookies()[0].MaxAge)
	u.get("/records").is(303)
}

// slowCensus makes each count first wait for what it takes from delays, if anything.
func slowCensus(db engine.Database, delays chan time.Duration) engine.Database {
	return faulty.Database{Database: db, Intercept: func(ctx context.Context, c *faulty.Call) error {
		if c.Method != faulty.Census {
			return c.Send(ctx)
		}
		select {
		case delay := <-delays:
			select {
			case <-time.After(delay):
			case <-ctx.Done():
			}
		default:
		}
		return c.Send(ctx)
	}}
}

func TestAHangDoesNotPutOffTheNextCount(t *testing.T) {
	t.Parallel()
	delays := make(chan time.Duration, 1)
	s := newSite(t, slowCensus(sqlite.File(filepath.Join(t.TempDir(), "game.db")), delays))
	c := &census{admin: s.admin, background: s.core.Background}
	for range 2 {
		delays <- sampleTime / 4
		c.count()
		assert.LessOrEqual(t, time.Until(c.due), sampleTime)
	}
}
