package model

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/testing/testbed"
)

func TestMain(m *testing.M) {
	// The command line is parsed later, and overrides these.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "30", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(testbed.Main(m))
}

var ctx = context.Background()

// value has two parts, so that a write of one must leave the other.
type value struct{ A, B int }

// with returns v after the edit numbered n.
func (v value) with(n int) value {
	if n%2 == 0 {
		v.A = n
	} else {
		v.B = n
	}
	return v
}

// mishap is what befalls a commit. The caller must never notice.
type mishap string

const (
	refused     mishap = "refused"
	lostReply   mishap = "lost reply"
	lostRequest mishap = "lost request"
	lateRequest mishap = "late request" // it arrives after its receipt was read
)

// server is a store on a real engine, with ways to come between the two.
type server struct {
	engine.Engine
	db      custody.Database
	name    string
	store   *custody.Store
	records *custody.Kind[value]
	mail    *custody.Mailbox[int]

	othersExpired atomic.Bool // it sees every other server as expired
	down          atomic.Bool // it cannot reach the database
	mishap        atomic.Pointer[mishap]
	beforeApply   atomic.Pointer[func()]
	late          atomic.Pointer[engine.Batch]
	lastBeat      atomic.Pointer[time.Time]
	poll          time.Duration
}

func newServer(t require.TestingT, db custody.Database, poll time.Duration, o custody.Options) *server {
	s := &server{db: db, name: o.Server, poll: poll}
	o.Logger = slog.New(slog.DiscardHandler)
	var err error
	s.store, err = custody.Open(ctx, s, o)
	require.NoError(t, err)
	s.records, err = custody.NewKind(s.store, "record", custody.KindOptions[value]{})
	require.NoError(t, err)
	s.mail, err = custody.NewMailbox[int](s.records, "mail")
	require.NoError(t, err)
	return s
}

func (s *server) Open(ctx context.Context, c engine.Config) (_ engine.Engine, err error) {
	s.Engine, err = s.db.Open(ctx, c)
	return s, err
}

func (s *server) Traits() engine.Traits {
	traits := s.Engine.Traits()
	traits.Poll = s.poll
	return traits
}

var (
	errDown = fault.New(fault.Unavailable, "the test keeps the database away")
	errLost = fault.Wrap(fault.OutcomeUnknown, errors.New("the test lost a message"), "")
)

// commit calls send as the pending mishap has it.
func (s *server) commit(send func() error) error {
	m := s.mishap.Swap(nil)
	switch {
	case s.down.Load() || m != nil && *m == refused:
		return errDown
	case m == nil:
		return send()
	case *m == lostReply:
		_ = send() // the receipt tells
	}
	return errLost
}

func (s *server) Apply(ctx context.Context, b engine.Batch) (verdicts []engine.Verdict, err error) {
	if before := s.beforeApply.Swap(nil); before != nil {
		(*before)()
	}
	if m := s.mishap.Load(); m != nil && *m == lateRequest {
		s.late.Store(&b)
	}
	err = s.commit(func() error {
		verdicts, err = s.Engine.Apply(ctx, b)
		return err
	})
	return verdicts, err
}

func (s *server) Resolve(ctx context.Context, lane engine.Lane, seq int64) (bool, []int, error) {
	committed, stale, err := s.Engine.Resolve(ctx, lane, seq)
	if late := s.late.Swap(nil); late != nil {
		_, _ = s.Engine.Apply(ctx, *late) // if it lands, the model sees it
	}
	return committed, stale, err
}

func (s *server) Begin(ctx context.Context, o engine.TxOptions) (engine.Tx, error) {
	tx, err := s.Engine.Begin(ctx, o)
	return riggedTx{tx, s}, err
}

type riggedTx struct {
	engine.Tx
	s *server
}

func (t riggedTx) Commit(ctx context.Context, b engine.Batch) (verdict engine.Verdict, err error) {
	err = t.s.commit(func() error {
		verdict, err = t.Tx.Commit(ctx, b)
		return err
	})
	_ = t.Rollback() // it does nothing after a commit
	return verdict, err
}

func (s *server) Beat(ctx context.Context, b engine.Beat) (engine.Pulse, error) {
	if s.down.Load() {
		return engine.Pulse{}, errDown
	}
	s.lastBeat.Store(new(time.Now()))
	return s.Engine.Beat(ctx, b)
}

func (s *server) Holders(ctx context.Context, ids ...int64) ([]engine.Holder, error) {
	holders, err := s.Engine.Holders(ctx, ids...)
	for i := range holders {
		holders[i].Expired = holders[i].Expired || s.othersExpired.Load()
	}
	return holders, err
}

// Signals loses every notice of a takeover, so that only the commit's own conditions stop a displaced holder.
func (s *server) Signals(ctx context.Context, holder int64, limit int) ([]engine.Signal, error) {
	if s.down.Load() {
		return nil, errDown
	}
	signals, err := s.Engine.Signals(ctx, holder, limit)
	for i := range signals {
		if signals[i].Reason == engine.Lost {
			signals[i].Token = 0
		}
	}
	return signals, err
}
