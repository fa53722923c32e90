package model

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/postgres"
	"github.com/custody/custody/sqlite"
)

// TestCalls compares every result, and after each call all that is stored and held, with the model.
// No timer fires in it: expiry is the rig's to decide, and TestTimers covers the rest.
func TestCalls(t *testing.T) {
	t.Run("sqlite", func(t *testing.T) { checkCalls(t, sqlite.File(filepath.Join(t.TempDir(), "model.db"))) })
	t.Run("postgres", func(t *testing.T) { checkCalls(t, postgres.URL(testbed.Postgres(t))) })
}

func checkCalls(t *testing.T, db custody.Database) {
	var servers []*server
	for _, name := range []string{"east", "west"} {
		s := newServer(t, db, 5*time.Millisecond, custody.Options{Server: name, Lease: time.Hour, Autosave: 1000 * time.Hour, MaxWait: time.Minute})
		defer s.store.Close()
		servers = append(servers, s)
	}
	lane := engine.Lane{ID: record.Random()}
	holders, err := servers[0].Engine.Holders(ctx)
	require.NoError(t, err)
	require.NoError(t, servers[0].Engine.OpenLane(ctx, lane, holders[0].ID))
	var numbers int
	rapid.Check(t, func(t *rapid.T) {
		m := &machine{
			world:   world{records: map[string]entry{}, sessions: map[int]session{}, numbers: &numbers},
			servers: servers, lane: lane, real: map[int]*custody.Session[value]{}, letterIDs: map[int]string{},
			seen: map[string]moment{}, past: map[string][]moment{}, results: map[string]int{},
		}
		defer m.tidy()
		for range rapid.IntRange(1, 3).Draw(t, "records") {
			id := fmt.Sprint(m.number())
			_, err := servers[0].records.Create(ctx, id, value{})
			require.NoError(t, err)
			m.ids = append(m.ids, id)
			m.put(id, value{})
		}
		t.Repeat(map[string]func(*rapid.T){
			"": m.compare, "create": m.create, "get": m.get, "put": m.overwrite, "claim": m.claimOne, "claim too": m.claimOne,
			"update": m.updateOne, "save": m.saveOne, "release": m.releaseOne, "delete": m.deleteOne,
			"tx": m.transact, "tx too": m.transact, "expire": m.expire, "mishap": m.armMishap, "rewind": m.rewind,
		})
	})
}

// machine makes each call on both the model and the real thing.
type machine struct {
	world
	servers   []*server
	ids       []string
	tokens    []int // of sessions, oldest first
	real      map[int]*custody.Session[value]
	snapshots []snapshot
	letterIDs map[int]string // by value
	sent      []letter
	results   map[string]int // of Once
	seen      map[string]moment
	past      map[string][]moment // when each record was free
	lane      engine.Lane
}

type snapshot struct {
	custody.Record[value]
	revision int
}

// moment is a record in the model and in the database.
type moment struct {
	entry
	stored record.Record
}

func (m *machine) tidy() {
	for _, s := range m.servers {
		s.othersExpired.Store(false)
		s.mishap.Store(nil)
	}
	for _, s := range m.real {
		_ = s.Release(ctx) // it may be lost
	}
}

// draw picks an index, so that a failure prints the same whatever the IDs were. It favours the last.
func draw[T any](t *rapid.T, from []T, label string) T {
	if len(from) == 0 {
		t.Skip("no " + label)
	}
	return from[len(from)-1-rapid.IntRange(0, len(from)-1).Draw(t, label)]
}

func sometimes(t *rapid.T, label string) bool { return rapid.IntRange(0, 4).Draw(t, label) == 4 }

// session draws one of the latest few.
func (m *machine) session(t *rapid.T) int {
	return draw(t, m.tokens[max(0, len(m.tokens)-3):], "session")
}

// expect requires one of the errors, among which nil may be.
func expect(t *rapid.T, got error, want ...error) {
	t.Helper()
	if !slices.ContainsFunc(want, func(w error) bool { return errors.Is(got, w) }) {
		t.Fatalf("got the error %v, and the model allows %v", got, want)
	}
}

// expectInMemory is for a call that need not reach the database, and so need not notice that its session is lost.
func (m *machine) expectInMemory(t *rapid.T, token int, got, otherwise error) {
	t.Helper()
	switch {
	case m.sessions[token].ended != nil:
		expect(t, got, m.sessions[token].ended)
	case m.current(token):
		expect(t, got, otherwise)
	default:
		expect(t, got, otherwise, custody.ErrLost)
	}
}

func (m *machine) load(t *rapid.T, id string) record.Record {
	stored, err := m.servers[0].Engine.Load(ctx, []engine.Query{{Key: record.NewKey("record", id), Parts: true}})
	require.NoError(t, err)
	return stored[0]
}

func (m *machine) compare(t *rapid.T) {
	for _, id := range m.ids {
		want, last := m.records[id], m.seen[id]
		now := moment{want, m.load(t, id)}
		if want.revision == last.revision {
			require.Equal(t, last.stored.Version, now.stored.Version, "nothing should have been written")
		} else {
			require.Greater(t, now.stored.Version, last.stored.Version)
			if last.exists && !last.held {
				m.past[id] = append(m.past[id], last)
			}
		}
		m.seen[id] = now
		got, err := m.servers[0].records.Get(ctx, id)
		if !want.exists {
			expect(t, err, custody.ErrNotFound)
			continue
		}
		require.NoError(t, err)
		require.Equal(t, want.value, got.Value)
		holder := ""
		if want.held {
			holder = m.sessions[want.token].server.name
		}
		require.Equal(t, holder, got.Holder)
		var waiting []letter
		for l, err := range m.servers[1].mail.List(ctx, id) {
			require.NoError(t, err)
			waiting = append(waiting, letter{id, l.Value})
		}
		others := func(l letter) bool { return l.to != id }
		require.True(t, slices.Equal(slices.DeleteFunc(slices.Clone(m.letters), others), waiting), "letters: %v", waiting)
	}
	for _, token := range m.tokens {
		err := m.real[token].View(ctx, func(v *value) { require.Equal(t, m.sessions[token].value, *v) })
		m.expectInMemory(t, token, err, nil)
	}
}

func (m *machine) create(t *rapid.T) {
	id, v := draw(t, m.ids, "record"), value{}.with(m.number())
	_, err := draw(t, m.servers, "server").records.Create(ctx, id, v)
	if m.records[id].exists {
		expect(t, err, custody.ErrExists)
		return
	}
	expect(t, err, nil)
	m.put(id, v)
}

func (m *machine) get(t *rapid.T) {
	id := draw(t, m.ids, "record")
	if r, err := draw(t, m.servers, "server").records.Get(ctx, id); m.records[id].exists {
		expect(t, err, nil)
		m.snapshots = append(m.snapshots, snapshot{r, m.records[id].revision})
	} else {
		expect(t, err, custody.ErrNotFound)
	}
}

// overwrite puts or deletes with a snapshot that may be stale.
func (m *machine) overwrite(t *rapid.T) {
	s, by, remove := draw(t, m.snapshots, "snapshot"), draw(t, m.servers, "server"), sometimes(t, "delete")
	s.Value = s.Value.with(m.number())
	var err error
	if remove {
		err = by.records.Delete(ctx, s.Record)
	} else {
		_, err = by.records.Put(ctx, s.Record)
	}
	switch {
	case errors.Is(m.available(by, s.ID), custody.ErrHeld):
		expect(t, err, custody.ErrHeld)
	case s.revision != m.records[s.ID].revision:
		expect(t, err, custody.ErrConflict)
	case remove && m.hasMail(s.ID):
		expect(t, err, custody.ErrHasMail)
	case remove:
		expect(t, err, nil)
		m.remove(s.ID)
	default:
		expect(t, err, nil)
		m.put(s.ID, s.Value)
	}
}

func (m *machine) claimOne(t *rapid.T) {
	id, by, wait := draw(t, m.ids, "record"), draw(t, m.servers, "server"), rapid.Bool().Draw(t, "wait")
	r, want := m.records[id], m.available(by, id)
	var lateErr error
	if r.held && want == nil && rapid.Bool().Draw(t, "the expired holder saves between the claim's load and its commit") {
		edit, holder := m.number(), m.real[r.token]
		late := func() {
			lateErr = errors.Join(holder.Update(ctx, func(v *value) error { *v = v.with(edit); return nil }), holder.Save(ctx))
		}
		by.beforeApply.Store(&late)
		m.update(r.token, edit)
		m.save(r.token, nil)
	}
	claim := by.records.TryClaim
	if wait {
		claim = by.records.Claim
	}
	s, err := claim(ctx, id)
	expect(t, lateErr, nil)
	if wait && errors.Is(want, custody.ErrHeld) && err == nil {
		<-m.real[r.token].Done()
		m.save(r.token, custody.ErrHandedOff)
	}
	if wait && errors.Is(want, custody.ErrHeld) {
		want = nil
	}
	if expect(t, err, want); err == nil {
		token := m.claim(by, id)
		m.tokens, m.real[token] = append(m.tokens, token), s
	}
}

var errAbort = errors.New("the function failed")

func (m *machine) updateOne(t *rapid.T) {
	token, edit := m.session(t), m.number()
	var result error
	if sometimes(t, "fail") {
		result = errAbort
	}
	err := m.real[token].Update(ctx, func(v *value) error { *v = v.with(edit); return result })
	if m.expectInMemory(t, token, err, result); err == nil {
		m.update(token, edit)
	}
}

func (m *machine) saveOne(t *rapid.T) {
	token := m.session(t)
	err := m.real[token].Save(ctx)
	if !m.sessions[token].dirty {
		m.expectInMemory(t, token, err, nil)
	} else if expect(t, err, m.usable(token)); err == nil {
		m.save(token, nil)
	}
}

func (m *machine) releaseOne(t *rapid.T) {
	token := m.session(t)
	err := m.real[token].Release(ctx)
	if m.sessions[token].ended != nil {
		expect(t, err, nil)
	} else if expect(t, err, m.usable(token)); err == nil {
		m.save(token, custody.ErrReleased)
	}
}

func (m *machine) deleteOne(t *rapid.T) {
	token := m.session(t)
	id, err := m.sessions[token].id, m.real[token].Delete(ctx)
	if m.hasMail(id) {
		m.expectInMemory(t, token, err, custody.ErrHasMail)
	} else if expect(t, err, m.usable(token)); err == nil {
		m.save(token, custody.ErrReleased)
		m.remove(id)
	}
}

func (m *machine) expire(t *rapid.T) {
	s := draw(t, m.servers, "server")
	s.othersExpired.Store(!s.othersExpired.Load())
}

func (m *machine) armMishap(t *rapid.T) {
	next := rapid.SampledFrom([]mishap{lostReply, lostRequest, lateRequest, refused}).Draw(t, "mishap")
	draw(t, m.servers, "server").mishap.Store(&next)
}

// rewind takes a record back to when it was last free, as a failover that loses commits would. Its versions then
// recur, so only the token tells a later session or snapshot from one of the lost past.
func (m *machine) rewind(t *rapid.T) {
	id := draw(t, m.ids, "record")
	past, now := m.past[id], m.seen[id].stored
	if len(past) == 0 {
		t.Skip("no past")
	}
	then := past[len(past)-1]
	op := engine.Op{Key: now.Key, Mode: engine.Write, Version: now.Version, Token: now.Token, Next: then.stored.Head, Parts: then.stored.Parts}
	verdicts, err := m.servers[0].Engine.Apply(ctx, engine.Batch{Lane: m.lane, Seq: int64(m.number()), Groups: []engine.Group{{Ops: []engine.Op{op}}}, Wait: true})
	require.NoError(t, err)
	require.Equal(t, []engine.Verdict{engine.Applied}, verdicts)
	m.records[id], m.seen[id], m.past[id] = then.entry, then, past[:len(past)-1]
}
