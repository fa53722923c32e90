package clients

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/testing/driver"
	"github.com/custody/custody/internal/testing/testbed/faultproxy"
	"github.com/custody/custody/internal/testing/torture"
)

// runRecovery tests how a client gets over trouble that is not its own.
func runRecovery(t *testing.T, l torture.Language) {
	d := startDriver(t, l)
	t.Run("stuck saves hold up no other", func(t *testing.T) { stuckSaves(gameOf(t, d)) })
	t.Run("a stray claim does not lock its own process out", func(t *testing.T) { strayClaim(gameOf(t, d)) })
	t.Run("a claim is surrendered after an outage", func(t *testing.T) { lateSurrender(gameOf(t, d)) })
	t.Run("a refused call fails no transaction that would pass alone", func(t *testing.T) { refusedBatch(gameOf(t, d)) })
	t.Run("only a save that can never succeed ends its session", func(t *testing.T) { hopelessSave(gameOf(t, d)) })
	t.Run("a type is declared again after an outage", func(t *testing.T) { declaredAgain(gameOf(t, d)) })
}

func stuckSaves(g *game) {
	g.connect(seldom)
	var calls atomic.Int64
	var saves []*driver.Call
	thaw := make(chan struct{})
	g.proxy.Spoil(func(method string) faultproxy.Spoiler {
		if method != "Commit" {
			return nil
		}
		calls.Add(1)
		return func(w http.ResponseWriter, whole []byte) {
			select {
			case <-thaw:
			case <-g.Context().Done():
			}
			_, _ = w.Write(whole)
		}
	})
	for i := range 6 {
		id := strconv.Itoa(i)
		session := g.hold(id, account{})
		g.must(update(session, 0, account{Stamp: 1}))
		saves = append(saves, g.Send(command{Op: "save", Session: session.ID}))
		require.Eventually(g, func() bool { return g.stored(id).Stamp == 1 }, patience, 5*time.Millisecond)
	}
	assert.EqualValues(g, len(saves), calls.Load(), "a save waited until an earlier call had been given up")
	close(thaw)
	for _, save := range saves {
		g.ok(save)
	}
}

// stating answers as the server would, with these members.
func stating(members string) faultproxy.Spoiler {
	return func(w http.ResponseWriter, _ []byte) { _, _ = io.WriteString(w, `{"complete": true, `+members+`}`) }
}

func strayClaim(g *game) {
	g.connect(command{PatienceMs: 1000, LeaseMs: seldom.LeaseMs})
	g.create("ada", account{})
	g.proxy.SpoilNext("Claim", stating(`"error": {"code": "unauthenticated"}`))
	require.Error(g, g.await(g.Send(command{Op: "claim", Record: "ada"})).Err())
	// The stray lease is surrendered only once the claim that wants it has an outcome, so a later claim gets the record.
	for start := time.Now(); g.await(g.Send(command{Op: "claim", Record: "ada", Wait: true})).Error != ""; {
		require.Less(g, time.Since(start), patience, "the process is locked out")
	}
}

func lateSurrender(g *game) {
	g.connect(command{PatienceMs: 1000, LeaseMs: seldom.LeaseMs})
	g.plant("account", "ada", map[string]string{"Stamp": `"unreadable"`})
	var first time.Time
	late := make(chan struct{})
	arrived := sync.OnceFunc(func() { close(late) })
	g.proxy.Spoil(func(method string) faultproxy.Spoiler {
		if method != "Surrender" {
			return nil
		}
		if first = cmp.Or(first, time.Now()); time.Since(first) < 2*time.Second {
			return faultproxy.Spoilers["502"]
		}
		arrived()
		return nil
	})
	require.Error(g, g.await(g.Send(command{Op: "claim", Record: "ada"})).Err())
	g.eventually(late, "a Surrender after the outage")
}

func refusedBatch(g *game) {
	g.connect(seldom)
	var sessions []*driver.Call
	for i := range 20 {
		sessions = append(sessions, g.hold(strconv.Itoa(i), account{}))
	}
	var refused atomic.Bool
	g.proxy.Spoil(func(string) faultproxy.Spoiler {
		return func(w http.ResponseWriter, whole []byte) {
			if bytes.Count(whole, []byte(`"writes"`)) < 2 {
				_, _ = w.Write(whole)
				return
			}
			refused.Store(true)
			stating(`"error": {"code": "invalid"}`)(w, nil)
		}
	})
	for stamp, start := int64(0), time.Now(); !refused.Load(); stamp++ {
		require.Less(g, time.Since(start), patience, "no saves have shared a call")
		var calls []*driver.Call
		for _, s := range sessions {
			calls = append(calls, g.Send(update(s, stamp, account{Stamp: stamp + 1})), g.Send(command{Op: "save", Session: s.ID}))
		}
		for _, call := range calls {
			g.ok(call)
		}
	}
}

func hopelessSave(g *game) {
	g.connect(seldom)
	ada := g.hold("ada", account{})
	g.must(update(ada, 0, account{Stamp: 1}))
	save := command{Op: "save", Session: ada.ID}
	g.proxy.SpoilNext("Commit", stating(`"error": {"code": "invalid"}`))
	g.fails(fault.Invalid, g.Send(save))
	g.proxy.SpoilNext("Commit", stating(`"outcomes": [{"error": {"code": "exists", "message": "bob has that name", "kind": "account", "id": "ada"}}]`))
	reply := g.await(g.Send(save))
	assert.Equal(g, fault.Lost, reply.Error)
	assert.Contains(g, reply.Message, "bob has that name")
	assert.Equal(g, fault.Lost, g.event(ada, "ended").Error)
}

func declaredAgain(g *game) {
	g.connect(command{LeaseMs: 600})
	g.must(command{Op: "declare", JSON: `{"type": "object"}`})
	failed, declared := false, make(chan struct{}, 1)
	g.proxy.Spoil(func(method string) faultproxy.Spoiler {
		if method == "Sync" && !failed {
			failed = true
			return faultproxy.Spoilers["502"]
		}
		if method == "Declare" && len(declared) == 0 {
			declared <- struct{}{}
		}
		return nil
	})
	g.eventually(declared, "a second Declare")
}
