package torture

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/custody/custody/internal/fault"
	pb "github.com/custody/custody/proto/custody/v1"
)

// remoteSession is a claim made through the server.
type remoteSession struct {
	*remote
	id, lease    string
	wanted, done chan struct{}
	want         func()
	ending       sync.Once
	err          error

	turn    sync.Mutex // held from a transaction's first use of the session until its outcome
	version atomic.Int64
	parts   map[string]string
}

func newRemoteSession(d *remote, c *pb.ClaimResponse) *remoteSession {
	s := &remoteSession{
		remote: d, id: c.Record.Id, lease: c.Lease, parts: c.Record.Parts,
		wanted: make(chan struct{}), done: make(chan struct{}),
	}
	s.version.Store(c.Record.Version)
	s.want = sync.OnceFunc(func() { close(s.wanted) })
	return s
}

func (s *remoteSession) end(reason fault.Code) {
	s.ending.Do(func() {
		s.err = fault.New(reason, "")
		close(s.done)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.sessions, s.lease)
	})
}

func (s *remoteSession) Wanted() <-chan struct{} { return s.wanted }

func (s *remoteSession) Done() <-chan struct{} { return s.done }

func (s *remoteSession) Err() error {
	select {
	case <-s.done:
		return s.err
	default:
		return nil
	}
}

func (s *remoteSession) Update(ctx context.Context, fn func(*account) error) error {
	return s.transact(ctx, nil, func(ctx context.Context, t transaction) error {
		v, err := t.editSession(ctx, s)
		if err != nil {
			return err
		}
		return fn(v)
	})
}

// Save has nothing to write, so it checks that the claim is current.
func (s *remoteSession) Save(ctx context.Context) error {
	return s.Update(ctx, func(*account) error { return nil })
}

func (s *remoteSession) Release(ctx context.Context) error { return s.release(ctx, fault.Released) }

func (s *remoteSession) release(ctx context.Context, reason fault.Code) error {
	t := &remoteTx{remote: s.remote, releasing: reason}
	defer t.unlock()
	_, err := t.editSession(ctx, s)
	if err == nil {
		_, err = t.commit(ctx)
	}
	if code := fault.CodeOf(err); code == fault.Released || code == fault.HandedOff {
		return nil
	}
	return err
}
