package model

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/testing/faulty"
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
	Engine  engine.Engine // the real one, which no fault touches
	name    string
	store   *custody.Store
	records *custody.Kind[value]
	mail    *custody.Mailbox[int]

	othersExpired atomic.Bool // it sees every other server as expired
	down          atomic.Bool // it cannot reach the database
	mishap        atomic.Pointer[mishap]
	beforeApply   atomic.Pointer[func()]
	late          atomic.Pointer[faulty.Call]
	lastBeat      atomic.Pointer[time.Time]
}

func newServer(t require.TestingT, db custody.Database, poll time.Duration, o custody.Options) *server {
	s := &server{name: o.Server}
	o.Logger = slog.New(slog.DiscardHandler)
	var err error
	s.store, err = custody.Open(ctx, faulty.Database{
		Database: db, Intercept: s.intercept, Poll: poll, Opened: func(e engine.Engine) { s.Engine = e },
	}, o)
	require.NoError(t, err)
	s.records, err = custody.NewKind(s.store, "record", custody.KindOptions[value]{})
	require.NoError(t, err)
	s.mail, err = custody.NewMailbox[int](s.records, "mail")
	require.NoError(t, err)
	return s
}

func (s *server) intercept(ctx context.Context, c *faulty.Call) error {
	if s.down.Load() && (c.Method == faulty.Beat || c.Method == faulty.Signals) {
		return faulty.CutOff()
	}
	switch c.Method {
	case faulty.Apply:
		if before := s.beforeApply.Swap(nil); before != nil {
			(*before)()
		}
		if m := s.mishap.Load(); m != nil && *m == lateRequest {
			s.late.Store(c)
		}
		return s.commit(ctx, c)
	case faulty.Commit:
		return s.commit(ctx, c)
	case faulty.Beat:
		s.lastBeat.Store(new(time.Now()))
	}
	err := c.Send(ctx)
	if c.Method == faulty.Resolve {
		if late := s.late.Swap(nil); late != nil {
			_ = late.Send(ctx) // if it lands, the model sees it
		}
	}
	for i := range c.Holders {
		c.Holders[i].Expired = c.Holders[i].Expired || s.othersExpired.Load()
	}
	// Every notice of a takeover is lost, so that only the commit's own conditions stop a displaced holder.
	for i := range c.Signals {
		if c.Signals[i].Reason == engine.Lost {
			c.Signals[i].Token = 0
		}
	}
	return err
}

// commit sends c as the pending mishap has it.
func (s *server) commit(ctx context.Context, c *faulty.Call) error {
	m := s.mishap.Swap(nil)
	switch {
	case s.down.Load() || m != nil && *m == refused:
		return faulty.CutOff()
	case m == nil:
		return c.Send(ctx)
	case *m == lostReply:
		_ = c.Send(ctx) // the receipt tells
	}
	return faulty.ReplyLost()
}
