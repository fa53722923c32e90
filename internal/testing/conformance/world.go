package conformance

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
)

const (
	patience = 60 * time.Second       // bounds a wait for something that must happen
	moment   = 100 * time.Millisecond // is how long a case watches for something that must not
	never    = time.Hour
)

// errGame is an error of the game's own.
var errGame = errors.New("the game said no")

// world is one case's database. It has the methods of testing.T and of testify's require.
type world struct {
	*testing.T
	*require.Assertions
	ctx    context.Context
	db     custody.Database
	empty  func() custody.Database // returns another database, which nothing has opened
	engine engine.Engine           // for looking behind the API; nothing is injected into it
}

func newWorld(t *testing.T, db custody.Database) *world {
	ctx, cancel := context.WithTimeout(context.Background(), 3*patience)
	t.Cleanup(cancel)
	w := &world{T: t, Assertions: require.New(t), ctx: ctx, db: db}
	var err error
	w.engine, err = engine.Open(ctx, db, engine.Config{Lease: patience})
	w.NoError(err)
	t.Cleanup(func() {
		faults, err := w.engine.Verify(context.Background(), 10)
		assert.NoError(t, err)
		assert.Empty(t, faults, "the store's invariants")
		assert.NoError(t, w.engine.Close())
	})
	return w
}

// player is the value of the kind that every server has.
type player struct {
	Name  string
	Gold  int
	Items []string
}

type session = custody.Session[player]

// server is a store, its faults, the kind "player" and its mailbox "gifts".
type server struct {
	*custody.Store
	*faults
	w       *world
	players *custody.Kind[player]
	gifts   *custody.Mailbox[string]
}

// open starts a server, which is closed after the case. Unless tune says otherwise, it never autosaves, its lease and its
// waits outlast the case, and it logs nothing. Its players cannot have negative gold.
func (w *world) open(name string, tune ...func(*custody.Options)) *server {
	w.Helper()
	o := custody.Options{
		Server: name, Lease: patience, Autosave: never, Grace: patience, MaxWait: patience,
		Retry: custody.RetryPolicy{MaxElapsed: patience, MaxAttempts: 10000}, Logger: slog.New(slog.DiscardHandler),
	}
	for _, f := range tune {
		f(&o)
	}
	s := &server{w: w, faults: &faults{}}
	var err error
	s.Store, err = custody.Open(w.ctx, s.database(w.db), o)
	w.NoError(err)
	w.Cleanup(func() {
		s.heal()
		_ = s.Close() // cases that care have looked at the result
	})
	s.players = newKind(s, "player", custody.KindOptions[player]{Validate: func(p *player) error {
		if p.Gold < 0 {
			return errors.New("gold is negative")
		}
		return nil
	}})
	s.gifts = must(custody.NewMailbox[string](s.players, "gifts"))(w)
	return s
}

// defaults gives a server the options that a game has if it sets none. Contention must not surface under them.
func defaults(o *custody.Options) { *o = custody.Options{Server: o.Server, Logger: o.Logger} }

// shortLease makes a server's records free to take soon after it goes silent. On a busy machine, that may be at any time.
func shortLease(o *custody.Options) { o.Lease = 200 * time.Millisecond }

// impatient makes a server give up quickly on a database that it cannot reach, and on any other wait.
func impatient(o *custody.Options) {
	o.MaxWait, o.Retry = 3*moment, custody.RetryPolicy{MaxAttempts: 3}
}

func newKind[T any](s *server, name string, o custody.KindOptions[T]) *custody.Kind[T] {
	s.w.Helper()
	return must(custody.NewKind(s.Store, name, o))(s.w)
}

// must(f())(w) is f's result, and fails the case on f's error.
func must[V any](v V, err error) func(*world) V {
	return func(w *world) V {
		w.Helper()
		w.NoError(err)
		return v
	}
}

// errOf(f()) is f's error.
func errOf[V any](_ V, err error) error { return err }

func (s *server) create(id string, gold int) custody.Record[player] {
	s.w.Helper()
	return must(s.players.Create(s.w.ctx, id, player{Name: id, Gold: gold}))(s.w)
}

func (s *server) claim(id string) *session {
	s.w.Helper()
	return must(s.players.Claim(s.w.ctx, id))(s.w)
}

// join creates a player and claims it.
func (s *server) join(id string, gold int) *session {
	s.w.Helper()
	s.create(id, gold)
	return s.claim(id)
}

// stored returns a player as last saved.
func (s *server) stored(id string) custody.Record[player] {
	s.w.Helper()
	return must(s.players.Get(s.w.ctx, id))(s.w)
}

// tx runs a transaction that must commit.
func (s *server) tx(fn func(ctx context.Context) error) {
	s.w.Helper()
	s.w.NoError(s.Tx(s.w.ctx, fn))
}

// view returns a session's value in memory.
func (w *world) view(s *session) (p player) {
	w.Helper()
	w.NoError(s.View(w.ctx, func(v *player) { p = *v }))
	return p
}

// earn adds gold in memory.
func (w *world) earn(s *session, gold int) {
	w.Helper()
	w.NoError(s.Update(w.ctx, add(gold)))
}

func add(gold int) func(*player) error {
	return func(p *player) error { p.Gold += gold; return nil }
}

// credit adds gold to a session inside a Tx.
func credit(ctx context.Context, s *session, gold int) error {
	p, err := s.Edit(ctx)
	if err == nil {
		p.Gold += gold
	}
	return err
}

// creditFree adds gold to a free record inside a Tx.
func (s *server) creditFree(ctx context.Context, id string, gold int) error {
	p, err := s.players.Edit(ctx, id)
	if err == nil {
		p.Gold += gold
	}
	return err
}

// trade moves gold between two sessions in one Tx.
func (s *server) trade(from, to *session, gold int) error {
	return s.Tx(s.w.ctx, func(ctx context.Context) error { return cmp.Or(credit(ctx, from, -gold), credit(ctx, to, gold)) })
}

// details returns the *custody.Error in err, which must match code.
func (w *world) details(err, code error) *custody.Error {
	w.Helper()
	w.ErrorIs(err, code)
	var e *custody.Error
	w.ErrorAs(err, &e)
	return e
}

// start runs fn in a goroutine, where it must not use the world's assertions.
func start(fn func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- fn() }()
	return result
}

// await returns what c delivers, or its zero value once it is closed.
func await[V any](w *world, c <-chan V) (v V) {
	w.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		w.Fatal("nothing happened")
	}
	return v
}

// silent fails if c delivers or closes within a moment.
func silent[V any](w *world, c <-chan V) {
	w.Helper()
	select {
	case v := <-c:
		w.Fatalf("too early: %v", v)
	case <-time.After(moment):
	}
}

// until polls for a state that no channel announces.
func (w *world) until(what string, reached func() bool) {
	w.Helper()
	for deadline := time.Now().Add(patience); !reached(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatal("gave up waiting until " + what)
		}
	}
}

// soon returns a context that ends after a moment.
func (w *world) soon() context.Context {
	ctx, cancel := context.WithTimeout(w.ctx, moment)
	w.Cleanup(cancel)
	return ctx
}
